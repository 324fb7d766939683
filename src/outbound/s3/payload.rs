//! A request body that is sent without copying and can be sent again.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use sha2::{Digest, Sha256};

/// A run of bytes read from a shared buffer, which starts over when it ends.
#[derive(Clone, Default)]
pub struct Payload {
    buffer: Bytes,
    position: usize,
    remaining: u64,
}

impl Payload {
    /// `length` bytes from `start`, going round `buffer` as often as that takes.
    ///
    /// # Panics
    /// If `start` lies outside `buffer`.
    pub fn cycle(buffer: Bytes, start: usize, length: u64) -> Self {
        assert!(start < buffer.len(), "a payload starts inside its buffer");
        Self { buffer, position: start, remaining: length }
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// Takes the next bytes: at most `limit`, and fewer where the buffer starts over.
    pub fn next_slice(&mut self, limit: usize) -> Option<Bytes> {
        if self.remaining == 0 {
            return None;
        }
        let wanted = usize::try_from(self.remaining).unwrap_or(usize::MAX).min(limit);
        let length = wanted.min(self.buffer.len() - self.position);
        let slice = self.buffer.slice(self.position..self.position + length);
        self.position = (self.position + length) % self.buffer.len();
        self.remaining -= length as u64;
        Some(slice)
    }

    pub fn sha256(&self) -> [u8; 32] {
        let (mut rest, mut hasher) = (self.clone(), Sha256::new());
        while let Some(slice) = rest.next_slice(usize::MAX) {
            hasher.update(slice);
        }
        hasher.finalize().into()
    }
}

impl From<String> for Payload {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<Bytes> for Payload {
    fn from(buffer: Bytes) -> Self {
        Self { remaining: buffer.len() as u64, buffer, position: 0 }
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.next_slice(usize::MAX).map(|slice| Ok(Frame::data(slice))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn payload_goes_round_its_buffer_and_hashes_what_it_sends() {
        let payload = Payload::cycle(Bytes::from_static(b"abc"), 2, 8);
        assert_eq!(payload.sha256(), <[u8; 32]>::from(Sha256::digest(b"cabcabca")));
        assert_eq!(payload.collect().await.unwrap().to_bytes(), "cabcabca");
    }
}
