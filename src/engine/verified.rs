//! Goes through all of a blob's stored bytes, and checks every frame. That needs no key.

use super::Result;
use super::source::Source;
use crate::blobs::Buffer;
use crate::blobs::frame::{self, PAYLOAD, Run};
use crate::limits::FRAMES_PER_BUFFER;

pub(super) struct Verified {
    pub source: Source,
    offset: u64,
}

impl Verified {
    pub fn new(mut source: Source) -> Self {
        source.will_read(0..source.blob.stored_size());
        Self { source, offset: 0 }
    }

    /// The next stored bytes, unchanged.
    pub async fn next(&mut self) -> Result<Option<Buffer>> {
        let blob = self.source.blob;
        let (stride, left) = (PAYLOAD + frame::overhead(blob.cipher), blob.stored_size() - self.offset);
        let length = usize::try_from(left).unwrap_or(usize::MAX).min(FRAMES_PER_BUFFER * stride);
        if length == 0 {
            return Ok(None);
        }
        let run = Run { first: self.offset / stride as u64, ends_blob: length as u64 == left };
        let check = |frames: &mut Buffer| frame::verify(blob.salt, blob.cipher, run, frames);
        let (bytes, ()) = self.source.read(self.offset, vec![0; length].into(), check).await?;
        self.offset += length as u64;
        Ok(Some(bytes))
    }
}
