//! Turns an incoming body into framed bytes that are ready to commit: in memory if small, else as a durable blob.
//!
//! A large body passes three overlapped stages: receiving into a pooled buffer, hashing and sealing it, and
//! writing it. An upload that waits for its client gives its buffer back and keeps at most one frame.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::inflow::Inflow;
use super::placing::{Outlet, Placed};
use super::records::{Blob, Body, BodyId, Extent, InlineBody};
use super::{Digests, Engine, Error, Hasher, Stowage, Wanted, keys, manifest};
use crate::blobs::frame::compressed::{self, Packer};
use crate::blobs::frame::{Framing, LONGEST, Run, Salt};
use crate::blobs::{Buffer, BufferPool};
use crate::kms::DataKey;
use crate::limits::{BUFFER_PATIENCE, POOLED_BUFFERS};
use crate::meta::Batch;

/// How a body is to be received.
#[derive(Default)]
pub struct Intake {
    /// What the client announced. It only serves to refuse early.
    pub size: Option<u64>,
    pub wanted: Wanted,
    pub keying: Option<Keying>,
    pub stowage: Stowage,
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
    pub(super) place: Place,
}

pub(super) enum Place {
    Nowhere,
    Inline(InlineBody),
    Blob(Box<Placed>),
}

impl Place {
    /// Adds to `batch` what makes these bytes a body with this id.
    pub(super) fn attach(&self, id: BodyId, batch: &mut Batch) -> Body {
        match self {
            Self::Nowhere => Body::Empty,
            Self::Inline(inline) => {
                batch.put(keys::body(id), inline);
                Body::Inline(id)
            }
            Self::Blob(placed) => {
                placed.attach(batch);
                manifest::write(id, vec![Extent { blob: placed.blob, part: None }], batch);
                Body::Manifest(id)
            }
        }
    }

    /// Adds to `batch` what makes the blob of a part its own.
    pub(super) fn attach_blob(&self, batch: &mut Batch) -> Result<Blob, Error> {
        let Self::Blob(placed) = self else {
            return Err(Error::Internal("a part was staged as an object".into()));
        };
        placed.attach(batch);
        Ok(placed.blob)
    }

    pub(super) fn committed(self) {
        if let Self::Blob(placed) = self {
            placed.committed();
        }
    }
}

/// Turns the payloads of one blob into its frames.
enum Sealer {
    Raw { framing: Framing, next: u64 },
    Compressed(Packer),
}

impl Sealer {
    fn seal(&mut self, buffer: &mut Buffer, ends_blob: bool, hasher: &mut Hasher) -> Result<(), Error> {
        let inspect = |payload: &[u8]| hasher.update_checksums(payload);
        match self {
            Self::Raw { framing, next } => {
                framing.seal(Run { first: *next, ends_blob }, buffer, inspect);
                *next += buffer.len().div_ceil(framing.stride()) as u64;
            }
            Self::Compressed(packer) => {
                let length = packer.pack(ends_blob, buffer, inspect).map_err(Error::cannot_compress)?;
                buffer.truncate(length);
            }
        }
        Ok(())
    }
}

impl Engine {
    pub async fn stage<E: From<Error>>(
        &self,
        source: impl Stream<Item = Result<Bytes, E>>,
        Intake { size, wanted, keying, stowage }: Intake,
    ) -> Result<Staged, E> {
        let framing = Framing::new(Salt(self.entropy.bytes()), keying.as_ref().map(|keying| &keying.key));
        let (destination, size) = (self.destination(stowage.class.name())?, size.map(|size| framing.stored_size(size)));
        if let Some(size) = size.filter(|&size| size > LONGEST as u64) {
            self.storage.check_room(&destination, size).map_err(Error::from)?;
        }
        let compresses = stowage.compresses && keying.is_none();
        let source = pin!(source);
        let mut inflow = Inflow::new(source, framing.overhead());
        inflow.await_frame().await?;
        let is_empty = inflow.ended && inflow.carry.is_empty();
        let inline_limit = if destination.is_default_pool() { self.meta.inline_limit() } else { 0 };
        let mut hasher = Hasher::new(wanted);
        let (digests, place) = if stowage.is_part || !inflow.ended || inflow.carry.len() > inline_limit {
            // An empty part is one raw frame.
            let compresses = compresses && !is_empty;

            // Boxed, so that the future of a small upload stays small.
            let outlet = Box::pin(self.open_outlet(&destination, size)).await?;
            let buffers = &self.upload_buffers[destination.pool.as_deref().unwrap_or_default()];
            Box::pin(self.write_blob(inflow, buffers, outlet, framing, compresses, hasher)).await?
        } else if is_empty {
            (hasher.finish(), Place::Nowhere)
        } else {
            hasher.update(&inflow.carry);
            (hasher.finish(), Place::Inline(InlineBody::seal(inflow.carry, &framing, compresses)))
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
        buffers: &Arc<BufferPool>,
        outlet: Outlet,
        framing: Framing,
        compresses: bool,
        mut hasher: Hasher,
    ) -> Result<(Digests, Place), E> {
        let (salt, cipher) = (framing.salt, framing.cipher());
        let mut sealer = if compresses {
            inflow.overhead = compressed::OVERHEAD;
            Sealer::Compressed(Packer::new(salt))
        } else {
            Sealer::Raw { framing, next: 0 }
        };

        let overhead = inflow.overhead;
        let (to_seal, mut received) = mpsc::channel::<(Buffer, bool)>(1);
        let (to_write, sealed) = mpsc::channel::<(Buffer, bool)>(1);

        // A send fails only if the next stage did, and then that stage's error is the one reported.
        let receive = async move {
            while let Ok(slot) = to_seal.reserve().await {
                inflow.await_frame().await?;
                let mut buffer = buffers.take().await;
                let is_plenty = buffers.available() > POOLED_BUFFERS / 4;
                inflow.fill(&mut buffer, is_plenty.then(|| Instant::now() + BUFFER_PATIENCE)).await?;
                slot.send((buffer, inflow.ended));
                if inflow.ended {
                    break;
                }
            }
            Ok::<_, E>(())
        };
        let seal = async move {
            while let Some((mut buffer, ends_blob)) = received.recv().await {
                (hasher.md5, buffer) = self.lanes.hash(hasher.md5, buffer, overhead).await?;
                // What is left is often too quick to be worth the hand-off to another thread.
                let is_quick = !compresses && hasher.has_only_crcs();
                let work = move || sealer.seal(&mut buffer, ends_blob, &mut hasher).map(|()| (buffer, sealer, hasher));
                (buffer, sealer, hasher) =
                    if is_quick { work() } else { tokio::task::spawn_blocking(work).await.map_err(Error::from)? }?;
                let _ = to_write.send((buffer, ends_blob && !compresses)).await;
            }
            let Sealer::Compressed(packer) = sealer else { return Ok((hasher.finish(), None)) };
            let (compression, table) = packer.finish();
            let _ = to_write.send((table.into(), true)).await;
            Ok((hasher.finish(), Some(compression)))
        };
        let write = async { Ok(self.pour(sealed, outlet).await?) };
        let ((), (digests, compression), durable) = tokio::try_join!(receive, seal, write)?;

        let placed = durable.describe(|name| Blob { name, salt, size: digests.size, cipher, compression });
        Ok((digests, Place::Blob(Box::new(placed))))
    }
}
