//! Reading a blob's stored bytes from wherever it is, also if it moves meanwhile. Damage that is met gets repaired.

use std::ops::Range;
use std::sync::Arc;

use super::records::Blob;
use super::upkeep::rows::{self, Location};
use super::verified::Verified;
use super::{Engine, Error, Result};
use crate::blobs::frame::Damaged;
use crate::blobs::storage::{Access, Piece, Placement};
use crate::blobs::{BlobName, BlobReader, Buffer};

pub(super) struct Source {
    pub blob: Blob,
    engine: Arc<Engine>,
    access: Access,
    placement: Option<Placement>,
    reader: Box<dyn BlobReader>,
    /// The bad pieces that somebody is already seeing to.
    pub reported: Vec<Piece>,
}

impl Engine {
    pub(super) async fn open_blob(self: &Arc<Self>, blob: Blob, access: Access) -> Result<Source> {
        let (size, data) = (blob.stored_size(), self.storage.data_folder());
        // With no pools the index need not be asked, unless the blob is in one that has left the config.
        let guessed = if self.storage.pools().is_empty() { data.open(blob.name, size).await.ok() } else { None };
        let mut placement = if guessed.is_some() { None } else { self.placement(blob.name).await? };
        let reader = match (guessed, &placement) {
            (Some(reader), _) => reader,
            (None, Some(placement)) => self.storage.open(placement, size, access).await?,
            (None, None) => match data.open(blob.name, size).await {
                Ok(reader) => reader,
                Err(error) => {
                    // A drain may have just moved it.
                    let moved = placement.insert(self.placement(blob.name).await?.ok_or(error)?);
                    self.storage.open(moved, size, access).await?
                }
            },
        };
        Ok(Source { blob, engine: self.clone(), access, placement, reader, reported: Vec::new() })
    }

    pub(super) async fn placement(&self, name: BlobName) -> Result<Option<Placement>> {
        let row = self.meta.get(rows::location(name)).await?;
        Ok(row.map(|row| row.record::<Location>()).transpose()?.map(|location| location.placement))
    }
}

impl Source {
    /// Says that the next reads will go through this range of the stored bytes in order.
    pub fn will_read(&mut self, range: Range<u64>) {
        self.reader.will_read(range);
    }

    /// Fills the buffer with stored bytes that `check` accepts. After a refusal they come anew, from parity or past
    /// the cache, so `check` may change them.
    pub async fn read<T>(
        &mut self,
        offset: u64,
        mut buffer: Buffer,
        mut check: impl FnMut(&mut Buffer) -> Result<T, Damaged> + Send,
    ) -> Result<(Buffer, T)> {
        let length = buffer.len();
        loop {
            let read = self.reader.read_at(offset, buffer).await;
            // A piece that a repair has replaced and deleted is not damaged.
            let has_moved = (read.is_err() || self.has_news()) && self.follow().await?;
            match read.map(|mut buffer| check(&mut buffer).map(|found| (buffer, found))) {
                Ok(Ok(checked)) => return Ok(checked),
                _ if has_moved => {}
                Ok(Err(_)) if self.reader.distrust() => {}
                Ok(Err(damage)) => return Err(Error::Internal(format!("blob {}: {damage}", self.blob.name))),
                Err(error) => return Err(error.into()),
            }
            buffer = vec![0; length].into();
        }
    }

    /// Goes on at the blob's new place if it has one, and otherwise reports the damage that was met.
    async fn follow(&mut self) -> Result<bool> {
        let Some(known) = &self.placement else { return Ok(false) };
        match self.engine.placement(self.blob.name).await? {
            Some(now) if now != *known => {
                self.reader = self.engine.storage.open(&now, self.blob.stored_size(), self.access).await?;
                self.placement = Some(now);
                return Ok(true);
            }
            // The scrub repairs what it finds by itself.
            Some(_) if self.access != Access::Thorough && self.has_news() => {
                self.engine.signals.suspect(&known.pool, self.blob.name, self.damaged());
            }
            _ => {}
        }
        self.reported.extend(self.damaged());
        Ok(false)
    }

    fn has_news(&self) -> bool {
        self.damaged().iter().any(|piece| !self.reported.contains(piece))
    }

    pub fn damaged(&self) -> Vec<Piece> {
        self.reader.damaged()
    }

    pub fn verified(self) -> Verified {
        Verified::new(self)
    }
}
