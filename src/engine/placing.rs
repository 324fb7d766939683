//! Writing a blob to where a storage class keeps its blobs, and the rows that say where it went.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::records::Blob;
use super::reservations::Reservation;
use super::upkeep::ledger;
use super::upkeep::rows::Location;
use super::{Engine, Error, Result};
use crate::blobs::storage::{Access, Destination, Writer, Written};
use crate::blobs::{BlobName, Buffer};
use crate::meta::Batch;

/// Dropping it leaves nothing behind.
pub(super) struct NewBlob {
    reservation: Reservation,
    writer: Writer,
}

/// Where an upload's buffers go. Dropping it leaves nothing behind.
pub(super) enum Outlet {
    /// The file is made later, so that a blob of one buffer takes one call.
    DataFolder(Reservation),
    Pool(Box<NewBlob>),
}

/// Bytes that are durable, and not yet described. Dropping it leaves nothing behind.
pub(super) struct Durable {
    reservation: Reservation,
    written: Written,
}

/// A durable blob that nothing owns yet. Dropping it leaves nothing behind.
pub(super) struct Placed {
    pub blob: Blob,
    bytes: Durable,
}

impl NewBlob {
    pub async fn append(&mut self, bytes: Buffer) -> Result<()> {
        Ok(self.writer.append(bytes).await?)
    }

    pub async fn finish(self) -> Result<Durable> {
        Ok(Durable { written: self.writer.finish().await?, reservation: self.reservation })
    }
}

impl Durable {
    pub fn describe(self, blob: impl FnOnce(BlobName) -> Blob) -> Placed {
        Placed { blob: blob(self.reservation.name), bytes: self }
    }
}

impl Placed {
    /// Adds to `batch`, which must give the blob an owner, all that keeps the blob.
    pub fn attach(&self, batch: &mut Batch) {
        self.stand_in_for(self.blob, None, batch);
    }

    /// Adds to `batch` what makes this copy the place of `blob`, which was at `old` or in the data folder.
    pub fn stand_in_for(&self, blob: Blob, old: Option<&Location>, batch: &mut Batch) {
        self.bytes.reservation.redeem(batch);
        ledger::record(blob, &self.bytes.written, old, batch);
    }

    /// Follows the commit of the batch that it was attached to.
    pub fn committed(self) {
        self.bytes.reservation.committed();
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
        self.create_reserved(reservation, destination, size).await
    }

    async fn create_reserved(
        &self,
        reservation: Reservation,
        destination: &Destination,
        size: Option<u64>,
    ) -> Result<NewBlob> {
        let (storage, destination) = (self.storage.clone(), destination.clone());
        // In a task of its own, so that a disconnect cannot have the name collected before the blob exists.
        let created = tokio::spawn(async move {
            storage.create(&destination, reservation.name, size).await.map(|writer| NewBlob { reservation, writer })
        });
        Ok(created.await??)
    }

    /// Does what may wait or refuse before an upload takes its first buffer.
    pub(super) async fn open_outlet(&self, destination: &Destination, size: Option<u64>) -> Result<Outlet> {
        Ok(match destination.pool {
            Some(_) => Outlet::Pool(Box::new(self.create_blob(destination, size).await?)),
            None => Outlet::DataFolder(self.reservations.take(None).await?),
        })
    }

    /// Each buffer comes with whether it is the last.
    pub(super) async fn pour(&self, mut buffers: mpsc::Receiver<(Buffer, bool)>, outlet: Outlet) -> Result<Durable> {
        let given_up = || Error::Internal("the sealing of an upload was given up".into());
        let (mut buffer, mut is_last) = buffers.recv().await.ok_or_else(given_up)?;
        let mut blob = match outlet {
            Outlet::Pool(blob) => *blob,
            Outlet::DataFolder(reservation) if is_last => return self.put_whole(reservation, buffer).await,
            Outlet::DataFolder(reservation) => {
                self.create_reserved(reservation, &Destination { pool: None, is_reduced: false }, None).await?
            }
        };
        loop {
            blob.append(buffer).await?;
            if is_last {
                return blob.finish().await;
            }
            (buffer, is_last) = buffers.recv().await.ok_or_else(given_up)?;
        }
    }

    /// It has a task for the same reason as `create_reserved`.
    async fn put_whole(&self, reservation: Reservation, bytes: Buffer) -> Result<Durable> {
        let storage = self.storage.clone();
        let put = tokio::spawn(async move {
            storage.data_folder().put(reservation.name, bytes).await?;
            Ok(Durable { reservation, written: Written::default() })
        });
        put.await?
    }

    /// Copies a blob as it is stored, so without its key, and verifies it on the way. The copy has a new name.
    pub(super) async fn copy_blob(self: &Arc<Self>, blob: Blob, destination: &Destination) -> Result<Placed> {
        let mut frames = self.open_blob(blob, Access::Direct).await?.verified();
        let mut copy = self.create_blob(destination, Some(blob.stored_size())).await?;
        while let Some(bytes) = frames.next().await? {
            copy.append(bytes).await?;
        }
        Ok(copy.finish().await?.describe(|name| Blob { name, ..blob }))
    }
}
