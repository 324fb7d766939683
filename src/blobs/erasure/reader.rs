//! Reads a blob from its shards.
//!
//! At first it takes just the wanted bytes from the data shards, and leaves it to the frames to catch damage. After
//! any trouble it reads whole stripes from all shards, checks each block, and decodes what is lacking.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use reed_solomon_simd::ReedSolomonDecoder;

use super::{CHECKSUM, checksum};
use crate::blobs::drive::read_cached;
use crate::blobs::pool::{DriveSet, Online};
use crate::blobs::storage::{Code, Piece};
use crate::blobs::{BlobError, BlobReader, Buffer};

pub struct ShardReader {
    set: Arc<DriveSet>,
    code: Code,
    size: u64,
    shards: Vec<Shard>,
    is_careful: bool,
}

struct Shard {
    piece: Piece,
    file: Option<(Arc<Online>, Arc<File>)>,
    is_damaged: bool,
}

/// Bytes of one data block that belong in the caller's buffer.
struct Span {
    stripe: u64,
    shard: usize,
    in_block: usize,
    in_buffer: Range<usize>,
}

impl Shard {
    /// `None` if its drive is out or it cannot be opened.
    async fn open(&mut self, set: &DriveSet) -> Option<(Arc<Online>, Arc<File>)> {
        if self.file.as_ref().is_none_or(|(drive, _)| !drive.is_in()) {
            let drive = set.online(self.piece.drive)?;
            let (folder, name) = (drive.files.clone(), self.piece.name);
            let file = drive.read(move || folder.open(name)).await;
            self.is_damaged |= file.is_err() && drive.is_in();
            self.file = file.ok().map(|file| (drive, Arc::new(file)));
        }
        self.file.clone()
    }

    /// As much of the range as the file has.
    async fn read(&mut self, set: &DriveSet, start: u64, length: usize) -> Option<Vec<u8>> {
        let (drive, file) = self.open(set).await?;
        let read = drive.read(move || {
            let (mut bytes, mut filled) = (vec![0; length], 0);
            while let count @ 1.. = file.read_at(&mut bytes[filled..], start + filled as u64)? {
                filled += count;
            }
            bytes.truncate(filled);
            Ok(bytes)
        });
        let bytes = read.await.ok();
        self.is_damaged |= drive.is_in() && bytes.as_ref().is_none_or(|bytes| bytes.len() < length);
        bytes
    }
}

impl ShardReader {
    pub fn new(set: Arc<DriveSet>, code: Code, pieces: &[Piece], size: u64, is_careful: bool) -> Self {
        let shards = pieces.iter().map(|&piece| Shard { piece, file: None, is_damaged: false }).collect();
        Self { set, code, size, shards, is_careful }
    }

    fn spans(&self, offset: u64, length: usize) -> Vec<Span> {
        let (mut spans, mut done) = (Vec::new(), 0);
        while done < length {
            let (stripe, within) = self.code.locate(offset + done as u64);
            let block = self.code.block_at(stripe, self.size);
            let end = length.min(done + block - within % block);
            spans.push(Span { stripe, shard: within / block, in_block: within % block, in_buffer: done..end });
            done = end;
        }
        spans
    }

    /// Returns `None` on any trouble.
    async fn read_directly(&mut self, spans: &[Span], buffer: &mut [u8]) -> Option<()> {
        let (set, code) = (&self.set, self.code);
        let start = |span: &Span| code.block_start(span.stripe) + span.in_block as u64;
        let wanted = self.shards.iter_mut().enumerate();
        let closed =
            wanted.filter(|(index, shard)| shard.file.is_none() && spans.iter().any(|span| span.shard == *index));
        join_all(closed.map(|(_, shard)| shard.open(set))).await;

        let mut uncached: Vec<&Span> = Vec::new();
        for span in spans {
            let (_, file) = self.shards[span.shard].file.as_ref().filter(|(drive, _)| drive.is_in())?;
            if read_cached(file, &mut buffer[span.in_buffer.clone()], start(span)) < span.in_buffer.len() {
                uncached.push(span);
            }
        }
        if uncached.is_empty() {
            return Some(());
        }
        let fetched = join_all(self.shards.iter_mut().enumerate().map(async |(index, shard)| {
            let mut own = uncached.iter().filter(|span| span.shard == index);
            let (first, last) = (own.clone().next()?, own.next_back()?);
            let length = usize::try_from(start(last) - start(first)).ok()? + last.in_buffer.len();
            Some((start(first), shard.read(set, start(first), length).await?))
        }))
        .await;
        for span in uncached {
            let (from, bytes) = fetched[span.shard].as_ref()?;
            let bytes = bytes.get(usize::try_from(start(span) - from).ok()?..)?;
            buffer[span.in_buffer.clone()].copy_from_slice(bytes.get(..span.in_buffer.len())?);
        }
        Some(())
    }

