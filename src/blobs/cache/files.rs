//! The chunks on one cache drive, as `stowd-cache/XX/NAME.NUMBER.chunk`. Every call here blocks.
//!
//! Nothing is synced, since a torn chunk is caught when it is read. A file's modification time keeps its last use
//! across restarts. No file with a name of another form is ever removed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::index::{Chunk, Index};
use crate::ambient::{Clock, system_time};
use crate::config::CacheSettings;
use crate::limits::{CACHE_EVICTIONS_PER_WRITE, CACHE_STAMP_AGE};

/// Follows a chunk's name while it is being written.
const UNFINISHED: &str = ".part";

/// In bytes, counted as `df` does.
pub struct Usage {
    used: u64,
    total: u64,
}

type Gauge = fn(&Path) -> io::Result<Usage>;

pub fn file_system_usage(path: &Path) -> io::Result<Usage> {
    let stat = rustix::fs::statvfs(path)?;
    let used = stat.f_blocks.saturating_sub(stat.f_bfree).saturating_mul(stat.f_frsize);
    Ok(Usage { used, total: used.saturating_add(stat.f_bavail.saturating_mul(stat.f_frsize)) })
}

pub struct Files {
    pub root: PathBuf,
    /// Never locked across a call to the drive.
    pub index: Mutex<Index>,
    /// Keeps two writers from counting on the same room, and a scan from taking a write for a leftover.
    writing: Mutex<()>,
    expiry: Duration,
    max_use: u64,
    clock: Arc<dyn Clock>,
    usage: Gauge,
}

impl Files {
    pub fn new(drive: &Path, settings: &CacheSettings, clock: Arc<dyn Clock>, usage: Gauge) -> Self {
        let (root, expiry, max_use) = (drive.join("stowd-cache"), settings.expiry, settings.max_use);
        Self { root, index: Mutex::default(), writing: Mutex::default(), expiry, max_use, clock, usage }
    }

    fn folder(&self, chunk: Chunk) -> PathBuf {
        self.root.join(format!("{:02x}", chunk.blob.serial.wrapping_add(chunk.number) % 256))
    }

    fn path(&self, chunk: Chunk) -> PathBuf {
        self.folder(chunk).join(chunk.file_name())
    }

    /// Adds the chunks that are on the drive to the index, and removes unfinished ones.
    pub fn scan(&self) -> io::Result<()> {
        make_folder(&self.root)?;
        for folder in fs::read_dir(&self.root)? {
            let folder = folder?;
            if folder.file_type()?.is_dir() && folder.file_name().len() == 2 {
                fs::read_dir(folder.path())?.try_for_each(|file| unless_absent(self.adopt(&file?)))?;
            }
        }
        Ok(())
    }

    fn adopt(&self, file: &fs::DirEntry) -> io::Result<()> {
        let name = file.file_name().into_string().unwrap_or_default();
        let chunk = Chunk::from_file_name(name.strip_suffix(UNFINISHED).unwrap_or(&name));
        let Some(chunk) = chunk.filter(|chunk| self.folder(*chunk).join(&name) == file.path()) else { return Ok(()) };
        let metadata = file.metadata()?;
        if metadata.is_file() && name.ends_with(UNFINISHED) {
            let _writing = self.writing.lock();
            fs::remove_file(file.path())?;
        } else if metadata.is_file() {
            let used = Timestamp::try_from(metadata.modified()?).unwrap_or_default().min(self.clock.now());
            let mut index = self.index.lock();
            if !index.contains(chunk) {
                index.insert(chunk, used);
            }
        }
        Ok(())
    }

    /// A chunk that cannot be read is dropped.
    pub fn read(&self, chunk: Chunk, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let read = || {
            let (file, mut bytes, now) = (File::open(self.path(chunk))?, vec![0; length], self.clock.now());
            file.read_exact_at(&mut bytes, offset)?;
            if file.metadata()?.modified()? + CACHE_STAMP_AGE < system_time(now) {
                // A drive that has turned read-only still serves.
                let _ = file.set_modified(system_time(now));
            }
            let mut index = self.index.lock();
            if index.contains(chunk) {
                index.insert(chunk, now);
            }
            Ok(bytes)
        };
        read().inspect_err(|_| _ = self.remove(chunk))
    }

