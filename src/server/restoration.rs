//! Makes a backup the index of a stopped store, on whichever engine the config names.
//!
//! The backup is verified before anything is changed, and a server starts on the new index only once that is whole.
//! A restore that was cut short can be repeated. An index that is found is moved aside.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::migration::set_aside;
use super::secrets;
use super::shared_store::{self, has_files};
use crate::ambient::Entropy;
use crate::blobs::drive::{self, Drive, GatewayLabel, Label, Pointer, Space};
use crate::blobs::pool::{DriveSet, Expected, MirrorPlace};
use crate::config::{DEFAULT_POOL, DatabaseSettings, PoolSettings, Settings};
use crate::engine::{Time, load_backup, note_pool};
use crate::meta::backup::{self, Reader};
use crate::meta::copy::Origin;
use crate::meta::embedded::Embedded;
use crate::meta::postgres::{Postgres, Purpose};
use crate::meta::{LogPosition, Meta};

/// In the data folder, until the index in it is whole.
const RESTORING: &str = "restoring";

pub struct Restoration<'r> {
    pub backup: &'r Path,
    pub settings: &'r Settings,
    /// Whether an index that is there is moved aside. Otherwise it stops the restore.
    pub replaces: bool,
    /// Hears of each row that is written, and how many there will be.
    pub on_row: &'r dyn Fn(u64),
    pub entropy: Arc<dyn Entropy>,
}

struct Verified<'v> {
    order: Restoration<'v>,
    origin: Origin,
    rows: u64,
    /// The end of the last backup of this store in the same folder.
    needed_until: Time,
    data: Drive,
}

impl Restoration<'_> {
    /// Returns the folders that the old index was moved to.
    pub async fn run(self, data: &Path) -> Result<Vec<PathBuf>> {
        let reader = Reader::open(self.backup)?;
        let (origin, rows, data) = (reader.header.origin(), reader.verify()?, Drive::open(data)?);
        let own = match Pointer::read(data.root()) {
            Some(pointer) => Some(pointer.store),
            None => Label::read(data.root())?.map(|label| label.store),
        };
        if let Some(own) = own {
            let (root, store) = (data.root().display(), origin.store);
            ensure!(own == store, "{root} belongs to store {own}, and the backup is of store {store}");
        }
        // By the epoch, readers of the feed and senders of replicas learn that the history has changed.
        let trimmed = LogPosition { epoch: u64::from_be_bytes(self.entropy.bytes()), ..origin.trimmed };
        let (settings, file) = (self.settings, std::path::absolute(self.backup)?);
        let beside = backup::in_folder(file.parent().unwrap_or(&file)).unwrap_or_default().into_iter();
        let ends =
            beside.filter(|(_, other)| other.origin().store == origin.store).map(|(_, other)| other.kept_until());
        let needed_until = ends.max().unwrap_or_default().into();
        let verified = Verified { order: self, origin: Origin { trimmed, ..origin }, rows, needed_until, data };
        match (&settings.database, settings.storage.pools.get(DEFAULT_POOL)) {
            (Some(database), _) => verified.to_database(database).await,
            (None, Some(PoolSettings::Drives(paths))) => verified.to_drives(paths).await,
            _ => verified.to_data_folder().await,
        }
    }
}

