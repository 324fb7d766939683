//! The format of a compressed blob: frames of varying length, and then a table that says where each starts.
//!
//! A frame still stands for 64 KiB of the original. It is the length of its content less one (2 bytes), the content,
//! and the checksum of both. Content that is shorter than the original is zstd, and any other is the original itself.
//! So frames can be read in order without the table.
//!
//! A page of the table is the offset of its first frame (8 bytes), the 2 bytes of length of up to 1,024 frames, and a
//! checksum, for which pages are numbered on from the last frame. Numbers are big-endian. Such a blob is never empty,
//! and never encrypted.

use std::io;
use std::ops::Range;

use minicbor::{Decode, Encode};
use zstd::bulk::{Compressor, Decompressor};

use super::{CHECKSUM, Damaged, Framing, PAYLOAD, Run, Salt, count};

const LENGTH: usize = 2;
const OFFSET: usize = 8;
/// What a frame has beside its content.
pub const OVERHEAD: usize = LENGTH + CHECKSUM;
/// A page has about 2 KiB, and covers 64 MiB.
const FRAMES_PER_PAGE: u64 = 1024;
/// The fastest level that still codes literals.
const LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Codec {
    #[n(0)]
    Zstd,
}

/// What the record of a compressed blob says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Compression {
    #[n(0)]
    pub codec: Codec,
    /// Of all frames, and so where the table starts.
    #[n(1)]
    pub frame_bytes: u64,
}

/// `None` if the payload does not shrink.
pub fn compress(payload: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::compress(payload, LEVEL).ok().filter(|content| content.len() < payload.len())
}

/// Gives no more than one frame's payload, whatever the content claims.
pub fn decompress(content: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::decompress(content, PAYLOAD).ok()
}

fn checksum(salt: Salt, run: Run, stored: &[u8]) -> [u8; CHECKSUM] {
    Framing::new(salt, None).checksum(run.place(0, 1), stored)
}

/// The bytes before the checksum, if it holds.
fn checked(salt: Salt, run: Run, bytes: &[u8]) -> Result<&[u8], Damaged> {
    match bytes.split_last_chunk() {
        Some((stored, found)) if *found == checksum(salt, run, stored) => Ok(stored),
        _ => Err(Damaged(run.first)),
    }
}

fn frame_length(header: [u8; LENGTH]) -> usize {
    usize::from(u16::from_be_bytes(header)) + 1 + OVERHEAD
}

/// The whole frames at the start of `bytes`, going by their own lengths.
fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..frame_length(*bytes.first_chunk()?)))
}

/// Makes the frames and the table of one blob.
pub struct Packer {
    salt: Salt,
    /// Of every frame so far: 160 KiB for the largest blob.
    headers: Vec<[u8; LENGTH]>,
}

impl Packer {
    pub fn new(salt: Salt) -> Self {
        Self { salt, headers: Vec::new() }
    }

    /// Turns the next payloads, each with `OVERHEAD` bytes of room after it, into frames at the front of the same
    /// bytes, and returns their length. It shows each payload to `inspect` first.
    pub fn pack(&mut self, ends_blob: bool, bytes: &mut [u8], mut inspect: impl FnMut(&[u8])) -> io::Result<usize> {
        // Made for each call, so that an upload that waits for its client holds neither.
        let (mut compressor, mut scratch) =
            (Compressor::new(LEVEL)?, Vec::with_capacity(zstd::compress_bound(PAYLOAD)));
        let mut packed = 0;
        for start in (0..bytes.len()).step_by(PAYLOAD + OVERHEAD) {
            let end = bytes.len().min(start + PAYLOAD + OVERHEAD);
            let payload = start..end - OVERHEAD;
            inspect(&bytes[payload.clone()]);
            let length = compressor.compress_to_buffer(&bytes[payload.clone()], &mut scratch)?.min(payload.len());
            if length < payload.len() {
                bytes[packed + LENGTH..][..length].copy_from_slice(&scratch);
            } else {
                bytes.copy_within(payload, packed + LENGTH);
            }
            let header = u16::try_from(length.wrapping_sub(1)).map_err(io::Error::other)?.to_be_bytes();
            let run = Run { first: self.headers.len() as u64, ends_blob: ends_blob && end == bytes.len() };
            let (stored, sum) = bytes[packed..][..length + OVERHEAD].split_at_mut(LENGTH + length);
            stored[..LENGTH].copy_from_slice(&header);
            sum.copy_from_slice(&checksum(self.salt, run, stored));
            self.headers.push(header);
            packed += length + OVERHEAD;
        }
        Ok(packed)
    }

    /// Takes note of the next frames of a stored blob, so that its table can be compared with the one that they make.
    pub fn note(&mut self, frames: &[u8]) {
        self.headers.extend(split(frames).map(|frame| [frame[0], frame[1]]));
    }