    /// Keeps the chunk if room can be made for it.
    pub fn write(&self, chunk: Chunk, bytes: &[u8]) -> io::Result<()> {
        let _writing = self.writing.lock();
        make_folder(&self.folder(chunk))?;
        if !self.make_room(bytes.len() as u64, CACHE_EVICTIONS_PER_WRITE)? {
            return Ok(());
        }
        let (unfinished, now) = (self.folder(chunk).join(chunk.file_name() + UNFINISHED), self.clock.now());
        let write = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&unfinished)?;
            file.write_all(bytes)?;
            file.set_modified(system_time(now))?;
            fs::rename(&unfinished, self.path(chunk))
        };
        write().inspect_err(|_| _ = fs::remove_file(&unfinished))?;
        self.index.lock().insert(chunk, now);
        Ok(())
    }

    /// Returns the bytes that this has freed.
    pub fn remove(&self, chunk: Chunk) -> io::Result<u64> {
        self.index.lock().remove(chunk);
        let path = self.path(chunk);
        let size = fs::symlink_metadata(&path).map_or(0, |file| file.len().max(file.blocks() * 512));
        unless_absent(fs::remove_file(path)).map(|()| size)
    }

    pub fn evict(&self) -> io::Result<()> {
        let now = self.clock.now();
        let has_expired = |used| Duration::try_from(now.duration_since(used)).is_ok_and(|age| age >= self.expiry);
        while let Some((_, chunk)) = self.oldest().filter(|(used, _)| has_expired(*used)) {
            self.remove(chunk)?;
        }
        make_folder(&self.root)?;
        self.make_room(0, usize::MAX).map(drop)
    }

    fn oldest(&self) -> Option<(Timestamp, Chunk)> {
        self.index.lock().oldest()
    }

    /// Measures once and then counts, because some file systems show freed room only later.
    fn make_room(&self, wanted: u64, most_evictions: usize) -> io::Result<bool> {
        let Usage { used, total } = (self.usage)(&self.root)?;
        let mut excess = used.saturating_add(wanted).saturating_sub(total / 100 * self.max_use);
        for _ in 0..most_evictions {
            let Some((_, chunk)) = self.oldest().filter(|_| excess > 0) else { break };
            excess = excess.saturating_sub(self.remove(chunk)?);
        }
        Ok(excess == 0)
    }
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

    use super::*;
    use crate::blobs::BlobName;

    const SIZE: usize = 100 * 4096;

    /// Moves on by an hour whenever it is read.
    struct Ticking(AtomicI64);

    impl Clock for Ticking {
        fn now(&self) -> Timestamp {
            Timestamp::from_second(self.0.fetch_add(3600, Relaxed)).unwrap()
        }
    }

    fn size_of(path: &Path) -> u64 {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| size_of(&entry.unwrap().path())).sum(),
            Err(_) => path.metadata().unwrap().len(),
        }
    }

    #[test]
    fn least_recently_used_chunks_make_room_also_after_a_restart() {
        let (drive, clock) = (tempfile::tempdir().unwrap(), Arc::new(Ticking(AtomicI64::new(1_700_000_000))));
        let settings = CacheSettings { drives: Vec::new(), expiry: Duration::MAX, max_use: 30, exclude: Vec::new() };
        let ten_chunks: Gauge = |root| Ok(Usage { used: size_of(root), total: 10 * SIZE as u64 });
        let open = || Files::new(drive.path(), &settings, clock.clone(), ten_chunks);
        let chunk = |number| Chunk { blob: BlobName { run: 1, serial: 2 }, number };
        let kept = |files: &Files| (0..9).filter(|&number| files.path(chunk(number)).exists()).collect::<Vec<_>>();
        let write = |files: &Files, number| files.write(chunk(number), &vec![7; SIZE]).unwrap();

        let files = open();
        (0..3).for_each(|number| write(&files, number));
        files.read(chunk(0), 0, 1).unwrap();
        write(&files, 3);
        assert_eq!(kept(&files), [0, 2, 3]);

        let files = open();
        files.scan().unwrap();
        write(&files, 4);
        assert_eq!(kept(&files), [0, 3, 4]);

        let foreign = files.root.join("foreign");
        fs::write(&foreign, vec![0; 2 * SIZE]).unwrap();
        files.evict().unwrap();
        assert_eq!(kept(&files), [4]);
        fs::write(&foreign, vec![0; 3 * SIZE]).unwrap();
        write(&files, 5);
        assert!(kept(&files).is_empty() && foreign.exists());
    }
}
