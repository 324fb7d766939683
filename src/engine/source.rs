//! Reading a blob's stored bytes from wherever it is, also if it moves meanwhile.

use std::ops::Range;
use std::sync::Arc;

use super::records::{Blob, Location};
use super::verified::Verified;
use super::{Engine, Error, Result, keys};
use crate::blobs::frame::Damaged;
use crate::blobs::storage::{Access, Placement};
use crate::blobs::{BlobName, BlobReader, Buffer};

pub(super) struct Source {
    pub blob: Blob,
    reader: Box<dyn BlobReader>,
}

impl Engine {
    pub(super) async fn open_blob(self: &Arc<Self>, blob: Blob, access: Access) -> Result<Source> {
        let reader = match self.placement(blob.name).await? {
            Some(placement) => self.storage.open(&placement, blob.stored_size(), access).await?,
            None => self.storage.data_folder().open(blob.name, blob.stored_size()).await?,
        };
        Ok(Source { blob, reader })
    }

    async fn placement(&self, name: BlobName) -> Result<Option<Placement>> {
        let row = self.meta.get(keys::location(name)).await?;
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
            buffer = self.reader.read_at(offset, buffer).await?;
            match check(&mut buffer) {
                Ok(found) => return Ok((buffer, found)),
                Err(_) if self.reader.distrust() => buffer = vec![0; length].into(),
                Err(damage) => return Err(Error::Internal(format!("blob {}: {damage}", self.blob.name))),
            }
        }
    }

    pub fn verified(self) -> Verified {
        Verified::new(self)
    }
}
