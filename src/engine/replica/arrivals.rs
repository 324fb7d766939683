//! A large version arrives piece by piece, in an upload that no listing shows. It outlasts restarts of both sites, and
//! expires like any other upload.

use bytes::Bytes;
use futures_util::Stream;

use super::cargo::Loaded;
use super::records::{LinkId, Piece};
use crate::engine::ingest::Place;
use crate::engine::keys::{self, Table};
use crate::engine::records::{Body, Extent, Part, PartDigest, UploadRecord, Version};
use crate::engine::{
    Algorithm, Bucket, Checksum, Engine, Error, Keying, ObjectKey, PartNumber, Result, Stamp, Upload, manifest, uploads,
};
use crate::meta::{Batch, Key, Read, Scan};

/// Two sites may have encrypted one version under different keys, so each sender has its own.
fn prefix(bucket: &Bucket, key: &ObjectKey, stamp: Stamp, sender: LinkId) -> Key {
    [keys::stamped(Table::Arrivals, bucket.id, key.as_str(), stamp), sender.0.to_be_bytes().into()].concat()
}

fn number(index: usize) -> Result<PartNumber> {
    PartNumber::new(index.saturating_add(1))
}

impl Engine {
    pub async fn arrival(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        stamp: Stamp,
        sender: LinkId,
    ) -> Result<Option<Upload>> {
        let row = self.meta.scan(Scan::prefix(prefix(bucket, key, stamp, sender), 1)).await?.pop();
        row.map(|row| Ok(Upload { record: row.record()?, row })).transpose()
    }

    pub async fn expect_arrival(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        version: &Version,
        sender: LinkId,
    ) -> Result<()> {
        let (id, prefix) = (self.new_upload_id(), prefix(bucket, key, version.summary.stamp, sender));
        let record = UploadRecord {
            provenance: None,
            id,
            owner: version.summary.owner,
            initiated: self.now(),
            attributes: version.attributes.clone(),
            checksum: None,
            initiator: None,
            conditions: None,
            class: version.summary.class,
        };
        let (row, mut batch) = ([&prefix[..], &id.0].concat(), Batch::default());
        batch.check_prefix_empty(prefix);
        uploads::begin(row, &record, &mut batch);
        self.commit(batch).await.map(drop)
    }

    /// Adds to `batch` the end of all that has arrived of a version.
    pub(super) async fn end_arrivals(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        stamp: Stamp,
        batch: &mut Batch,
    ) -> Result<()> {
        let rows =
            self.meta.scan(Scan::prefix(keys::stamped(Table::Arrivals, bucket.id, key.as_str(), stamp), usize::MAX));
        rows.await?.iter().try_for_each(|row| uploads::end(row, batch))
    }

    /// `keying` encrypts a piece that is not encrypted yet.
    pub async fn receive_piece<E: From<Error>>(
        &self,
        (bucket, key, upload): (Bucket, &ObjectKey, &Upload),
        (index, piece): (usize, &Piece),
        bytes: impl Stream<Item = Result<Bytes, E>>,
        keying: Option<Keying>,
    ) -> Result<(), E> {
        // The version brings its own checksums.
        let checksum = Checksum { algorithm: Algorithm::DEFAULT, digest: Vec::new(), parts: None };
        let digest = PartDigest { number: number(index)?, md5: piece.md5, checksum };
        let place = self.stage_piece(piece, bytes, self.stowage_of_parts(key, upload), keying).await?;
        let mut batch = Batch::default();
        let part = Part { blob: place.attach_blob(&mut batch)?, digest, modified: self.now(), sent_checksum: None };
        self.commit_part(bucket, upload, &part, batch).await?;
        place.committed();
        Ok(())
    }

    /// The version's bytes, or the places of the pieces that have yet to come.
    pub async fn load_arrived(&self, upload: &Upload, pieces: &[Piece]) -> Result<Result<Loaded, Vec<u32>>> {
        let reads = (0..pieces.len()).map(|index| Ok(Read::Get(keys::part(upload.record.id, number(index)?.get()))));
        let rows = self.meta.read(reads.collect::<Result<_>>()?).await?;
        let (mut batch, mut extents, mut missing) = (Batch::default(), Vec::new(), Vec::new());
        for ((index, piece), rows) in (0..).zip(pieces).zip(rows) {
            let is_it = |Part { blob, digest, .. }: &Part| {
                (blob.size, digest.md5) == (piece.size, piece.md5)
                    && piece.seal.is_none_or(|(salt, _)| salt == blob.salt)
            };
            match rows.first().map(|row| uploads::take_part(row, &mut batch)).transpose()?.filter(is_it) {
                Some(part) => extents.push(Extent { blob: part.blob, part: piece.part.clone() }),
                None => missing.push(index),
            }
        }
        if !missing.is_empty() {
            return Ok(Err(missing));
        }
        let id = self.new_body_id();
        manifest::write(id, extents, &mut batch);
        uploads::end(&upload.row, &mut batch)?;
        Ok(Ok(Loaded::new(Body::Manifest(id), batch, Place::Nowhere)))
    }
}