    async fn read_carefully(&mut self, spans: &[Span], buffer: &mut [u8]) -> Result<(), BlobError> {
        let stripes: Vec<&[Span]> = spans.chunk_by(|a, b| a.stripe == b.stripe).collect();
        let (set, code, stride) = (&self.set, self.code, self.code.block as usize + CHECKSUM);
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return Ok(()) };
        let length = (stripes.len() - 1) * stride + code.block_at(last.stripe, self.size) + CHECKSUM;
        let fetched =
            join_all(self.shards.iter_mut().map(|shard| shard.read(set, code.block_start(first.stripe), length))).await;

        for (nth, spans) in stripes.into_iter().enumerate() {
            let (stripe, size) = (spans[0].stripe, code.block_at(spans[0].stripe, self.size));
            let mut blocks: Vec<Option<&[u8]>> = Vec::new();
            for (index, (shard, bytes)) in self.shards.iter_mut().zip(&fetched).enumerate() {
                let stored = bytes.as_ref().and_then(|bytes| bytes.get(nth * stride..)?.get(..size + CHECKSUM));
                let whole = stored.map(|stored| stored.split_at(size));
                let whole = whole.filter(|(block, sum)| **sum == checksum(shard.piece.name, stripe, index, block));
                shard.is_damaged |= stored.is_some() && whole.is_none();
                blocks.push(whole.map(|(block, _)| block));
            }
            self.copy_out(&blocks, size, spans, buffer)?;
        }
        Ok(())
    }

    fn copy_out(
        &self,
        blocks: &[Option<&[u8]>],
        size: usize,
        spans: &[Span],
        buffer: &mut [u8],
    ) -> Result<(), BlobError> {
        let (data, whole) = (self.code.data_shards(), blocks.iter().flatten().count());
        let mut decoder = None;
        if spans.iter().any(|span| blocks[span.shard].is_none()) {
            if whole < data {
                return Err(self.beyond_repair(whole));
            }
            decoder =
                Some(ReedSolomonDecoder::new(data, blocks.len() - data, size).map_err(|error| self.failure(error))?);
        }
        let decoded = decoder.as_mut().map(|decoder| {
            for (index, block) in
                blocks.iter().enumerate().filter_map(|(index, block)| Some((index, (*block)?))).take(data)
            {
                match index.checked_sub(data) {
                    None => decoder.add_original_shard(index, block)?,
                    Some(index) => decoder.add_recovery_shard(index, block)?,
                }
            }
            decoder.decode()
        });
        let decoded = decoded.transpose().map_err(|error| self.failure(error))?;
        for span in spans {
            let block = blocks[span.shard].or_else(|| decoded.as_ref()?.restored_original(span.shard));
            let block = block.ok_or_else(|| self.failure("a block was not decoded"))?;
            buffer[span.in_buffer.clone()].copy_from_slice(&block[span.in_block..][..span.in_buffer.len()]);
        }
        Ok(())
    }

    fn beyond_repair(&self, whole: usize) -> BlobError {
        let (needed, all) = (self.code.data_shards(), self.shards.len());
        let state = self.set.state();
        let may_return = |shard: &&Shard| state.online(shard.piece.drive).is_none();
        if whole + self.shards.iter().filter(may_return).count() >= needed {
            return self.set.too_few_drives();
        }
        self.failure(format!("only {whole} of its {all} shards are whole, and {needed} are needed"))
    }

    fn failure(&self, cause: impl ToString) -> BlobError {
        BlobError::Io { name: self.shards[0].piece.name, source: io::Error::other(cause.to_string()) }
    }
}

#[async_trait]
impl BlobReader for ShardReader {
    async fn read_at(&mut self, offset: u64, mut buffer: Buffer) -> Result<Buffer, BlobError> {
        if offset.saturating_add(buffer.len() as u64) > self.size {
            return Err(self.failure("a read goes past its end"));
        }
        let spans = self.spans(offset, buffer.len());
        if self.is_careful || self.read_directly(&spans, &mut buffer).await.is_none() {
            self.is_careful = true;
            self.read_carefully(&spans, &mut buffer).await?;
        }
        Ok(buffer)
    }

    fn distrust(&mut self) -> bool {
        !std::mem::replace(&mut self.is_careful, true)
    }

    fn damaged(&self) -> Vec<Piece> {
        self.shards.iter().filter(|shard| shard.is_damaged).map(|shard| shard.piece).collect()
    }
}
