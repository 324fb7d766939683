//! Turns an incoming body into framed bytes that are ready to commit: in memory if small, else as a durable blob.
//!
//! A large body passes three overlapped stages: receiving into a pooled buffer, hashing and sealing it, and
//! writing it. An upload that waits for its client gives its buffer back and keeps at most one frame.

use std::pin::pin;

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, Stream, TryStreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::placing::{NewBlob, Placed};
use super::records::{Blob, Body, BodyId, Extent, InlineBody};
use super::{Digests, Engine, Error, Hasher, Wanted, keys, manifest};
use crate::blobs::Buffer;
use crate::blobs::frame::{Framing, LONGEST, PAYLOAD, Run, Salt};
use crate::kms::DataKey;
use crate::limits::{BUFFER_PATIENCE, FRAMES_PER_BUFFER, POOLED_BUFFERS};
use crate::meta::Batch;

/// How a body is to be received.
#[derive(Default)]
pub struct Intake {
    /// What the client announced. It only serves to refuse early.
    pub size: Option<u64>,
    pub wanted: Wanted,
    pub keying: Option<Keying>,
}

/// How a body is encrypted.
pub struct Keying {
    pub key: DataKey,
    /// Whether the ETag is made from the MD5 and the key, so that it tells nothing to those without the key.
    pub hides_md5: bool,
}

/// Bytes that were received whole and are not yet part of any object. Dropping this leaves nothing behind.
pub struct Staged {
    pub digests: Digests,
    pub(super) etag: [u8; 16],
    place: Place,
}

enum Place {
    Nowhere,
    Inline(InlineBody),
    Blob(Box<Placed>),
}

impl Staged {
    /// Adds to `batch` what makes these bytes a body with this id.
    pub(super) fn attach(&self, id: BodyId, batch: &mut Batch) -> Body {
        match &self.place {
            Place::Nowhere => Body::Empty,
            Place::Inline(inline) => {
                batch.put(keys::body(id), inline);
                Body::Inline(id)
            }
            Place::Blob(placed) => {
                placed.attach(batch);
                manifest::write(id, vec![Extent { blob: placed.blob, part: None }], batch);
                Body::Manifest(id)
            }
        }
    }

    /// Adds to `batch` what makes the blob of a part its own.
    pub(super) fn attach_blob(&self, batch: &mut Batch) -> Result<Blob, Error> {
        let Place::Blob(placed) = &self.place else {
            return Err(Error::Internal("a part was staged as an object".into()));
        };
        placed.attach(batch);
        Ok(placed.blob)
    }

    pub(super) fn committed(self) {
        if let Place::Blob(placed) = self.place {
            placed.committed();
        }
    }
}

/// A body that is being received, and what has arrived of it but is not in a buffer yet.
struct Inflow<S> {
    source: S,
    /// The start of the next frame.
    carry: Vec<u8>,
    /// What follows the carry.
    chunk: Bytes,
    ended: bool,
    /// Room to leave after each payload.
    overhead: usize,
}