    /// What the blob's record says, and the table that ends the blob.
    pub fn finish(&self) -> (Compression, Vec<u8>) {
        let (mut table, mut offset) = (Vec::new(), 0u64);
        let pages = self.headers.chunks(narrow(FRAMES_PER_PAGE));
        for (first, headers) in (self.headers.len() as u64..).zip(pages) {
            let page = [&offset.to_be_bytes(), headers.as_flattened()].concat();
            table.extend(&page);
            table.extend(checksum(self.salt, Run { first, ends_blob: false }, &page));
            offset += headers.iter().map(|&header| frame_length(header) as u64).sum::<u64>();
        }
        (Compression { codec: Codec::Zstd, frame_bytes: offset }, table)
    }
}

/// Finds, checks and unpacks the frames of one stored blob.
#[derive(Clone, Copy)]
pub struct Layout {
    pub salt: Salt,
    /// Of the original.
    pub size: u64,
    pub frame_bytes: u64,
}

impl Layout {
    pub fn frames(self) -> u64 {
        count(self.size)
    }

    pub fn stored_size(self) -> u64 {
        self.page_of(self.frames() - 1).end
    }

    /// Where the page of the table that covers this frame is.
    pub fn page_of(self, frame: u64) -> Range<u64> {
        let length = |frames: u64| (OFFSET + CHECKSUM) as u64 + frames * LENGTH as u64;
        let page = frame / FRAMES_PER_PAGE;
        let start = self.frame_bytes + page * length(FRAMES_PER_PAGE);
        start..start + length(FRAMES_PER_PAGE.min(self.frames() - page * FRAMES_PER_PAGE))
    }

    /// Where the frame is, from the bytes of its page.
    pub fn locate(self, frame: u64, page: &[u8]) -> Result<Range<u64>, Damaged> {
        let run = Run { first: self.frames() + frame / FRAMES_PER_PAGE, ends_blob: false };
        let (offset, headers) = checked(self.salt, run, page)?.split_first_chunk().ok_or(Damaged(run.first))?;
        let mut lengths = headers.as_chunks().0.iter().map(|&header| frame_length(header) as u64);
        let before: u64 = lengths.by_ref().take(narrow(frame % FRAMES_PER_PAGE)).sum();
        let start = u64::from_be_bytes(*offset).saturating_add(before);
        let place = lengths.next().map(|length| start..start.saturating_add(length));
        place.filter(|place| place.end <= self.frame_bytes).ok_or(Damaged(run.first))
    }

    /// Checks the whole frames at the start of `bytes`, of which `first` is the first. Returns their count and length.
    pub fn check(self, first: u64, bytes: &[u8]) -> Result<(u64, usize), Damaged> {
        split(bytes).try_fold((0, 0), |(count, length), frame| {
            let number = first + count;
            checked(self.salt, Run { first: number, ends_blob: number + 1 == self.frames() }, frame)?;
            Ok((count + 1, length + frame.len()))
        })
    }

    /// Unpacks as many checked frames as `payloads` has room for. Returns the bytes that were taken and those made.
    pub fn unpack(self, first: u64, frames: &[u8], payloads: &mut [u8]) -> Result<(usize, usize), Damaged> {
        let mut decompressor = Decompressor::default();
        let (mut taken, mut made) = (0, 0);
        for (number, frame) in (first..).zip(split(frames)) {
            let size = narrow(self.size.saturating_sub(number * PAYLOAD as u64)).min(PAYLOAD);
            let Some(payload) = payloads.get_mut(made..made + size) else { break };
            let content = &frame[LENGTH..frame.len() - CHECKSUM];
            if content.len() == size {
                payload.copy_from_slice(content);
            } else if decompressor.decompress_to_buffer(content, payload).ok() != Some(size) {
                return Err(Damaged(number));
            }
            (taken, made) = (taken + frame.len(), made + size);
        }
        Ok((taken, made))
    }
}

fn narrow(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALT: Salt = Salt([7; 16]);

    #[test]
    fn content_that_unpacks_to_more_or_less_than_its_frame_is_damage() {
        let mut frame = vec![0; 1000 + OVERHEAD];
        let length = Packer::new(SALT).pack(true, &mut frame, |_| {}).unwrap();
        for (size, outcome) in [(999, Err(Damaged(0))), (1000, Ok((length, 1000))), (1001, Err(Damaged(0)))] {
            let layout = Layout { salt: SALT, size, frame_bytes: length as u64 };
            assert_eq!(layout.unpack(0, &frame[..length], &mut [0; 2000]), outcome);
        }
        assert_eq!(decompress(&compress(&vec![0; PAYLOAD + 1]).unwrap()), None);
    }

    #[test]
    fn a_page_of_the_table_is_bound_to_its_place() {
        let packer = Packer { salt: SALT, headers: vec![[0, 89]; 2048] };
        let (Compression { frame_bytes, .. }, table) = packer.finish();
        let layout = Layout { salt: SALT, size: 2048 * PAYLOAD as u64, frame_bytes };
        assert_eq!(layout.stored_size(), frame_bytes + table.len() as u64);
        let (first, second) = table.split_at(table.len() / 2);
        assert_eq!(layout.locate(1025, second), Ok(102_500..102_600));
        assert_eq!(layout.locate(1025, first), Err(Damaged(2049)));
    }
}
