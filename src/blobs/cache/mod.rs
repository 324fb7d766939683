//! A read cache of remote pools on local drives, in chunks of stored bytes.
//!
//! It cannot be stale, because blobs are immutable, and it trusts nothing: frames are verified above it. Whatever goes
//! wrong with a cache drive is a miss.

mod drive;
mod files;
mod index;
mod reader;

use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use twox_hash::XxHash3_64;

use self::drive::CacheDrive;
use self::files::Files;
use self::index::Chunk;
use self::reader::Reader;
use super::{BlobError, BlobName, BlobReader, BlobWriter, Blobs};
use crate::ambient::Clock;
use crate::config::CacheSettings;
use crate::limits::CACHE_PATIENCE;

/// The least that a miss fetches. Each chunk costs a file, and about 150 bytes of memory.
const CHUNK_BYTES: u64 = 1 << 20;

pub struct Cache {
    drives: Vec<Arc<CacheDrive>>,
}

impl Cache {
    /// Finds what earlier runs have left. A large or hung drive goes on with that in the background.
    pub fn open(settings: &CacheSettings, clock: Arc<dyn Clock>) -> anyhow::Result<Arc<Self>> {
        let files = |path| Files::new(path, settings, clock.clone(), files::file_system_usage);
        let drives: Vec<_> = settings.drives.iter().map(|path| CacheDrive::new(files(path))).collect();
        let (busy, all_done) = mpsc::sync_channel::<()>(0);
        for drive in &drives {
            let (drive, busy) = (drive.clone(), busy.clone());
            let scan = move || {
                drive.tidy_now();
                drop(busy);
            };
            std::thread::Builder::new().name("cache-scan".into()).spawn(scan).context("cannot open the cache")?;
        }
        drop(busy);
        let _ = all_done.recv_timeout(CACHE_PATIENCE);
        Ok(Arc::new(Self { drives }))
    }

    /// The same blobs, read through the cache.
    pub fn around(self: &Arc<Self>, origin: Arc<dyn Blobs>) -> Arc<dyn Blobs> {
        Arc::new(Cached { cache: self.clone(), origin })
    }

    /// Removes what has expired or no longer fits, and gives drives that have failed another chance.
    pub async fn tidy(&self) {
        join_all(self.drives.iter().map(CacheDrive::tidy)).await;
    }

    fn holder(&self, chunk: Chunk) -> Option<&Arc<CacheDrive>> {
        self.drives.iter().find(|drive| drive.holds(chunk))
    }

    async fn store(&self, chunk: Chunk, bytes: Bytes) {
        let hash = XxHash3_64::oneshot_with_seed(chunk.number, &chunk.blob.to_bytes());
        let first = usize::from(u16::try_from(hash >> 48).unwrap_or_default()) % self.drives.len().max(1);
        let mut in_turn = self.drives[first..].iter().chain(&self.drives[..first]);
        if let Some(drive) = in_turn.find(|drive| drive.takes_chunks()) {
            drive.store(chunk, bytes).await;
        }
    }

    async fn remove(&self, ranges: Vec<RangeInclusive<Chunk>>) {
        join_all(self.drives.iter().map(|drive| drive.remove(&ranges))).await;
    }
}

struct Cached {
    cache: Arc<Cache>,
    origin: Arc<dyn Blobs>,
}

#[async_trait]
impl Blobs for Cached {
    fn check_room(&self, expected_size: u64) -> Result<(), BlobError> {
        self.origin.check_room(expected_size)
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        self.origin.create(name).await
    }

    async fn open(&self, name: BlobName, size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        Ok(Box::new(Reader::new(self.cache.clone(), self.origin.clone(), name, size)))
    }

    async fn names(&self) -> Result<Vec<BlobName>, BlobError> {
        self.origin.names().await
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        self.cache.remove(names.iter().map(|name| Chunk::range(*name, 0..=u64::MAX)).collect()).await;
        self.origin.delete(names).await
    }
}
