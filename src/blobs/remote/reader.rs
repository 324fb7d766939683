//! Streams a blob with one GET for each of its objects, and takes a broken stream up where it stopped.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use http::StatusCode;
use object_store::GetOptions;

use super::link::Link;
use super::transport::Failure;
use super::{OBJECT_BYTES, Stem};
use crate::blobs::{BlobError, BlobName, BlobReader, Buffer};
use crate::limits::{REMOTE_READ, REMOTE_RETRIES};
use crate::outbound::OutboundError;

pub struct Reader {
    link: Arc<Link>,
    name: BlobName,
    stem: Stem,
    size: u64,
    announced: Range<u64>,
    download: Option<Download>,
    last_read: u64,
    distrusted: Option<u64>,
}

/// The answer to one GET.
struct Download {
    /// What is yet to be handed out, in offsets of the blob.
    rest: Range<u64>,
    /// The start of the rest.
    arrived: Bytes,
    stream: BoxStream<'static, object_store::Result<Bytes>>,
}

impl Reader {
    pub fn new(link: Arc<Link>, name: BlobName, stem: Stem, size: u64) -> Self {
        Self { link, name, stem, size, announced: 0..0, download: None, last_read: 0, distrusted: None }
    }

    /// Asks for as much of `wanted` as lies in one object.
    async fn request(&mut self, wanted: Range<u64>) -> Result<Download, BlobError> {
        let number = wanted.start / OBJECT_BYTES as u64;
        let base = number * OBJECT_BYTES as u64;
        let rest = wanted.start..wanted.end.min(base + OBJECT_BYTES as u64);
        let (key, range) = (self.stem.object(number), rest.start - base..rest.end - base);
        let options = GetOptions { range: Some(range.clone().into()), ..<_>::default() };
        match self.link.call(REMOTE_READ, self.link.store.get_opts(&key, options)).await {
            Ok(answer) if answer.range == range => {
                Ok(Download { rest, arrived: Bytes::new(), stream: answer.into_stream() })
            }
            Ok(_) | Err(Failure::Refused { status: StatusCode::RANGE_NOT_SATISFIABLE, .. }) => Err(self.too_short()),
            Err(failure) if failure.is_missing_object() => Err(BlobError::Missing(self.name)),
            Err(failure) => Err(self.link.unavailable(&failure)),
        }
    }

    fn too_short(&self) -> BlobError {
        BlobError::Io { name: self.name, source: io::ErrorKind::UnexpectedEof.into() }
    }
}

impl Download {
    /// Up to `most` bytes, and at least one.
    async fn take(&mut self, link: &Arc<Link>, most: usize) -> Result<Bytes, Failure> {
        while self.arrived.is_empty() {
            let next = link.go_on(REMOTE_READ, self.stream.try_next()).await?;
            self.arrived = next.ok_or(OutboundError::Malformed)?;
        }
        let left = usize::try_from(self.rest.end - self.rest.start).unwrap_or(usize::MAX);
        let bytes = self.arrived.split_to(self.arrived.len().min(most).min(left));
        self.rest.start += bytes.len() as u64;
        Ok(bytes)
    }
}

#[async_trait]
impl BlobReader for Reader {
    fn will_read(&mut self, range: Range<u64>) {
        self.announced = range;
    }

    async fn read_at(&mut self, offset: u64, buffer: Buffer) -> Result<Buffer, BlobError> {
        // A pooled buffer goes back at once, so that a slow store cannot starve reads from other places.
        let length = buffer.len();
        drop(buffer);
        let end = offset.checked_add(length as u64).filter(|end| *end <= self.size).ok_or_else(|| self.too_short())?;
        let horizon = if self.announced.contains(&offset) { self.announced.end.clamp(end, self.size) } else { end };
        self.last_read = offset;

        let (mut bytes, mut breaks) = (Vec::with_capacity(length), 0);
        while bytes.len() < length {
            let position = offset + bytes.len() as u64;
            let mut download = match self.download.take().filter(|download| download.rest.start == position) {
                Some(download) => download,
                None => self.request(position..horizon).await?,
            };
            match download.take(&self.link, length - bytes.len()).await {
                Ok(piece) => {
                    bytes.extend_from_slice(&piece);
                    breaks = 0;
                    self.download = Some(download).filter(|download| !download.rest.is_empty());
                }
                Err(failure) if breaks == REMOTE_RETRIES => {
                    return Err(self.link.unavailable(&Failure::Unusable(format!("it keeps breaking off: {failure}"))));
                }
                Err(_) => breaks += 1,
            }
        }
        Ok(bytes.into())
    }

    /// The damage may have happened on the way, so each place gets a second try.
    fn distrust(&mut self) -> bool {
        self.download = None;
        self.distrusted.replace(self.last_read) != Some(self.last_read)
    }
}
