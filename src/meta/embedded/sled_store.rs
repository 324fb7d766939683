//! sled as an embedded engine.
//!
//! sled has no snapshots, so a lock keeps readers out from the start of a write until it is durable. Its `flush`
//! only starts writeback, and never syncs the files that it makes for large pages, so both are synced here.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard};

use super::view::{Entries, View};
use super::{Store, Writes};
use crate::blobs::drive::{Space, sync};
use crate::limits::MIB;
use crate::meta::MetaError;

const CACHE_BYTES: u64 = 16 * MIB;

pub struct SledStore(RwLock<Inner>);

struct Inner {
    db: sled::Db,
    file: File,
    page_folder: PathBuf,
    synced_pages: HashSet<PathBuf>,
    /// Set by a failed write, which sled's memory may hold though the drive does not.
    failure: Option<MetaError>,
}

impl SledStore {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // Without its background flusher, sled writes only inside `apply`, where every write is followed by a sync.
        let db = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        let (file, page_folder) = (File::open(path.join("db"))?, path.join("blobs"));
        let mut inner = Inner { db, file, page_folder, synced_pages: HashSet::new(), failure: None };
        inner.make_durable()?;
        sync(&path.join("conf"))?;
        sync(path)?;
        Ok(Self(RwLock::new(inner)))
    }
}

impl Inner {
    fn make_durable(&mut self) -> sled::Result<()> {
        self.db.flush()?;
        let pages: HashSet<PathBuf> =
            fs::read_dir(&self.page_folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        for page in pages.difference(&self.synced_pages) {
            match sync(page) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => result?,
            }
        }
        if pages != self.synced_pages {
            sync(&self.page_folder)?;
            self.synced_pages = pages;
        }
        Ok(self.file.sync_data()?)
    }

    fn check(&self) -> Result<(), MetaError> {
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Store for SledStore {
    fn view(&self) -> Box<dyn View + '_> {
        Box::new(self.0.read())
    }

    fn apply(&self, writes: Writes) -> Result<(), MetaError> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(key, &value[..]),
                None => batch.remove(key),
            }
        }
        let mut inner = self.0.write();
        inner.check()?;
        let result = inner.db.apply_batch(batch).and_then(|()| inner.make_durable());
        inner.failure = result.err().map(MetaError::failed);
        inner.check()
    }

    fn views_wait(&self) -> bool {
        true
    }

    fn folder_if_views_block(&self) -> Option<PathBuf> {
        self.0.read().page_folder.parent().map(Into::into)
    }

    /// Bodies would push pages past the size at which sled gives each a file of its own.
    fn inline_limit(&self) -> usize {
        0
    }

    /// sled writes changed pages to new segments before it frees the old ones.
    fn headroom(&self) -> u64 {
        self.0.read().file.metadata().map_or(0, |file| file.len() / 4)
    }

    /// sled reuses the segments of deleted rows as it writes.
    fn tidy(&self, _: &Space) -> Result<(), MetaError> {
        self.0.read().check()
    }

    fn close(&self) -> Result<(), MetaError> {
        self.0.write().make_durable().map_err(MetaError::failed)
    }
}

impl View for RwLockReadGuard<'_, Inner> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, MetaError> {
        self.check()?;
        Ok(self.db.get(key).map_err(MetaError::failed)?.map(Bytes::from_owner))
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Entries<'_> {
        if let Err(error) = self.check() {
            return Box::new(std::iter::once(Err(error)));
        }
        let entry = |(key, value)| (Bytes::from_owner::<sled::IVec>(key), Bytes::from_owner::<sled::IVec>(value));
        Box::new(self.db.range(start..end).map(move |result| result.map(entry).map_err(MetaError::failed)))
    }
}
