//! Keeps enough of a drive free for the index to go on working when objects have filled the rest.
//!
//! New data stops at a floor. A ballast file covers what the floor cannot: another program filling the drive.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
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

    index_headroom: AtomicU64,
}

struct Usage {
    free: u64,
    total: u64,
    out_of_inodes: bool,
}

impl Space {
    pub(super) fn new(root: &Path) -> io::Result<Self> {
        Ok(Self { folder: ArcSwapOption::from_pointee(File::open(root)?), index_headroom: AtomicU64::new(0) })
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

    pub fn free_and_total(&self) -> io::Result<(u64, u64)> {
        self.usage().map(|usage| (usage.free, usage.total))
    }

    pub fn room_for_shards(&self) -> io::Result<u64> {
        let usage = self.usage()?;
        let kept = self.floor(&usage) + SHARD_MARGIN_BYTES.min(usage.total / 32);
        Ok(if usage.out_of_inodes { 0 } else { usage.free.saturating_sub(kept) })
    }

    /// Raises the floor by what the index needs to flush and compact at its present size.
    pub fn set_index_headroom(&self, bytes: u64) {
        self.index_headroom.store(bytes, Relaxed);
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
        Ok(Usage {
            free: stat.f_bavail.saturating_mul(stat.f_frsize),
            total: stat.f_blocks.saturating_mul(stat.f_frsize),
            // File systems with no fixed number of inodes report a total of zero.
            out_of_inodes: stat.f_files > 0 && stat.f_favail < FLOOR_INODES,
        })
    }
}

fn ballast_size(usage: &Usage) -> u64 {
    BALLAST_BYTES.min(usage.total / 16)
}
