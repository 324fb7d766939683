//! Calls that only save time. Their errors are left for the read or the sync that follows to report.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

/// Starts the writeback of dirty pages without waiting for it, and drops the clean ones from the cache.
#[cfg(target_os = "linux")]
pub fn release(file: &File, range: Range<u64>) {
    if let Some(length) = std::num::NonZeroU64::new(range.end.saturating_sub(range.start)) {
        let _ = rustix::fs::fadvise(file, range.start, Some(length), rustix::fs::Advice::DontNeed);
    }
}

/// Drops the pages of a sparse file that only grows, but for the last ones, which its next write may need.
#[cfg(target_os = "linux")]
pub fn release_written(path: &Path) {
    const KEPT: u64 = 256 * 1024;
    if let Ok(file) = File::open(path)
        && let Ok(end) = rustix::fs::seek(&file, rustix::fs::SeekFrom::Hole(0))
    {
        release(&file, 0..end.saturating_sub(KEPT));
    }
}

#[cfg(not(target_os = "linux"))]
pub fn release_written(_: &Path) {}

/// Reads as much as the page cache holds, without waiting for the drive.
#[cfg(target_os = "linux")]
pub fn read_cached(file: &File, buffer: &mut [u8], offset: u64) -> usize {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [std::io::IoSliceMut::new(buffer)], offset, flags).unwrap_or(0)
}

/// Opens a file for reading if the kernel has its whole path in memory, without waiting for the drive.
/// systemd's `RestrictSUIDSGID` refuses this call, and then every open goes to another thread.
#[cfg(target_os = "linux")]
pub fn open_cached(path: &Path) -> Option<File> {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
    openat2(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED).ok().map(File::from)
}

#[cfg(not(target_os = "linux"))]
pub fn open_cached(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn release(_: &File, _: Range<u64>) {}

#[cfg(not(target_os = "linux"))]
pub fn read_cached(_: &File, _: &mut [u8], _: u64) -> usize {
    0
}
