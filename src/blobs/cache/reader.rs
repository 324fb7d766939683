//! Reads a blob from cached chunks, and fetches whole chunks where there are none.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::index::Chunk;
use super::{CHUNK_BYTES, Cache};
use crate::blobs::remote::OBJECT_BYTES;
use crate::blobs::{BlobError, BlobName, BlobReader, Blobs, Buffer};

const CHUNKS_PER_OBJECT: u64 = OBJECT_BYTES as u64 / CHUNK_BYTES;

pub struct Reader {
    cache: Arc<Cache>,
    blobs: Arc<dyn Blobs>,
    name: BlobName,
    size: u64,
    announced: Range<u64>,
    /// Opened at the first miss.
    origin: Option<Box<dyn BlobReader>>,
    /// The chunks that the origin has been told of and has not delivered yet.
    requested: Range<u64>,
    /// The chunk that was fetched last, and its number. It serves the next reads whether or not a drive took it.
    fetched: Option<(u64, Bytes)>,
    last_read: LastRead,
}

#[derive(Default)]
struct LastRead {
    chunks: Option<RangeInclusive<u64>>,
    was_second_try: bool,
    was_wrong: bool,
}

impl Reader {
    pub fn new(cache: Arc<Cache>, blobs: Arc<dyn Blobs>, name: BlobName, size: u64) -> Self {
        let last_read = LastRead::default();
        Self { cache, blobs, name, size, announced: 0..0, origin: None, requested: 0..0, fetched: None, last_read }
    }

    fn chunk(&self, number: u64) -> Chunk {
        Chunk { blob: self.name, number }
    }

    async fn cached(&mut self, number: u64, within: Range<usize>) -> Option<Bytes> {
        if let Some((_, bytes)) = self.fetched.as_ref().filter(|(fetched, _)| *fetched == number) {
            return Some(bytes.slice(within));
        }
        // Going on with an answer that is under way costs less than asking again after a hit.
        if self.requested.start == number && !self.requested.is_empty() {
            return None;
        }
        let chunk = self.chunk(number);
        self.cache.holder(chunk)?.read(chunk, within.start as u64, within.len()).await.map(Bytes::from)
    }

    /// `horizon` is how far reading is expected to go.
    async fn fetch(&mut self, number: u64, horizon: u64) -> Result<Bytes, BlobError> {
        let start = number * CHUNK_BYTES;
        let mut origin = match self.origin.take() {
            Some(origin) => origin,
            None => self.blobs.open(self.name, self.size).await?,
        };
        let mut requested = std::mem::take(&mut self.requested);
        if requested.start != number || requested.is_empty() {
            let limit = horizon.div_ceil(CHUNK_BYTES).min((number + 1).next_multiple_of(CHUNKS_PER_OBJECT));
            let end = (number + 1..limit).find(|&next| self.cache.holder(self.chunk(next)).is_some());
            requested = number..end.unwrap_or(limit);
            origin.will_read(start..self.size.min(requested.end * CHUNK_BYTES));
        }
        self.fetched = None;
        let buffer = vec![0; to_usize(CHUNK_BYTES.min(self.size - start))];
        let bytes = Bytes::from_owner(origin.read_at(start, buffer.into()).await?);
        (self.origin, self.requested) = (Some(origin), number + 1..requested.end);
        self.fetched = Some((number, bytes.clone()));
        self.cache.store(self.chunk(number), bytes.clone()).await;
        Ok(bytes)
    }
}

fn to_usize(within_chunk: u64) -> usize {
    usize::try_from(within_chunk).expect("a chunk is small")
}

#[async_trait]
impl BlobReader for Reader {
    fn will_read(&mut self, range: Range<u64>) {
        self.announced = range;
    }

    async fn read_at(&mut self, offset: u64, mut buffer: Buffer) -> Result<Buffer, BlobError> {
        let too_short = BlobError::Io { name: self.name, source: io::ErrorKind::UnexpectedEof.into() };
        let end = offset.checked_add(buffer.len() as u64).filter(|end| *end <= self.size).ok_or(too_short)?;
        let horizon = if self.announced.contains(&offset) { self.announced.end.clamp(end, self.size) } else { end };

        let LastRead { chunks, was_wrong, .. } = std::mem::take(&mut self.last_read);
        if let Some(suspects) = chunks.filter(|_| was_wrong) {
            self.cache.remove(vec![Chunk::range(self.name, suspects)]).await;
        }
        self.last_read.was_second_try = was_wrong;
        let (mut filled, mut is_own) = (0, false);
        while filled < buffer.len() {
            let position = offset + filled as u64;
            let (number, start) = (position / CHUNK_BYTES, to_usize(position % CHUNK_BYTES));
            let within = start..to_usize(CHUNK_BYTES.min(end - number * CHUNK_BYTES));
            let hit = if was_wrong { None } else { self.cached(number, within.clone()).await };

            let bytes = match hit {
                Some(bytes) => bytes,
                None => {
                    // A pooled buffer must not wait for the remote store.
                    if !std::mem::replace(&mut is_own, true) {
                        buffer = buffer.to_vec().into();
                    }
                    self.fetch(number, horizon).await?.slice(within)
                }
            };
            buffer[filled..filled + bytes.len()].copy_from_slice(&bytes);
            filled += bytes.len();
            self.last_read.chunks = Some(offset / CHUNK_BYTES..=number);
        }
        Ok(buffer)
    }

    /// The next read drops the chunks and fetches them, and what it gets is final.
    fn distrust(&mut self) -> bool {
        (self.last_read.was_wrong, self.fetched, self.requested) = (true, None, 0..0);
        !self.last_read.was_second_try
    }
}
