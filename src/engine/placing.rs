//! Writing a blob to where a storage class keeps its blobs, and the rows that say where it went.

use std::sync::Arc;

use super::records::Blob;
use super::reservations::Reservation;
use super::upkeep::ledger;
use super::upkeep::rows::Location;
use super::{Engine, Error, Result};
use crate::blobs::storage::{Access, Destination, Writer, Written};
use crate::blobs::{BlobName, Buffer, BufferPool};
use crate::meta::Batch;

/// Dropping it leaves nothing behind.
pub(super) struct NewBlob {
    reservation: Reservation,
    writer: Writer,
    /// Where an upload to this blob gets its buffers.
    pub buffers: Arc<BufferPool>,
}

/// A durable blob that nothing owns yet. Dropping it leaves nothing behind.
pub(super) struct Placed {
    pub blob: Blob,
    reservation: Reservation,
    written: Written,
}

impl NewBlob {
    pub fn name(&self) -> BlobName {
        self.reservation.name
    }

    pub async fn append(&mut self, bytes: Buffer) -> Result<()> {
        Ok(self.writer.append(bytes).await?)
    }

    pub async fn finish(self, blob: Blob) -> Result<Placed> {
        Ok(Placed { blob, written: self.writer.finish().await?, reservation: self.reservation })
    }
}

impl Placed {
    /// Adds to `batch`, which must give the blob an owner, all that keeps the blob.
    pub fn attach(&self, batch: &mut Batch) {
        self.stand_in_for(self.blob, None, batch);
    }

    /// Adds to `batch` what makes this copy the place of `blob`, which was at `old` or in the data folder.
    pub fn stand_in_for(&self, blob: Blob, old: Option<&Location>, batch: &mut Batch) {
        self.reservation.redeem(batch);
        ledger::record(blob, &self.written, old, batch);
    }

    /// Follows the commit of the batch that it was attached to.
    pub fn committed(self) {
        self.reservation.committed();
    }
}

impl Engine {
    /// Refuses a class that the config does not map to a pool.
    pub fn destination(&self, class: &str) -> Result<Destination> {
        self.storage.destination(class).ok_or_else(|| Error::InvalidStorageClass(class.into()))
    }

    /// `size` is about what will be stored, if that is known.
    pub(super) async fn create_blob(&self, destination: &Destination, size: Option<u64>) -> Result<NewBlob> {
        let reservation = self.reservations.take(destination.pool.as_deref()).await?;
        let buffers = self.upload_buffers[destination.pool.as_deref().unwrap_or_default()].clone();
        let (storage, destination) = (self.storage.clone(), destination.clone());
        // In a task of its own, so that a disconnect cannot have the name collected before the blob exists.
        let created = tokio::spawn(async move {
            storage.create(&destination, reservation.name, size).await.map(|writer| NewBlob {
                reservation,
                writer,
                buffers,
            })
        });
        Ok(created.await??)
    }

    /// Copies a blob as it is stored, so without its key, and verifies it on the way. The copy has a new name.
    pub(super) async fn copy_blob(self: &Arc<Self>, blob: Blob, destination: &Destination) -> Result<Placed> {
        let mut frames = self.open_blob(blob, Access::Direct).await?.verified();
        let mut copy = self.create_blob(destination, Some(blob.stored_size())).await?;
        while let Some(bytes) = frames.next().await? {
            copy.append(bytes).await?;
        }
        let name = copy.name();
        copy.finish(Blob { name, ..blob }).await
    }
}
