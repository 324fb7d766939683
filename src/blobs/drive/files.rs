//! Blobs as files on one drive, at `blobs/SHARD/NAME`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Room, Space, hints, sync};
use crate::blobs::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};
use crate::limits::MIB;

const SHARDS: usize = 256;
/// The drive starts on a long upload's bytes in steps of this size, so that the final sync has little left to do.
const WRITEBACK_STEP: u64 = 2 * MIB;
/// How far back each step lets go of pages that have reached the drive. Reusing them is much cheaper than filling the
/// page cache with the upload.
const RELEASE_WINDOW: u64 = 32 * MIB;
/// A smaller file stays in the page cache for whoever reads it next, unless it is one of a burst.
const CACHED_BELOW: u64 = MIB;
/// Files that are made in a folder while one of them is written.
const BURST: u64 = 4;

pub struct DriveBlobs(pub(super) Arc<Folder>);

/// Every call that is not async blocks.
pub struct Folder {
    path: PathBuf,
    space: Arc<Space>,
    shards: Vec<Shard>,
}

#[derive(Default)]
struct Shard {
    is_durable: AtomicBool,
    /// Counts the files made in it, each once it is there.
    made: AtomicU64,
    /// How many of them a sync of the folder has covered.
    covered: AtomicU64,
    /// How many were made when a sync last failed. A later one can succeed without them.
    doubted: AtomicU64,
    syncing: Mutex<()>,
}

impl Shard {
    /// Makes the entry of the file with this number durable. Any sync that began after it was made does that.
    fn cover(&self, number: u64, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let is_covered = || self.covered.load(Ordering::Acquire) >= number;
        if !is_covered() {
            let _syncing = self.syncing.lock();
            let made = self.made.load(Ordering::Acquire);
            if !is_covered() {
                sync().inspect_err(|_| self.doubted.store(self.made.load(Ordering::Acquire), Ordering::Release))?;
                self.covered.store(made, Ordering::Release);
            }
        }
        let is_doubted = number <= self.doubted.load(Ordering::Acquire);
        if is_doubted { Err(io::Error::other("a sync of its folder has failed")) } else { Ok(()) }
    }

    fn count_file(&self) -> u64 {
        self.made.fetch_add(1, Ordering::AcqRel) + 1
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

    pub(super) fn new(path: PathBuf, space: Arc<Space>) -> Arc<Self> {
        Arc::new(Self { path, space, shards: (0..SHARDS).map(|_| Shard::default()).collect() })
    }

    fn shard(&self, name: BlobName) -> &Shard {
        &self.shards[usize::from(shard(name))]
    }

    /// Fails if `blobs/` is not there, as on the mount point of a drive that was unmounted.
    pub fn create(self: Arc<Self>, name: BlobName) -> io::Result<NewFile> {
        let is_durable = &self.shard(name).is_durable;
        if !is_durable.load(Ordering::Acquire) || !self.shard_path(name).exists() {
            match fs::DirBuilder::new().mode(0o700).create(self.shard_path(name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                // Another thread or an earlier process may have made the shard without having synced it yet.
                _ => sync(&self.path)?,
            }
            is_durable.store(true, Ordering::Release);
        }
        let file = File::create_new(self.file_path(name))?;
        Ok(NewFile { file, name, number: self.shard(name).count_file(), folder: self, written: 0, written_back: 0 })
    }

    pub fn open(&self, name: BlobName) -> io::Result<File> {
        File::open(self.file_path(name))
    }

    pub fn size(&self, name: BlobName) -> io::Result<u64> {
        Ok(fs::metadata(self.file_path(name))?.len())
    }

    /// Leaves out files that are not named and placed as blobs are.
    fn list(&self) -> io::Result<Vec<BlobName>> {
        let mut names = Vec::new();
        // Beside a pool of drives, the data folder may never have had one.
        for shard in self.path.try_exists()?.then(|| fs::read_dir(&self.path)).transpose()?.into_iter().flatten() {
            let shard = shard?.path();
            for file in shard.is_dir().then(|| fs::read_dir(&shard)).transpose()?.into_iter().flatten() {
                let file = file?;
                let name = file.file_name().to_str().and_then(BlobName::parse);
                names.extend(name.filter(|&name| self.file_path(name) == file.path()));
            }
        }
        Ok(names)
    }

    pub async fn names(self: Arc<Self>) -> Result<Vec<BlobName>, BlobError> {
        let listed = tokio::task::spawn_blocking(move || self.list()).await.map_err(io::Error::other).flatten();
        listed.map_err(|error| BlobError::Unavailable(format!("Its blobs cannot be listed: {error}.")))
    }

    pub fn delete(&self, names: &[BlobName]) -> io::Result<()> {
        let absent_is_fine = |result: io::Result<()>| match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        };
        // A blob that is already gone may have gone in a removal that was never synced.
        let shards: BTreeSet<PathBuf> = names.iter().map(|&name| self.shard_path(name)).collect();
        names.iter().try_for_each(|&name| absent_is_fine(fs::remove_file(self.file_path(name))))?;
        shards.iter().try_for_each(|shard| absent_is_fine(sync(shard)))
    }
}

/// Every call blocks.
pub struct NewFile {
    name: BlobName,
    /// Among the files of its shard.
    number: u64,
    folder: Arc<Folder>,
    file: File,
    written: u64,
    written_back: u64,
}

impl NewFile {
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.folder.space.has_room(bytes.len() as u64)? {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        let steps = self.written - self.written % WRITEBACK_STEP;
        if std::mem::replace(&mut self.written_back, steps) < steps {
            hints::release(&self.file, steps.saturating_sub(RELEASE_WINDOW)..steps);
        }
        Ok(())
    }

