//! Keeps the secrets that the server generates on every drive of the pool, so that the data folder can be lost.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;

use super::{DriveSet, Online, PoolLabel};
use crate::blobs::drive::{SECRETS, create_folder, read_file, write_file};

impl DriveSet {
    /// Puts the copy that most drives agree on into the data folder. Only if `may_differ` does a file that is
    /// already there win over it.
    pub async fn restore_vital(&self, name: &str, data: &Path, may_differ: bool) -> Result<()> {
        let copies = join_all(self.drives_in().iter().map(async |drive| {
            let path = drive.path.join(SECRETS).join(name);
            drive.read(move || read_file(&path)).await.ok().flatten()
        }))
        .await;
        let votes = |copy: &&Vec<u8>| copies.iter().flatten().filter(|other| other == copy).count();
        let Some(kept) = copies.iter().flatten().max_by_key(votes) else { return Ok(()) };
        let path = data.join(name);
        match read_file(&path).with_context(|| format!("cannot read {}", path.display()))? {
            None => write_file(&path, kept).with_context(|| format!("cannot write {}", path.display()))?,
            Some(present) => ensure!(
                may_differ || present == *kept,
                "{} is not the {name} that the drives of the pool {} hold; move it away, and theirs is put back",
                path.display(),
                self.name
            ),
        }
        Ok(())
    }

    /// Copies those of the files that exist to every drive, now and whenever one is added or comes back.
    pub async fn keep_vitals(&self, names: &[&'static str], data: &Path) -> Result<()> {
        for &name in names {
            let bytes = read_file(&data.join(name)).with_context(|| format!("cannot read {name}"))?;
            self.vitals.write().extend(bytes.map(|bytes| (name, bytes)));
        }
        let written = join_all(self.drives_in().iter().map(|drive| self.write_vitals(drive))).await;
        let needed = self.state().roster.needed_to_start().min(written.len());
        let copies = written.into_iter().filter(|&is_written| is_written).count();
        ensure!(copies >= needed, "cannot copy {} to the drives", names.join(" and "));
        Ok(())
    }

    pub(super) async fn write_vitals(&self, drive: &Online) -> bool {
        let (files, root, id) = (self.vitals.read().clone(), drive.path.clone(), drive.id);
        let written = drive.write(move || {
            PoolLabel::confirm(&root, id)?;
            for (name, bytes) in files {
                let path = root.join(SECRETS).join(name);
                if read_file(&path).ok().flatten().as_ref() != Some(&bytes) {
                    create_folder(&root.join(SECRETS))?;
                    write_file(&path, &bytes)?;
                }
            }
            Ok(())
        });
        written.await.is_ok()
    }
}
