//! fjall's journal files, and telling a commit that a power cut tore from damage to one that was acknowledged.
//!
//! fjall does not tell them apart. It refuses any batch with a wrong checksum, and cuts off all that follows an entry that
//! it cannot decode. But each batch is synced before the next is written, so only the very last can be torn. Any of its
//! sectors may have missed the drive, and those read as zeros.

use std::fs::{self, File, TryLockError};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use bytes::Buf;
use twox_hash::XxHash3_64;

use crate::limits::KIB;

const START: u8 = 1;
/// stowd writes no other kind of entry between the two, and compresses none.
const ITEM: u8 = 2;
const END: u8 = 3;
const TRAILER: &[u8] = b"FJL\x03";
const SECTOR: usize = 512;
const READ_BYTES: usize = 256 * KIB;

/// Oldest first, so that emptying them in order never leaves a write without the deletion that followed it.
pub fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jnl"));
    files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));
    Ok(files)
}

/// Leaves only whole batches for fjall to replay. A damaged journal is refused, and stays as it is.
pub fn cut_torn_end(folder: &Path) -> anyhow::Result<()> {
    if files(folder)?.is_empty() {
        return Ok(());
    }
    let lock = lock(folder)?;
    // fjall can begin another journal after a write has failed, and then leaves it blank.
    let checked = files(folder)?.iter().rev().try_fold(true, |may_be_torn, path| {
        let is_blank = check(path, may_be_torn)?;
        Ok(may_be_torn && is_blank)
    });
    lock.unlock()?;
    checked.map(drop)
}

/// fjall's own, since a journal that is still being written looks torn. Like fjall, it waits for a store that is closing.
fn lock(folder: &Path) -> anyhow::Result<File> {
    let file = File::options().read(true).write(true).open(folder.join("lock"))?;
    for _ in 0..10 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(100)),
            locked => return Ok(locked.map(|()| file)?),
        }
    }
    bail!("it is in use by another stowd process")
}

/// Returns whether nothing was ever written to the journal.
fn check(path: &Path, may_be_torn: bool) -> anyhow::Result<bool> {
    let file = File::options().read(true).write(true).open(path)?;
    forget_cached(&file)?;
    let written = written_length(&file)?;
    let mut source = BufReader::with_capacity(READ_BYTES, &file).take(written);
    let (mut whole, mut last) = (0, 0);
    let damaged =
        |at| format!("the journal {} is damaged after byte {at}; docs/running.md says what to do", path.display());
    while let Found::Whole { sequence } = next_batch(&mut source)? {
        // The checksum does not cover it, and fjall would skip the batch or let an earlier one win.
        ensure!(whole == 0 || sequence > last, damaged(whole));
        (whole, last) = (written - source.limit(), sequence);
    }
    if whole < written {
        let mut rest = vec![0; usize::try_from(written - whole)?];
        file.read_exact_at(&mut rest, whole)?;
        ensure!(may_be_torn && is_torn(&rest, usize::try_from(whole)?, last)?, damaged(whole));
        tracing::info!(journal = %path.display(), "dropping a commit that was cut short");
        file.set_len(whole)?;
        file.sync_all()?;
    }
    Ok(written == 0)
}

/// Without the zeros at its end, of which a new journal has 64 MiB.
fn written_length(file: &File) -> anyhow::Result<u64> {
    let mut buffer = vec![0; READ_BYTES];
    let mut end = usize::try_from(file.metadata()?.len())?;
    while end > 0 {
        let chunk = &mut buffer[..end.min(READ_BYTES)];
        end -= chunk.len();
        file.read_exact_at(chunk, end as u64)?;
        if !chunk.chunks(SECTOR).all(is_blank) {
            return Ok((end + chunk.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)) as u64);
        }
    }
    Ok(0)
}

/// `rest` is at `offset` in its journal, after the whole batch with the sequence number `last`.
fn is_torn(rest: &[u8], offset: usize, last: u64) -> io::Result<bool> {
    let (first, others) = rest.split_at(rest.len().min(SECTOR - offset % SECTOR));
    let lacks_sector = is_blank(first) || others.chunks(SECTOR).any(is_blank);
    let is_later = |at| matches!(next_batch(&mut &rest[at..]), Ok(Found::Whole { sequence }) if sequence > last);
    let mut after = rest;
    // An object can hold a journal, so a batch is searched for later ones only if its end cannot be told.
    Ok(match next_batch(&mut after)? {
        Found::Unfinished => true,
        Found::WrongChecksum => lacks_sector && after.is_empty(),
        _ => lacks_sector && !memchr::memchr_iter(START, rest).any(is_later),
    })
}

fn is_blank(sector: &[u8]) -> bool {
    sector == &[0; SECTOR][..sector.len()]
}

enum Found {
    Whole {
        sequence: u64,
    },
    WrongChecksum,
    /// It is shaped like a batch as far as it goes.
    Unfinished,
    Misshapen,
}

fn next_batch(source: &mut impl BufRead) -> io::Result<Found> {
    match read_batch(source) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Found::Unfinished),
        found => found,
    }
}

fn read_batch(source: &mut impl BufRead) -> io::Result<Found> {
    let Some(start) = entry::<12>(source, START)? else { return Ok(Found::Misshapen) };
    let mut start = &start[..];
    let (items, sequence, mut checksum) = (start.get_u32_le(), start.get_u64_le(), XxHash3_64::new());
    for _ in 0..items {
        let Some(head) = entry::<20>(source, ITEM)? else { return Ok(Found::Misshapen) };
        checksum.write(&[ITEM]);
        checksum.write(&head);
        // They follow its kind, its compression and its keyspace.
        let mut lengths = &head[10..];
        let (key, value, stored) = (lengths.get_u16_le(), lengths.get_i32_le(), lengths.get_i32_le());
        let (Ok(value), true) = (usize::try_from(value), value == stored) else { return Ok(Found::Misshapen) };
        hash(source, usize::from(key) + value, &mut checksum)?;
    }
    Ok(match entry::<12>(source, END)?.filter(|end| end.ends_with(TRAILER)) {
        Some(end) if end.starts_with(&checksum.finish().to_le_bytes()) => Found::Whole { sequence },
        Some(_) => Found::WrongChecksum,
        None => Found::Misshapen,
    })
}

/// The fields of the next entry, if it has this tag.
fn entry<const LENGTH: usize>(source: &mut impl Read, tag: u8) -> io::Result<Option<[u8; LENGTH]>> {
    let (mut found, mut fields) = ([0], [0; LENGTH]);
    source.read_exact(&mut found)?;
    (found == [tag]).then(|| source.read_exact(&mut fields).map(|()| fields)).transpose()
}

fn hash(source: &mut impl BufRead, mut length: usize, checksum: &mut XxHash3_64) -> io::Result<()> {
    while length > 0 {
        let bytes = source.fill_buf()?;
        let count @ 1.. = bytes.len().min(length) else { return Err(ErrorKind::UnexpectedEof.into()) };
        checksum.write(&bytes[..count]);
        source.consume(count);
        length -= count;
    }
    Ok(())
}

/// After a failed sync Linux keeps the unwritten pages as if they were clean. Recovery must see what the drive has.
#[cfg(target_os = "linux")]
fn forget_cached(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn forget_cached(_: &File) -> io::Result<()> {
    Ok(())
}
