//! Goes through all of a blob's stored bytes, and checks every frame and any table. That needs no key.

use super::Result;
use super::source::Source;
use super::unpacking::Frames;
use crate::blobs::Buffer;
use crate::blobs::frame::compressed::Packer;
use crate::blobs::frame::{self, Damaged, PAYLOAD, Run};
use crate::limits::FRAMES_PER_BUFFER;

pub(super) struct Verified {
    pub source: Source,
    offset: u64,
    /// Of a compressed blob: its frames, and what makes the table that must follow them.
    compressed: Option<(Frames, Packer)>,
}

impl Verified {
    pub fn new(mut source: Source) -> Self {
        source.will_read(0..source.blob.stored_size());
        let compressed = source.blob.compressed().map(|layout| (Frames::all(layout), Packer::new(layout.salt)));
        Self { source, offset: 0, compressed }
    }

    /// The next stored bytes, unchanged.
    pub async fn next(&mut self) -> Result<Option<Buffer>> {
        let blob = self.source.blob;
        let left = blob.stored_size() - self.offset;
        let bytes = match &mut self.compressed {
            _ if left == 0 => return Ok(None),
            None => self.next_raw(left).await?,
            Some((frames, packer)) => match frames.next(&mut self.source).await? {
                Some(frames) => {
                    packer.note(&frames);
                    frames.into()
                }
                None => {
                    let (_, table) = packer.finish();
                    let check = |read: &mut Buffer| {
                        if read[..] == table { Ok(()) } else { Err(Damaged(frame::count(blob.size))) }
                    };
                    self.source.read(self.offset, vec![0; table.len()].into(), check).await?.0
                }
            },
        };
        self.offset += bytes.len() as u64;
        Ok(Some(bytes))
    }

    async fn next_raw(&mut self, left: u64) -> Result<Buffer> {
        let blob = self.source.blob;
        let stride = PAYLOAD + frame::overhead(blob.cipher);
        let length = usize::try_from(left).unwrap_or(usize::MAX).min(FRAMES_PER_BUFFER * stride);
        let run = Run { first: self.offset / stride as u64, ends_blob: length as u64 == left };
        let check = |frames: &mut Buffer| frame::verify(blob.salt, blob.cipher, run, frames);
        Ok(self.source.read(self.offset, vec![0; length].into(), check).await?.0)
    }
}
