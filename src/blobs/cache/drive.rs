//! One cache drive, kept at arm's length: it gets few threads and little time, and rests after it has failed.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::files::Files;
use super::index::Chunk;
use crate::limits::{CACHE_PATIENCE, CACHE_THREADS};

pub struct CacheDrive {
    files: Files,
    threads: Arc<Semaphore>,
    /// Whether the drive has been scanned. Locked during a tidy.
    is_scanned: Mutex<bool>,
    /// Until the next tidy, a drive that has failed takes no chunks, and one that has hung serves none either.
    has_failed: AtomicBool,
    has_hung: AtomicBool,
}

impl CacheDrive {
    pub fn new(files: Files) -> Arc<Self> {
        let (threads, [has_failed, has_hung]) = (Arc::new(Semaphore::new(CACHE_THREADS)), Default::default());
        Arc::new(Self { files, threads, is_scanned: Mutex::new(false), has_failed, has_hung })
    }

    pub fn holds(&self, chunk: Chunk) -> bool {
        !self.has_hung.load(Relaxed) && self.files.index.lock().contains(chunk)
    }

    pub fn takes_chunks(&self) -> bool {
        !self.has_failed.load(Relaxed)
    }

    pub async fn read(self: &Arc<Self>, chunk: Chunk, offset: u64, length: usize) -> Option<Vec<u8>> {
        match self.run(move |drive| drive.files.read(chunk, offset, length)).await {
            // Evicted meanwhile, or torn: neither is the drive's fault.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => None,
            outcome => outcome.inspect_err(|error| self.failed(error)).ok(),
        }
    }

    pub async fn store(self: &Arc<Self>, chunk: Chunk, bytes: Bytes) {
        if let Err(error) = self.run(move |drive| drive.files.write(chunk, &bytes)).await {
            self.failed(&error);
        }
    }

    /// What a hung drive keeps is left to expire.
    pub async fn remove(self: &Arc<Self>, ranges: &[RangeInclusive<Chunk>]) {
        let held = |range: &RangeInclusive<_>| self.files.index.lock().within(range.clone()).collect::<Vec<_>>();
        let chunks: Vec<_> = ranges.iter().flat_map(held).collect();
        if !chunks.is_empty() && !self.has_hung.load(Relaxed) {
            let removal = move |drive: &Self| {
                let removed = chunks.into_iter().try_for_each(|chunk| drive.files.remove(chunk).map(drop));
                removed.inspect_err(|error| drive.failed(error))
            };
            // A long removal is no hang, and goes on by itself.
            let _ = self.run(removal).await;
        }
    }

    pub async fn tidy(self: &Arc<Self>) {
        let tidy = |drive: &Self| {
            drive.tidy_now();
            Ok(())
        };
        let _ = self.run(tidy).await;
    }

    /// Blocks.
    pub fn tidy_now(&self) {
        let Some(mut is_scanned) = self.is_scanned.try_lock() else { return };
        // A drive that has failed may have been mounted anew, with other contents.
        let scanned = if *is_scanned && self.takes_chunks() { Ok(()) } else { self.files.scan() };
        *is_scanned = scanned.is_ok();
        match scanned.and_then(|()| self.files.evict()) {
            Ok(()) => [&self.has_failed, &self.has_hung].into_iter().for_each(|flag| flag.store(false, Relaxed)),
            Err(error) => self.failed(&error),
        }
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let drive = self.clone();
        let run = async {
            let thread = self.threads.clone().acquire_owned().await.expect("the semaphore is never closed");
            spawn_blocking(move || (work(&drive), thread).0).await?
        };
        timeout(CACHE_PATIENCE, run).await?
    }

    fn failed(&self, cause: &io::Error) {
        self.has_hung.fetch_or(cause.kind() == ErrorKind::TimedOut, Relaxed);
        if !self.has_failed.swap(true, Relaxed) {
            tracing::warn!(folder = %self.files.root.display(), %cause, "a cache drive has failed; reads go past it");
        }
    }
}
