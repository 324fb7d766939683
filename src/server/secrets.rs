//! Shares what the server generates among gateways, by keeping those files of the data folder in the index too.
//!
//! Each is the row `Ks` and its name. Of gateways that start at once, the first to commit wins.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{credentials, self_signed};
use crate::blobs::drive::{create_folder, read_file, write_file};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Key, Meta, Read};
use crate::{engine, kms};

pub const PREFIX: &[u8] = engine::SECRET_ROWS;
const FILES: [&str; 4] = [credentials::FILE, kms::KEY_FILE, self_signed::KEY_FILE, self_signed::CA_FILE];

fn row(name: &str) -> Key {
    [PREFIX, name.as_bytes()].concat()
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    read_file(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Puts the files that the index has into the data folder, and returns the names of the others.
pub async fn fetch(meta: &(dyn Meta + 'static), data: &Path) -> Result<Vec<&'static str>> {
    // From one snapshot, or a gateway could get the authority's certificate without its key.
    let (rows, mut lacking) = (meta.read_each(FILES.map(|name| Read::Get(row(name)))).await?, Vec::new());
    for (name, mut kept) in FILES.into_iter().zip(rows) {
        let path = data.join(name);
        match (kept.pop(), read(&path)?) {
            (None, _) => lacking.push(name),
            (Some(kept), Some(present)) if kept.value == present => {}
            (Some(kept), present) => {
                ensure!(
                    present.is_none() || name != kms::KEY_FILE,
                    "{} is not the master key that the database holds; move it away, and that one is put in its place",
                    path.display()
                );
                let written =
                    create_folder(path.parent().unwrap_or(data)).and_then(|()| write_file(&path, &kept.value));
                written.with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(lacking)
}

/// Removes the index's copies, which may be older than the files.
pub async fn forget(meta: &(dyn Meta + 'static)) -> Result<()> {
    let mut batch = Batch::freeing_space();
    FILES.into_iter().for_each(|name| batch.delete(row(name)));
    Ok(engine::commit(meta, batch).await.map(drop)?)
}

/// Puts those of the files that exist into the index. Returns false if another gateway was first.
async fn publish(meta: &(dyn Meta + 'static), data: &Path, names: Vec<&str>) -> Result<bool> {
    let mut batch = Batch::default();
    for name in names {
        if let Some(bytes) = read(&data.join(name))? {
            batch.check(row(name), None);
            batch.put_raw(row(name), None, bytes.into());
        }
    }
    Ok(batch.writes.is_empty() || engine::commit(meta, batch).await?.is_some())
}

/// Runs `load`, which makes the files that it needs and does not find, so that all gateways end up with the same.
pub async fn share<T>(meta: &(dyn Meta + 'static), data: &Path, load: impl Fn() -> Result<T>) -> Result<T> {
    if !meta.is_shared() {
        return load();
    }
    for _ in 0..COMMIT_ATTEMPTS {
        let lacking = fetch(meta, data).await?;
        // A link to a volume that is not mounted yet is there.
        let is_absent = |path: &PathBuf| path.symlink_metadata().is_err_and(|error| error.kind() == NotFound);
        let absent: Vec<_> = lacking.iter().map(|name| data.join(name)).filter(is_absent).collect();
        let shared = match load() {
            Ok(loaded) => publish(meta, data, lacking).await.map(|is_first| is_first.then_some(loaded)),
            Err(error) => Err(error),
        };
        if let Ok(Some(loaded)) = shared {
            return Ok(loaded);
        }
        // Nothing has used them yet.
        absent.iter().filter(|path| path.exists()).try_for_each(fs::remove_file)?;
        shared?;
    }
    bail!("other gateways keep changing the generated secrets")
}
