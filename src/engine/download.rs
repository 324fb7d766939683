//! Streams a range of an object. It touches only the frames of that range, and verifies each before it is sent.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};

use super::manifest::{self, Walk};
use super::pins::Pin;
use super::records::{Blob, Body, InlineBody};
use super::source::Source;
use super::unpacking::Unpacking;
use super::{Engine, Error, Object, Result, inline};
use crate::blobs::Buffer;
use crate::blobs::frame::{self, Cipher, Framing, PAYLOAD, Run, Salt};
use crate::blobs::storage::Access;
use crate::kms::DataKey;
use crate::limits::FRAMES_PER_BUFFER;

pub type ByteStream = BoxStream<'static, Result<Bytes>>;

impl Engine {
    /// The first bytes are read before this returns, so that damage at the start is an error and not a cut stream.
    pub async fn read(self: &Arc<Self>, object: &Object, range: Range<u64>) -> Result<ByteStream> {
        let row = object.stored.body.as_ref();
        match object.version().body {
            _ if range.is_empty() => Ok(stream::empty().boxed()),
            Body::Empty => Err(beyond_the_end()),
            Body::Inline(id) => {
                let body: InlineBody = row.ok_or_else(|| manifest::missing(id))?.record()?;
                let framing = framing(body.salt, body.cipher, object.key.as_ref())?;
                let bytes = body.open(&framing).map_err(|damage| inline::damaged(id, &damage))?;
                if narrow(range.end) > bytes.len() {
                    return Err(beyond_the_end());
                }
                Ok(stream::iter([Ok(Bytes::from(bytes).slice(narrow(range.start)..narrow(range.end)))]).boxed())
            }
            Body::Manifest(id) => {
                let walk = Walk::new(self.meta.clone(), id, row)?.skip_pages(|page| page.offset <= range.start);
                let mut download = Download {
                    engine: self.clone(),
                    _pin: object.pin.clone(),
                    key: object.key.clone(),
                    access: object.access,
                    walk,
                    open: None,
                    range,
                };
                let first = download.next().await?;
                let rest = stream::try_unfold(download, |mut download| async move {
                    Ok(download.next().await?.map(|bytes| (bytes, download)))
                });
                Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
            }
        }
    }
}

struct Download {
    engine: Arc<Engine>,
    _pin: Option<Pin>,
    key: Option<DataKey>,
    access: Access,
    walk: Walk,
    open: Option<OpenBlob>,
    /// What is still to be sent.
    range: Range<u64>,
}

struct OpenBlob {
    /// Of the blob in the object.
    offset: u64,
    blob: Blob,
    framing: Framing,
    source: Source,
    /// `None` unless the blob is compressed.
    unpacking: Option<Unpacking>,
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let mut open = match self.open.take() {
            Some(open) if self.range.start < open.offset + open.blob.size => open,
            _ => self.open_next().await?,
        };
        let wanted = self.range.start - open.offset..open.blob.size.min(self.range.end - open.offset);
        let bytes = match &mut open.unpacking {
            Some(unpacking) => self.unpack_frames(&mut open.source, unpacking, wanted).await?,
            None => self.read_frames(&mut open, wanted).await?,
        };
        self.range.start += bytes.len() as u64;
        self.open = Some(open);
        Ok(Some(bytes))
    }

    async fn open_next(&mut self) -> Result<OpenBlob> {
        loop {
            let (start, extent) = self.walk.next().await?.ok_or_else(beyond_the_end)?;
            if self.range.start < start.offset + extent.blob.size {
                let mut source = self.engine.open_blob(extent.blob, self.access).await?;
                let framing = framing(extent.blob.salt, extent.blob.cipher, self.key.as_ref())?;
                let wanted = self.range.start - start.offset..extent.blob.size.min(self.range.end - start.offset);
                let unpacking = match extent.blob.compressed() {
                    // Boxed, so that the future of every other download stays small.
                    Some(layout) => Some(Box::pin(Unpacking::start(&mut source, layout, &wanted)).await?),
                    None => {
                        source.will_read(stored_range(&extent.blob, &framing, &wanted));
                        None
                    }
                };
                return Ok(OpenBlob { offset: start.offset, blob: extent.blob, framing, source, unpacking });
            }
        }
    }

    /// For `length` bytes, or for as many whole frames of `stride` bytes as can be had.
    fn buffer(&self, length: usize, stride: usize) -> Buffer {
        // A slow client can hold a buffer for long, so nobody waits for one: without it, frames go one at a time.
        let pooled = if length > stride { self.engine.download_buffers.try_take() } else { None };
        let mut buffer = pooled.unwrap_or_else(|| Buffer::from(vec![0; length.min(stride)]));
        buffer.truncate(length.min(FRAMES_PER_BUFFER * stride));
        buffer
    }

    /// Like `read_frames`, for a compressed blob.
    async fn unpack_frames(&mut self, source: &mut Source, from: &mut Unpacking, wanted: Range<u64>) -> Result<Bytes> {
        let base = wanted.start - wanted.start % PAYLOAD as u64;
        let end = source.blob.size.min(frame::count(wanted.end) * PAYLOAD as u64);
        let mut buffer = self.buffer(narrow(end - base), PAYLOAD);
        let length = Box::pin(from.fill(source, &mut buffer)).await?;
        let sent = narrow(wanted.start - base)..length.min(narrow(wanted.end - base));
        if sent.is_empty() { Err(beyond_the_end()) } else { Ok(Bytes::from_owner(buffer).slice(sent)) }
    }

    /// As much of `wanted`, a range of the blob, as one buffer holds.
    async fn read_frames(&mut self, open: &mut OpenBlob, wanted: Range<u64>) -> Result<Bytes> {
        let (stride, first) = (open.framing.stride(), wanted.start / PAYLOAD as u64);
        let stored = stored_range(&open.blob, &open.framing, &wanted);
        let buffer = self.buffer(narrow(stored.end - stored.start), stride);
        let run = Run { first, ends_blob: stored.start + buffer.len() as u64 == open.blob.stored_size() };
        let (buffer, length) = open.source.read(stored.start, buffer, |frames| open.framing.open(run, frames)).await?;
        let base = first * PAYLOAD as u64;
        Ok(Bytes::from_owner(buffer).slice(narrow(wanted.start - base)..length.min(narrow(wanted.end - base))))
    }
}

/// The whole frames that hold `wanted`.
fn stored_range(blob: &Blob, framing: &Framing, wanted: &Range<u64>) -> Range<u64> {
    let stride = framing.stride() as u64;
    wanted.start / PAYLOAD as u64 * stride..blob.stored_size().min(frame::count(wanted.end) * stride)
}

fn framing(salt: Salt, cipher: Option<Cipher>, key: Option<&DataKey>) -> Result<Framing> {
    if cipher.is_some() != key.is_some() {
        return Err(Error::Internal("an object's record and its body disagree on whether it is encrypted".into()));
    }
    Ok(Framing::new(salt, key))
}

fn narrow(value: u64) -> usize {
    usize::try_from(value).unwrap_or(usize::MAX)
}

fn beyond_the_end() -> Error {
    Error::Internal("an object's body is shorter than its record says".into())
}
