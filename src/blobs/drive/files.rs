//! Blobs as files on one drive, at `blobs/SHARD/NAME`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

use super::{Space, create_folder, sync};
use crate::blobs::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};
use crate::limits::MIB;

const SHARDS: usize = 256;
/// The drive starts on a long upload's bytes in steps of this size, so that the final sync has little left to do.
const WRITEBACK_STEP: u64 = 2 * MIB;
/// How far back each step lets go of pages that have reached the drive. Reusing them is much cheaper than filling the
/// page cache with the upload. A blob's first step stays cached, so a small blob does whole.
const RELEASE_WINDOW: u64 = 32 * MIB;

pub struct DriveBlobs(Arc<Folder>);

struct Folder {
    path: PathBuf,
    space: Arc<Space>,
    shard_is_durable: [AtomicBool; SHARDS],
}

impl DriveBlobs {
    pub(super) fn new(path: PathBuf, space: Arc<Space>) -> Self {
        Self(Arc::new(Folder { path, space, shard_is_durable: [const { AtomicBool::new(false) }; SHARDS] }))
    }
}

/// Runs of 256 names share a shard, so that blobs written together share a folder's sync.
fn shard(name: BlobName) -> u8 {
    (name.run ^ (name.serial >> 8)).to_le_bytes()[0]
}

impl Folder {
    fn shard_path(&self, name: BlobName) -> PathBuf {
        self.path.join(format!("{:02x}", shard(name)))
    }

    fn file_path(&self, name: BlobName) -> PathBuf {
        self.shard_path(name).join(name.to_string())
    }

    fn create(&self, name: BlobName) -> io::Result<File> {
        let is_durable = &self.shard_is_durable[usize::from(shard(name))];
        if !is_durable.load(Ordering::Acquire) {
            create_folder(&self.shard_path(name))?;
            // Another thread or an earlier process may have made the shard without having synced it yet.
            sync(&self.path)?;
            is_durable.store(true, Ordering::Release);
        }
        File::create_new(self.file_path(name))
    }
}

async fn off_thread<T: Send + 'static>(
    name: BlobName,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, BlobError> {
    let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(io::Error::other(panic)));
    result.map_err(|error| BlobError::from_io(name, error))
}

#[async_trait]
impl Blobs for DriveBlobs {
    fn check_room(&self, expected_size: u64) -> Result<(), BlobError> {
        // If the drive cannot say, the write itself will report why.
        if self.0.space.has_room(expected_size).unwrap_or(true) { Ok(()) } else { Err(BlobError::Full) }
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        let folder = self.0.clone();
        off_thread(name, move || {
            let file = Arc::new(folder.create(name)?);
            Ok(Box::new(Writer { name, folder, file, written: 0, written_back: 0 }) as Box<dyn BlobWriter>)
        })
        .await
    }

    async fn open(&self, name: BlobName, _size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        let path = self.0.file_path(name);
        let file = off_thread(name, move || File::open(path)).await?;
        Ok(Box::new(Reader { name, file: Arc::new(file) }))
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        let Some(&first) = names.first() else { return Ok(()) };
        let folder = self.0.clone();
        off_thread(first, move || {
            let absent_is_fine = |result: io::Result<()>| match result {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            };
            // A blob that is already gone may have gone in a removal that was never synced.
            let shards: BTreeSet<PathBuf> = names.iter().map(|&name| folder.shard_path(name)).collect();
            names.iter().try_for_each(|&name| absent_is_fine(fs::remove_file(folder.file_path(name))))?;
            shards.iter().try_for_each(|shard| absent_is_fine(sync(shard)))
        })
        .await
    }
}

struct Writer {
    name: BlobName,
    folder: Arc<Folder>,
    file: Arc<File>,
    written: u64,
    written_back: u64,
}

#[async_trait]
impl BlobWriter for Writer {
    async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        self.written += bytes.len() as u64;
        let steps = self.written - self.written % WRITEBACK_STEP;
        let due = (std::mem::replace(&mut self.written_back, steps) < steps).then(|| release_window(steps));
        let (file, space) = (self.file.clone(), self.folder.space.clone());
        off_thread(self.name, move || {
            if !space.has_room(bytes.len() as u64)? {
                return Err(io::ErrorKind::StorageFull.into());
            }
            (&*file).write_all(&bytes)?;
            drop(bytes);
            due.into_iter().for_each(|range| hints::release(&file, range));
            Ok(())
        })
        .await
    }

    async fn finish(self: Box<Self>) -> Result<(), BlobError> {
        off_thread(self.name, move || {
            self.file.sync_data()?;
            hints::release(&self.file, release_window(self.written));
            sync(&self.folder.shard_path(self.name))
        })
        .await
    }
}

fn release_window(end: u64) -> Range<u64> {
    end.saturating_sub(RELEASE_WINDOW).max(WRITEBACK_STEP)..end
}

struct Reader {
    name: BlobName,
    file: Arc<File>,
}

#[async_trait]
impl BlobReader for Reader {
    async fn read_at(&mut self, offset: u64, mut buffer: Buffer) -> Result<Buffer, BlobError> {
        let cached = hints::read_cached(&self.file, &mut buffer, offset);
        if cached == buffer.len() {
            return Ok(buffer);
        }
        let file = self.file.clone();
        off_thread(self.name, move || {
            file.read_exact_at(&mut buffer[cached..], offset + cached as u64)?;
            Ok(buffer)
        })
        .await
    }
}

/// Calls that only save time. Their errors are left for the read or the sync that follows to report.
#[cfg(target_os = "linux")]
mod hints {
    use std::fs::File;
    use std::io::IoSliceMut;
    use std::num::NonZeroU64;
    use std::ops::Range;

    use rustix::fs::{Advice, fadvise};
    use rustix::io::{ReadWriteFlags, preadv2};

    /// Starts the writeback of dirty pages without waiting for it, and drops the clean ones from the cache.
    pub fn release(file: &File, range: Range<u64>) {
        if let Some(length) = NonZeroU64::new(range.end.saturating_sub(range.start)) {
            let _ = fadvise(file, range.start, Some(length), Advice::DontNeed);
        }
    }

    /// Reads as much as the page cache holds, without waiting for the drive.
    pub fn read_cached(file: &File, buffer: &mut [u8], offset: u64) -> usize {
        preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT).unwrap_or(0)
    }
}

#[cfg(not(target_os = "linux"))]
mod hints {
    use std::fs::File;
    use std::ops::Range;

    pub fn release(_: &File, _: Range<u64>) {}

    pub fn read_cached(_: &File, _: &mut [u8], _: u64) -> usize {
        0
    }
}
