//! Reads the frames of a compressed blob in order, each stored byte once. Only a range needs the table.

use std::ops::Range;

use super::source::Source;
use super::{Error, Result};
use crate::blobs::Buffer;
use crate::blobs::frame::compressed::Layout;
use crate::blobs::frame::{self, Damaged, LONGEST, PAYLOAD};

/// Bytes of one read. They are not pooled, and a download that waits for its client keeps them.
const READ_BYTES: u64 = 2 * LONGEST as u64;

/// Consecutive frames of one blob, as they are stored.
pub(super) struct Frames {
    layout: Layout,
    /// The numbers of those that are still to come, and where they are.
    numbers: Range<u64>,
    stored: Range<u64>,
    /// The start of the next frame, which the last read ended in.
    carry: Vec<u8>,
}

impl Frames {
    pub fn all(layout: Layout) -> Self {
        Self { layout, numbers: 0..layout.frames(), stored: 0..layout.frame_bytes, carry: Vec::new() }
    }

    /// Those that hold `wanted`, a range of the original that is not empty.
    async fn of(source: &mut Source, layout: Layout, wanted: &Range<u64>) -> Result<Self> {
        let numbers = wanted.start / PAYLOAD as u64..frame::count(wanted.end);
        let (mut stored, mut table) = (0..layout.frame_bytes, Table { layout, page: None });
        if numbers.start > 0 {
            stored.start = table.locate(source, numbers.start).await?.start;
        }
        if numbers.end < layout.frames() {
            stored.end = table.locate(source, numbers.end - 1).await?.end;
        }
        Ok(Self { layout, numbers, stored, carry: Vec::new() })
    }

    /// One or more whole frames, checked.
    pub async fn next(&mut self, source: &mut Source) -> Result<Option<Vec<u8>>> {
        if self.numbers.is_empty() {
            return Ok(None);
        }
        let (mut frames, count, length) = match self.read(source).await {
            // The damage may be in the carry, and the source has only tried to do better on what follows it.
            Err(Error::Internal(_)) if !self.carry.is_empty() => {
                self.carry.clear();
                source.will_read(self.stored.clone());
                self.read(source).await?
            }
            read => read?,
        };
        self.carry = frames.split_off(length);
        self.numbers.start += count;
        self.stored.start += length as u64;
        Ok(Some(frames))
    }

    /// The carry and what follows it, with the count and the length of the whole frames in that.
    async fn read(&self, source: &mut Source) -> Result<(Vec<u8>, u64, usize)> {
        let start = self.stored.start + self.carry.len() as u64;
        let end = self.stored.end.min(start + READ_BYTES);
        let check = |read: &mut Buffer| {
            let bytes = [&self.carry, &read[..]].concat();
            let (count, length) = self.layout.check(self.numbers.start, &bytes)?;
            // A damaged length makes a frame seem to go on past the end.
            let reached = self.numbers.start + count;
            let is_whole = reached == self.numbers.end && length == bytes.len();
            let is_sound = if end == self.stored.end { is_whole } else { reached < self.numbers.end };
            if is_sound { Ok((bytes, count, length)) } else { Err(Damaged(reached)) }
        };
        Ok(source.read(start, zeros(start..end), check).await?.1)
    }
}

/// Keeps the page that was read last, since both ends of a range are most often on one.
struct Table {
    layout: Layout,
    page: Option<(Range<u64>, Buffer)>,
}

impl Table {
    async fn locate(&mut self, source: &mut Source, frame: u64) -> Result<Range<u64>> {
        let (layout, place) = (self.layout, self.layout.page_of(frame));
        if let Some((_, page)) = self.page.as_ref().filter(|(kept, _)| *kept == place) {
            return layout.locate(frame, page).map_err(|damage| damaged(source, &damage));
        }
        source.will_read(place.clone());
        let (page, found) = source.read(place.start, zeros(place.clone()), |page| layout.locate(frame, page)).await?;
        self.page = Some((place, page));
        Ok(found)
    }
}

/// The original bytes of consecutive frames.
pub(super) struct Unpacking {
    frames: Frames,
    /// Frames that were read and are not unpacked yet, and the number of the first.
    ready: Vec<u8>,
    number: u64,
}

impl Unpacking {
    /// From the start of the first frame that holds some of `wanted`.
    pub async fn start(source: &mut Source, layout: Layout, wanted: &Range<u64>) -> Result<Self> {
        let frames = Frames::of(source, layout, wanted).await?;
        source.will_read(frames.stored.clone());
        Ok(Self { number: frames.numbers.start, frames, ready: Vec::new() })
    }

    /// Fills the buffer with as many whole payloads as it has room for and as are left. Returns their length.
    pub async fn fill(&mut self, source: &mut Source, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.ready.is_empty() {
                let Some(frames) = self.frames.next(source).await? else { break };
                self.ready = frames;
            }
            let unpacked = self.frames.layout.unpack(self.number, &self.ready, &mut buffer[filled..]);
            let (taken, made) = unpacked.map_err(|damage| damaged(source, &damage))?;
            if taken == 0 {
                break;
            }
            self.ready.drain(..taken);
            self.number += made.div_ceil(PAYLOAD) as u64;
            filled += made;
        }
        Ok(filled)
    }
}

fn zeros(range: Range<u64>) -> Buffer {
    vec![0; range.count()].into()
}

fn damaged(source: &Source, damage: &Damaged) -> Error {
    Error::Internal(format!("blob {}: {damage}", source.blob.name))
}