    pub fn finish(&self) -> io::Result<()> {
        self.file.sync_data()?;
        let shard = self.folder.shard(self.name);
        if self.written >= CACHED_BELOW || shard.made.load(Ordering::Relaxed) >= self.number + BURST {
            hints::release(&self.file, 0..self.written);
        }
        shard.cover(self.number, || sync(&self.folder.shard_path(self.name)))?;
        // Writes to a file that was removed with its folder go on succeeding.
        self.folder.size(self.name).map(drop)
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

    fn room(&self) -> Option<Room> {
        self.0.space.measure().ok().map(|()| self.0.space.recent())
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        let folder = self.0.clone();
        let file = off_thread(name, move || folder.create(name)).await?;
        Ok(Box::new(Writer { name, file: Some(file) }))
    }

    /// Takes one hand-off to another thread instead of three.
    async fn put(&self, name: BlobName, bytes: Buffer) -> Result<(), BlobError> {
        let folder = self.0.clone();
        off_thread(name, move || {
            let mut file = folder.create(name)?;
            file.append(&bytes)?;
            // Other uploads can use the buffer during the sync.
            drop(bytes);
            file.finish()
        })
        .await
    }

    async fn open(&self, name: BlobName, _size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        let file = match hints::open_cached(&self.0.file_path(name)) {
            Some(file) => file,
            None => {
                let folder = self.0.clone();
                off_thread(name, move || folder.open(name)).await?
            }
        };
        Ok(Box::new(Reader { name, file: Arc::new(file) }))
    }

    async fn names(&self) -> Result<Vec<BlobName>, BlobError> {
        self.0.clone().names().await
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        let Some(&first) = names.first() else { return Ok(()) };
        let folder = self.0.clone();
        off_thread(first, move || folder.delete(&names)).await
    }
}

struct Writer {
    name: BlobName,
    /// `None` once a write has failed.
    file: Option<NewFile>,
}

impl Writer {
    async fn apply(
        &mut self,
        work: impl FnOnce(&mut NewFile) -> io::Result<()> + Send + 'static,
    ) -> Result<(), BlobError> {
        let file = self.file.take();
        let done = off_thread(self.name, move || {
            let mut file = file.ok_or_else(|| io::Error::other("an earlier write failed"))?;
            work(&mut file).map(|()| file)
        });
        self.file = Some(done.await?);
        Ok(())
    }
}

#[async_trait]
impl BlobWriter for Writer {
    async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        self.apply(move |file| file.append(&bytes)).await
    }

    async fn finish(mut self: Box<Self>) -> Result<(), BlobError> {
        self.apply(|file| file.finish()).await
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sync_covers_the_files_made_before_it_began_and_only_if_it_succeeds() {
        let (shard, failure) = (Shard::default(), || Err(io::Error::other("the sync was tried")));
        let (lost, also_lost) = (shard.count_file(), shard.count_file());
        assert!(shard.cover(lost, failure).is_err());
        let (first, second, mut during) = (shard.count_file(), shard.count_file(), 0);
        let sync = || {
            during = shard.count_file();
            Ok(())
        };
        shard.cover(first, sync).unwrap();
        assert!(shard.cover(second, failure).is_ok());
        assert!(shard.cover(also_lost, || Ok(())).is_err());
        assert!(shard.cover(during, failure).is_err());
    }
}
