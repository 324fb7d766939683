//! Cuts an incoming body into the payloads of frames, however its chunks arrive.

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, Stream, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use crate::blobs::Buffer;
use crate::blobs::frame::{LONGEST, PAYLOAD};
use crate::limits::FRAMES_PER_BUFFER;

/// A body that is being received, and what has arrived of it but is not in a buffer yet.
pub(super) struct Inflow<S> {
    source: S,
    /// The start of the next frame.
    pub carry: Vec<u8>,
    /// What follows the carry.
    chunk: Bytes,
    pub ended: bool,
    /// Room to leave after each payload.
    pub overhead: usize,
}

impl<S: Stream<Item = Result<Bytes, E>> + Unpin, E> Inflow<S> {
    pub fn new(source: S, overhead: usize) -> Self {
        Self { source, carry: Vec::new(), chunk: Bytes::new(), ended: false, overhead }
    }

    /// Waits for more bytes or the end, unless some are at hand. It is safe to cancel.
    async fn refill(&mut self) -> Result<(), E> {
        while self.chunk.is_empty() && !self.ended {
            // Lets go of the connection's buffer, so that the next read can reuse it.
            self.chunk = Bytes::new();
            match self.source.try_next().await? {
                Some(chunk) => self.chunk = chunk,
                None => self.ended = true,
            }
        }
        Ok(())
    }

    /// Waits until the body has ended or more than one frame is at hand. Until then, any frame may be the last.
    pub async fn await_frame(&mut self) -> Result<(), E> {
        loop {
            self.refill().await?;
            if self.ended || self.carry.len() + self.chunk.len() > PAYLOAD {
                return Ok(());
            }
            let needed = self.carry.len() + self.chunk.len() + self.overhead;
            if needed > self.carry.capacity() {
                self.carry.reserve_exact(needed.max(2 * self.carry.len()).min(LONGEST) - self.carry.len());
            }
            self.carry.extend_from_slice(&std::mem::take(&mut self.chunk));
        }
    }

    /// After `await_frame`, lays payloads into the buffer until it is full, the body ends, or the client is slow.
    /// The buffer is cut to whole frames, with room for their tags and checksums.
    pub async fn fill(&mut self, buffer: &mut Buffer, deadline: Option<Instant>) -> Result<(), E> {
        let carry = std::mem::take(&mut self.carry);
        buffer[..carry.len()].copy_from_slice(&carry);
        let (mut start, mut filled) = (0, carry.len());
        loop {
            let refilled = match (self.refill().now_or_never(), deadline) {
                (None, Some(deadline)) => timeout_at(deadline, self.refill()).await.ok(),
                (refilled, _) => refilled,
            };
            if refilled.transpose()?.is_none() {
                self.carry = buffer[start..start + filled].to_vec();
                break;
            } else if self.ended {
                start += filled + self.overhead;
                break;
            } else if filled == PAYLOAD {
                (start, filled) = (start + PAYLOAD + self.overhead, 0);
                if start == FRAMES_PER_BUFFER * (PAYLOAD + self.overhead) {
                    break;
                }
            }
            let count = self.chunk.len().min(PAYLOAD - filled);
            self.chunk.copy_to_slice(&mut buffer[start + filled..start + filled + count]);
            filled += count;
        }
        buffer.truncate(start);
        Ok(())
    }
}
