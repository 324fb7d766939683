//! Keeps enough of a drive free for the index to go on working when objects have filled the rest.
//!
//! New data stops at a floor. A ballast file covers what the floor cannot: another program filling the drive.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FallocateFlags, Mode, OFlags, fallocate, fstatvfs, openat, statat, unlinkat};
use rustix::io::Errno;

use crate::limits::MIB;

/// Room for the index's journal and one compaction. Small drives keep an eighth of their size instead.
const FLOOR_BYTES: u64 = 256 * MIB;
/// Files that one flush and one compaction may make.
const FLOOR_INODES: u64 = 128;
/// Room to flush the index's memory and commit deletions. Small drives keep a sixteenth of their size instead.
const BALLAST_BYTES: u64 = 64 * MIB;

/// Shards stop this far above the floor, so that a mirror of the index goes on when they have filled its drive.
const SHARD_MARGIN_BYTES: u64 = 64 * MIB;
const BALLAST: &str = "ballast";

/// Works through the open folder, so that nothing lands on the mount point once the drive is unmounted.
pub struct Space {
    /// `None` once closed.
    folder: ArcSwapOption<File>,
    device: u64,
    index_headroom: AtomicU64,
    last: Mutex<Usage>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    free: u64,
    total: u64,
    out_of_inodes: bool,
}

#[derive(Clone, Copy)]
pub struct Room {
    /// The same for all folders of one file system.
    pub device: u64,
    pub free: u64,
    pub total: u64,
    pub above_floor: u64,
    pub for_shards: u64,
}

impl Space {
    pub(super) fn new(root: &Path) -> io::Result<Self> {
        let folder = File::open(root)?;
        let (device, folder) = (folder.metadata()?.dev(), ArcSwapOption::from_pointee(folder));
        let space = Self { folder, device, index_headroom: AtomicU64::new(0), last: Mutex::default() };
        space.measure().map(|()| space)
    }

    /// Lets go of the folder, so that the drive can be unmounted. Every later call fails.
    pub fn close(&self) {
        self.folder.store(None);
    }

    fn folder(&self) -> io::Result<Arc<File>> {
        self.folder.load_full().ok_or_else(|| io::Error::other("the drive is out"))
    }

    /// Whether `bytes` more can be written without going below the floor.
    pub fn has_room(&self, bytes: u64) -> io::Result<bool> {
        let usage = self.usage()?;
        Ok(!usage.out_of_inodes && usage.free.saturating_sub(bytes) > self.floor(&usage))
    }

    pub fn free(&self) -> io::Result<u64> {
        Ok(self.usage()?.free)
    }

    pub fn measure(&self) -> io::Result<()> {
        self.usage().map(drop)
    }

    /// As it was last measured, which every write does. This does not touch the drive, which may hang.
    pub fn recent(&self) -> Room {
        let usage = *self.last.lock();
        let above_floor = if usage.out_of_inodes { 0 } else { usage.free.saturating_sub(self.floor(&usage)) };
        let for_shards = above_floor.saturating_sub(SHARD_MARGIN_BYTES.min(usage.total / 32));
        Room { device: self.device, free: usage.free, total: usage.total, above_floor, for_shards }
    }

    /// Raises the floor by what the index needs to flush and compact at its present size.
    pub fn set_index_headroom(&self, bytes: u64) {
        self.index_headroom.store(bytes, Relaxed);
    }

    pub fn index_headroom(&self) -> u64 {
        self.index_headroom.load(Relaxed)
    }

    /// Gives the ballast's room to the index if the drive has next to none.
    pub fn shed_ballast_if_tight(&self) -> io::Result<()> {
        let usage = self.usage()?;
        if usage.free < ballast_size(&usage) / 2 { self.shed_ballast() } else { Ok(()) }
    }

    pub fn shed_ballast(&self) -> io::Result<()> {
        match unlinkat(self.folder()?, BALLAST, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            // Some file systems hand out freed blocks only after the removal is durable.
            Ok(()) => self.folder()?.sync_all(),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes the ballast on if it is missing and there is room. File systems that cannot reserve go without.
    pub fn restore_ballast(&self) -> io::Result<()> {
        let size = ballast_size(&self.usage()?);
        if statat(self.folder()?, BALLAST, AtFlags::empty()).is_ok_and(|ballast| ballast.st_size > 0)
            || !self.has_room(size)?
        {
            return Ok(());
        }
        let ballast = openat(
            self.folder()?,
            BALLAST,
            OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC,
            Mode::RUSR | Mode::WUSR,
        )?;
        match fallocate(ballast, FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        }
    }

    fn floor(&self, usage: &Usage) -> u64 {
        FLOOR_BYTES.min(usage.total / 8) + self.index_headroom.load(Relaxed)
    }

    fn usage(&self) -> io::Result<Usage> {
        let stat = fstatvfs(self.folder()?)?;
        let usage = Usage {
            free: stat.f_bavail.saturating_mul(stat.f_frsize),
            total: stat.f_blocks.saturating_mul(stat.f_frsize),
            // File systems with no fixed number of inodes report a total of zero.
            out_of_inodes: stat.f_files > 0 && stat.f_favail < FLOOR_INODES,
        };
        *self.last.lock() = usage;
        Ok(usage)
    }
}

fn ballast_size(usage: &Usage) -> u64 {
    BALLAST_BYTES.min(usage.total / 16)
}
