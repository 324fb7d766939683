//! A version's bytes between two sites. What is encrypted travels as it is stored, so without its key. All else
//! travels as the client sent it, and is stored by the receiver's own settings.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::records::Piece;
use crate::blobs::frame::{self, Cipher, PAYLOAD, Run, Salt};
use crate::blobs::storage::Access;
use crate::engine::ingest::Place;
use crate::engine::manifest;
use crate::engine::objects::Content;
use crate::engine::records::{Blob, Body, InlineBody};
use crate::engine::{ByteStream, Engine, Error, Intake, Keying, Object, Result, Stowage};
use crate::limits::FRAMES_PER_BUFFER;
use crate::meta::Batch;

/// The bytes of a replica, ready to commit. Dropping this leaves nothing behind.
pub struct Loaded {
    pub(super) content: Content,
    pub(super) place: Place,
}

impl Loaded {
    pub(super) fn new(body: Body, batch: Batch, place: Place) -> Self {
        Self { content: Content { body, size: 0, etag: None, checksum: None, upload: None, batch }, place }
    }

    /// Of a delete marker or an empty object.
    pub fn nothing() -> Self {
        Self::new(Body::Empty, Batch::default(), Place::Nowhere)
    }

    pub(super) fn committed(self) {
        self.place.committed();
    }
}

impl Piece {
    /// On the wire.
    pub fn length(&self) -> u64 {
        let overhead = self.seal.map_or(0, |(_, cipher)| frame::overhead(Some(cipher)));
        self.size.saturating_add(frame::count(self.size) * overhead as u64)
    }
}

impl Object {
    fn inline_body(&self) -> Result<Option<InlineBody>> {
        let Body::Inline(id) = self.version().body else { return Ok(None) };
        Ok(Some(self.stored.body.as_ref().ok_or_else(|| manifest::missing(id))?.record()?))
    }
}

impl Engine {
    pub async fn pieces(&self, object: &Object) -> Result<Vec<Piece>> {
        let summary = &object.version().summary;
        let md5 = object.version().own_etag().map(|etag| etag.md5).unwrap_or_default();
        if let Body::Inline(_) = object.version().body {
            let sealed = object.version().attributes.encryption.as_ref().map(|_| object.inline_body()).transpose()?;
            let seal = sealed.flatten().and_then(|body| Some((body.salt, body.cipher?)));
            return Ok(vec![Piece { size: summary.size, seal, part: None, md5 }]);
        }
        let pieces = self.object_parts(object, 0, usize::MAX).await?.into_iter().map(|(_, extent)| Piece {
            size: extent.blob.size,
            seal: extent.blob.cipher.map(|cipher| (extent.blob.salt, cipher)),
            md5: extent.part.as_ref().map_or(md5, |part| part.md5),
            part: extent.part,
        });
        Ok(pieces.collect())
    }

    /// The bytes of the piece with this place in `pieces`.
    pub async fn read_piece(self: &Arc<Self>, object: &Object, index: u32) -> Result<ByteStream> {
        let is_sealed = object.version().attributes.encryption.is_some();
        match self.object_parts(object, index, 1).await?.pop() {
            Some((_, extent)) if is_sealed => {
                let start = (self.open_blob(extent.blob, Access::Direct).await?.verified(), object.pin.clone());
                let frames = stream::try_unfold(start, async |(mut frames, pin)| {
                    Ok(frames.next().await?.map(|bytes| (Bytes::from_owner(bytes), (frames, pin))))
                });
                Ok(frames.boxed())
            }
            Some((range, _)) => self.read(object, range).await,
            None if is_sealed => Ok(stream::iter(object.inline_body()?.map(|body| Ok(body.frame.into()))).boxed()),
            None => self.read(object, 0..object.version().summary.size).await,
        }
    }

    /// Receives the only piece of a version. `keying` encrypts one that is not encrypted yet.
    pub async fn load_whole(
        &self,
        piece: &Piece,
        bytes: Bytes,
        stowage: Stowage,
        keying: Option<Keying>,
    ) -> Result<Loaded> {
        let place = self.stage_piece::<Error>(piece, stream::iter([Ok(bytes)]), stowage, keying).await?;
        let mut batch = Batch::default();
        Ok(Loaded::new(place.attach(self.new_body_id(), &mut batch), batch, place))
    }

    pub(super) async fn stage_piece<E: From<Error>>(
        &self,
        piece: &Piece,
        bytes: impl Stream<Item = Result<Bytes, E>>,
        stowage: Stowage,
        keying: Option<Keying>,
    ) -> Result<Place, E> {
        if let Some(seal) = piece.seal {
            return Box::pin(self.stage_sealed(piece, seal, bytes, stowage)).await;
        }
        let staged = self.stage(bytes, Intake { size: Some(piece.size), keying, stowage, ..Intake::default() }).await?;
        let is_whole = (staged.digests.size, staged.digests.md5) == (piece.size, piece.md5);
        if is_whole { Ok(staged.place) } else { Err(Error::BadDigest("ETag").into()) }
    }

    async fn stage_sealed<E: From<Error>>(
        &self,
        piece: &Piece,
        (salt, cipher): (Salt, Cipher),
        bytes: impl Stream<Item = Result<Bytes, E>>,
        stowage: Stowage,
    ) -> Result<Place, E> {
        let (cipher, destination, mut bytes) = (Some(cipher), self.destination(stowage.class.name())?, pin!(bytes));
        let (stride, damaged) = (PAYLOAD + frame::overhead(cipher), || Error::BadDigest("frame checksum"));
        let inline_limit = if destination.is_default_pool() { self.meta.inline_limit().min(PAYLOAD) } else { 0 };
        let is_inline = !stowage.is_part && piece.size <= inline_limit as u64;
        let mut blob = None;
        if !is_inline {
            self.storage.check_room(&destination, piece.length()).map_err(Error::from)?;
            blob = Some(self.create_blob(&destination, Some(piece.length())).await?);
        }
        let (mut waiting, mut done) = (Vec::new(), 0);
        while done < piece.length() {
            let left = piece.length() - done;
            let length = usize::try_from(left).unwrap_or(usize::MAX).min(FRAMES_PER_BUFFER * stride);
            while waiting.len() < length {
                waiting.extend_from_slice(&bytes.try_next().await?.ok_or_else(damaged)?);
            }
            let rest = waiting.split_off(length);
            let frames = std::mem::replace(&mut waiting, rest);
            let run = Run { first: done / stride as u64, ends_blob: length as u64 == left };
            frame::verify(salt, cipher, run, &frames).map_err(|_| damaged())?;
            match &mut blob {
                Some(blob) => blob.append(frames.into()).await?,
                None => return Ok(Place::Inline(InlineBody { salt, frame: frames, cipher, codec: None })),
            }
            done += length as u64;
        }
        let Some(blob) = blob.filter(|_| waiting.is_empty()) else { return Err(damaged().into()) };
        if bytes.try_next().await?.is_some() {
            return Err(damaged().into());
        }
        let describe = |name| Blob { name, salt, size: piece.size, cipher, compression: None };
        Ok(Place::Blob(Box::new(blob.finish().await?.describe(describe))))
    }
}
