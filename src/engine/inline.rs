//! A body that is kept in the index: one frame of the raw format, whose payload may be compressed.

use super::Error;
use super::records::{BodyId, InlineBody};
use crate::blobs::frame::compressed::{self, Codec};
use crate::blobs::frame::{self, Damaged, Framing, Run};

impl InlineBody {
    pub(super) fn seal(payload: Vec<u8>, framing: &Framing, compresses: bool) -> Self {
        let content = compresses.then(|| compressed::compress(&payload)).flatten();
        let codec = content.is_some().then_some(Codec::Zstd);
        let mut frame = content.unwrap_or(payload);
        frame.resize(frame.len() + framing.overhead(), 0);
        framing.seal(Run::WHOLE, &mut frame, |_| {});
        Self { salt: framing.salt, frame, cipher: framing.cipher(), codec }
    }

    /// The original bytes.
    pub(super) fn open(mut self, framing: &Framing) -> Result<Vec<u8>, Damaged> {
        let length = framing.open(Run::WHOLE, &mut self.frame)?;
        self.frame.truncate(length);
        match self.codec {
            None => Ok(self.frame),
            Some(Codec::Zstd) => compressed::decompress(&self.frame).ok_or(Damaged(0)),
        }
    }

    /// Checks the frame. That needs no key.
    pub fn verify(&self) -> Result<(), Damaged> {
        frame::verify(self.salt, self.cipher, Run::WHOLE, &self.frame)
    }
}

pub(super) fn damaged(id: BodyId, damage: &Damaged) -> Error {
    Error::Internal(format!("body {}: {damage}", id.0))
}