impl Verified<'_> {
    async fn load(&self, meta: &(dyn Meta + 'static), copies: u64) -> Result<()> {
        let on_row = &|| (self.order.on_row)(self.rows * copies);
        load_backup(Reader::open(self.order.backup)?, self.needed_until, meta, on_row)
            .await
            .context("cannot write the index")
    }

    async fn fill(&self, folder: &Path, space: &Arc<Space>, group: u64, copies: u64) -> Result<()> {
        let meta = Embedded::open_copy_in(folder, space, self.order.settings.engine, self.origin, group)?;
        let loaded = self.load(&meta, copies).await;
        meta.close().await;
        loaded
    }

    /// Returns whether the folder holds an index.
    fn may_replace(&self, index: &Path) -> Result<bool> {
        let is_there = has_files(index)?;
        ensure!(
            !is_there || self.order.replaces,
            "{} holds an index, and a restore undoes all that was written after its backup; nothing was changed. Add \
             --replace to move that index aside",
            index.display()
        );
        Ok(is_there)
    }

    fn clear_data_folder(&self) -> Result<Vec<PathBuf>> {
        let index = self.data.index();
        let aside = self.may_replace(&index)?.then(|| set_aside(&index, self.data.root())).transpose()?;
        self.data.make_folders()?;
        Ok(Vec::from_iter(aside))
    }

    async fn to_data_folder(&self) -> Result<Vec<PathBuf>> {
        let (root, engine) = (self.data.root(), self.order.settings.engine.name());
        self.may_replace(&self.data.index())?;
        ensure!(Pointer::read(root).is_none(), "the store in {} is on a pool of drives; give --config", root.display());
        ensure!(
            GatewayLabel::read(root).is_none() || self.order.replaces,
            "{} is the folder of a gateway on PostgreSQL; give --config, or add --replace to leave that database",
            root.display()
        );
        let folder = root.join(RESTORING);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        self.fill(&folder, self.data.space(), 1, 1).await?;
        let aside = self.clear_data_folder()?;
        let Origin { store, format, .. } = self.origin;
        Label { format, store, engine: engine.into(), group: 0 }.write(root).context("cannot write the label")?;
        let index = self.data.index().join(engine);
        // What is left of an index whose files were deleted.
        if index.exists() {
            fs::remove_dir_all(&index)?;
        }
        fs::rename(&folder, &index).with_context(|| format!("cannot make {}", index.display()))?;
        [&self.data.index(), root].into_iter().try_for_each(drive::sync)?;
        Ok(aside)
    }

    async fn open_drives(&self, paths: &[PathBuf]) -> Result<Arc<DriveSet>> {
        let expected = Expected { store: Some(self.origin.store), may_be_new: false, may_lack_drives: false };
        DriveSet::open(DEFAULT_POOL, paths, self.order.settings.storage.parities, expected, self.order.entropy.clone())
            .await
    }

    async fn to_drives(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let set = self.open_drives(paths).await?;
        let (roster, mut old) = (set.state().roster.clone(), Vec::new());
        for place in &roster.mirrors {
            let Some(drive) = set.online(place.drive) else {
                ensure!(
                    self.order.replaces,
                    "drive {} is out, and may still have the index; nothing was changed. Bring it back, or add \
                     --replace to give that mirror up",
                    place.drive
                );
                continue;
            };
            let folder = drive.path.join("index").join(&place.folder);
            old.extend(self.may_replace(&folder)?.then_some((folder, drive)));
        }
        self.may_replace(&self.data.index())?;

        let drives: Vec<_> = set.state().usable().take(roster.parity + 1).cloned().collect();
        let (engine, mut mirrors) = (self.order.settings.engine.name(), Vec::new());
        for drive in &drives {
            let folder = hex::encode(self.order.entropy.bytes::<8>());
            let path = drive.path.join("index").join(&folder);
            self.fill(&path, &drive.space, set.noted_group(), drives.len() as u64).await?;
            mirrors.push(MirrorPlace { drive: drive.number, engine: engine.into(), folder });
        }
        // Before the roster changes, since a server deletes the mirrors that it does not name.
        let mut aside = self.clear_data_folder()?;
        for (folder, drive) in old {
            aside.push(set_aside(&folder, &drive.path)?);
        }
        set.amend(|roster| roster.mirrors = mirrors).await?;
        Pointer::write(self.data.root(), self.origin.store, None).context("cannot write the label")?;
        Ok(aside)
    }

    async fn to_database(&self, database: &DatabaseSettings) -> Result<Vec<PathBuf>> {
        let (root, entropy) = (self.data.root(), self.order.entropy.clone());
        self.may_replace(&self.data.index())?;
        let mut has_drives = false;
        if let Some(PoolSettings::Drives(paths)) = self.order.settings.storage.pools.get(DEFAULT_POOL) {
            has_drives = true;
            ensure!(
                self.open_drives(paths).await?.state().roster.mirrors.is_empty(),
                "the store has its index on its drives; restore it there, and then move it with stowd migrate"
            );
        }
        let folder = i64::from_be_bytes(entropy.bytes());
        let (storage, purpose) = (&self.order.settings.storage, Purpose::MoveIn(self.origin));
        let applicant = shared_store::applicant(&self.data, storage, "stowd restore".into(), folder, purpose)?;
        let meta = Postgres::open(database, None, applicant, entropy, |_| Ok(())).await?;
        let restored = async {
            self.load(&meta, 1).await?;
            // Otherwise a gateway with an empty folder could be the first to start, and make new ones.
            secrets::share(&meta, root, || Ok(())).await?;
            if has_drives {
                note_pool(&meta, DEFAULT_POOL, "").await?;
            }
            let aside = self.clear_data_folder()?;
            GatewayLabel::write(root, self.origin.store, folder).context("cannot write the label")?;
            meta.set_barrier(None).await.map(|()| aside)
        };
        let restored = restored.await;
        meta.close().await;
        restored
    }
}
