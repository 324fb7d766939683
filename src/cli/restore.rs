//! `stowd restore`: makes a backup the index of a stopped store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::block_on;
use super::stopped::StoppedStore;
use crate::ambient::{Clock, System};
use crate::config::{DEFAULT_POOL, PoolSettings};
use crate::kms;
use crate::meta::backup::{self, Reader};
use crate::server::Restoration;

#[derive(clap::Args)]
pub struct Args {
    /// A backup, or a folder, whose newest is taken
    from: PathBuf,

    #[command(flatten)]
    store: StoppedStore,

    /// Move the index that the store has aside; without this, one that is there stops the restore
    #[arg(long)]
    replace: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (settings, data) = (args.store.settings()?, &args.store.data);
    let path = if args.from.is_dir() { newest_in(&args.from)? } else { args.from };
    let (header, bar) = (Reader::open(&path)?.header, ProgressBar::no_length());
    let lacks_blobs = settings.storage.writes_to_data_folder() && !data.join("blobs").exists();
    let on_row = &|rows| {
        bar.set_length(rows);
        bar.inc(1);
    };
    let order =
        Restoration { backup: &path, settings: &settings, replaces: args.replace, on_row, entropy: Arc::new(System) };
    let old = block_on(order.run(data));
    bar.finish_and_clear();
    let old = old?;

    println!("Restored the index as it was at {:.0}, from {}.", header.taken(), path.display());
    old.iter().for_each(|folder| println!("The old index is in {}.", folder.display()));
    if header.kept_until() <= System.now() {
        let until = header.kept_until();
        eprintln!("warning: its blobs were kept until {until:.0}, so objects that were deleted since may lack bytes");
    }
    if lacks_blobs {
        eprintln!("warning: {} had no blobs/, and a backup holds the bytes of small objects only", data.display());
    }
    let has_drives = matches!(settings.storage.pools.get(DEFAULT_POOL), Some(PoolSettings::Drives(_)));
    if settings.kms.default_key.is_none() && !has_drives && !data.join(kms::KEY_FILE).exists() {
        eprintln!(
            "warning: put {} back into {} before the start, or no encrypted object opens",
            kms::KEY_FILE,
            data.display()
        );
    }
    println!("Now run stowd fsck. It names what cannot be read, and counts the blobs written since as strays.");
    Ok(())
}

fn newest_in(folder: &Path) -> Result<PathBuf> {
    let shown = folder.display();
    let mut all = backup::in_folder(folder).with_context(|| format!("cannot read {shown}"))?;
    let (path, newest) = all.pop().with_context(|| format!("{shown} holds no backup"))?;
    let is_of_one_store = all.iter().all(|(_, other)| other.origin().store == newest.origin().store);
    ensure!(is_of_one_store, "{shown} holds backups of several stores; name a file");
    Ok(path)
}