impl<S: Stream<Item = Result<Bytes, E>> + Unpin, E> Inflow<S> {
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
    async fn await_frame(&mut self) -> Result<(), E> {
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
    async fn fill(&mut self, buffer: &mut Buffer, deadline: Option<Instant>) -> Result<(), E> {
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

impl Engine {
    pub async fn stage_object<E: From<Error>>(
        &self,
        source: impl Stream<Item = Result<Bytes, E>>,
        intake: Intake,
    ) -> Result<Staged, E> {
        self.stage(source, intake, Some(self.meta.inline_limit())).await
    }

    /// Receives the bytes of a part, which are a blob however few they are.
    pub async fn stage_part<E: From<Error>>(
        &self,
        source: impl Stream<Item = Result<Bytes, E>>,
        intake: Intake,
    ) -> Result<Staged, E> {
        self.stage(source, intake, None).await
    }

    async fn stage<E: From<Error>>(
        &self,
        source: impl Stream<Item = Result<Bytes, E>>,
        Intake { size, wanted, keying }: Intake,
        inline_limit: Option<usize>,
    ) -> Result<Staged, E> {
        let framing = Framing::new(Salt(self.entropy.bytes()), keying.as_ref().map(|keying| &keying.key));
        let (destination, size) = (self.destination("STANDARD")?, size.map(|size| framing.stored_size(size)));
        if let Some(size) = size.filter(|&size| size > LONGEST as u64) {
            self.storage.check_room(&destination, size).map_err(Error::from)?;
        }
        let (carry, chunk, overhead) = (Vec::new(), Bytes::new(), framing.overhead());
        let mut inflow = Inflow { source: pin!(source), carry, chunk, ended: false, overhead };
        inflow.await_frame().await?;
        let mut hasher = Hasher::new(wanted);
        let (digests, place) = if !inflow.ended || inline_limit.is_none_or(|limit| inflow.carry.len() > limit) {
            // Boxed, so that the future of a small upload stays small.
            let blob = Box::pin(self.create_blob(&destination, size)).await?;
            Box::pin(self.write_blob(inflow, blob, framing, hasher)).await?
        } else if inflow.carry.is_empty() {
            (hasher.finish(), Place::Nowhere)
        } else {
            let mut frame = inflow.carry;
            frame.resize(frame.len() + overhead, 0);
            framing.seal(Run::WHOLE, &mut frame, |payload| hasher.update(payload));
            (hasher.finish(), Place::Inline(InlineBody { salt: framing.salt, frame, cipher: framing.cipher() }))
        };
        let mut etag = digests.md5;
        if let Some(Keying { key, hides_md5: true }) = keying {
            etag.copy_from_slice(&key.derive("etag", &digests.md5)[..16]);
        }
        Ok(Staged { digests, etag, place })
    }

    async fn write_blob<E: From<Error>>(
        &self,
        mut inflow: Inflow<impl Stream<Item = Result<Bytes, E>> + Unpin>,
        mut writer: NewBlob,
        mut framing: Framing,
        mut hasher: Hasher,
    ) -> Result<(Digests, Place), E> {
        let (salt, cipher) = (framing.salt, framing.cipher());

        let (to_seal, mut received) = mpsc::channel::<(Buffer, bool)>(1);
        let (to_write, mut sealed) = mpsc::channel::<Buffer>(1);

        // A send fails only if the next stage did, and then that stage's error is the one reported.
        let receive = async move {
            while let Ok(slot) = to_seal.reserve().await {
                inflow.await_frame().await?;
                let mut buffer = self.upload_buffers.take().await;
                let is_plenty = self.upload_buffers.available() > POOLED_BUFFERS / 4;
                inflow.fill(&mut buffer, is_plenty.then(|| Instant::now() + BUFFER_PATIENCE)).await?;
                slot.send((buffer, inflow.ended));
                if inflow.ended {
                    break;
                }
            }
            Ok::<_, E>(())
        };
        let seal = async move {
            let mut first = 0;
            while let Some((mut buffer, ends_blob)) = received.recv().await {
                let run = Run { first, ends_blob };
                first += buffer.len().div_ceil(framing.stride()) as u64;
                let work = tokio::task::spawn_blocking(move || {
                    framing.seal(run, &mut buffer, |payload| hasher.update(payload));
                    (buffer, framing, hasher)
                });
                (buffer, framing, hasher) = work.await.map_err(Error::from)?;
                let _ = to_write.send(buffer).await;
            }
            Ok(hasher.finish())
        };
        let write = async {
            while let Some(buffer) = sealed.recv().await {
                writer.append(buffer).await?;
            }
            Ok(())
        };
        let ((), digests, ()) = tokio::try_join!(receive, seal, write)?;

        let blob = Blob { name: writer.name(), salt, size: digests.size, cipher };
        Ok((digests, Place::Blob(Box::new(writer.finish(blob).await?))))
    }
}
