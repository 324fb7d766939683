//! Multipart uploads, from their start up to their completion or end.

use bytes::Bytes;

use super::held::{self, Counter};
use super::records::{Change, Part, PartDigest, UploadRecord};
use super::{
    AccountId, Algorithm, Bucket, ChecksumType, Engine, Error, Header, NewObject, ObjectKey, PartNumber, Result,
    Staged, Stowage, UploadId, keys, lifecycle,
};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Key, Read, Row, Scan};

/// An unfinished upload. Its id is valid only with the bucket and key that it was started for.
pub struct Upload {
    pub record: UploadRecord,
    pub(super) row: Row,
}

/// What an upload has beside what its object will have.
pub struct UploadStart {
    pub initiator: AccountId,
    pub checksum: Option<(Algorithm, ChecksumType)>,
    pub conditions: Vec<Header>,
}

impl Upload {
    /// What every part's checksum is computed in.
    pub fn algorithm(&self) -> Algorithm {
        self.record.checksum.map_or(Algorithm::DEFAULT, |(algorithm, _)| algorithm)
    }
}

/// Adds to `batch` the start of an upload, whose row has the key `row`.
pub(super) fn begin(row: Key, record: &UploadRecord, batch: &mut Batch) {
    batch.put_raw(keys::upload_age(record.id), Some(row.clone().into()), Bytes::new());
    batch.put(row, record);
    batch.add(Counter::Uploads.key(), 1);
}

/// Adds to `batch` the deletion of a part's row. Its blob is the caller's to keep or discard.
pub(super) fn take_part(row: &Row, batch: &mut Batch) -> Result<Part> {
    let part = row.record()?;
    batch.take(row);
    held::count_part(&part, -1, batch);
    Ok(part)
}

/// Adds to `batch` the end of the upload in `row`. The collector deletes whatever parts it still has.
pub(super) fn end(row: &Row, batch: &mut Batch) -> Result<()> {
    let id = keys::upload_id_in(&row.key)?;
    batch.take(row);
    batch.delete(keys::upload_age(id));
    batch.add(Counter::Uploads.key(), -1);
    batch.log(&Change::UploadEnded(id));
    Ok(())
}

impl Engine {
    pub async fn create_upload(&self, new: NewObject, start: UploadStart) -> Result<UploadRecord> {
        let UploadStart { initiator, checksum, conditions } = start;
        let NewObject { owner, class, provenance, .. } = new;
        let id = self.new_upload_id();
        let (initiated, initiator) = (self.now(), Some(initiator).filter(|&initiator| initiator != owner));
        let record = UploadRecord {
            id,
            owner,
            initiated,
            attributes: new.attributes.clone(),
            checksum,
            initiator,
            conditions: Some(conditions).filter(|headers| !headers.is_empty()),
            class,
            provenance,
        };
        if provenance.is_some_and(|source| !source.is_replica)
            && let Some(begun) = self.adopted_upload(&record, &new).await?
        {
            return Ok(begun);
        }
        let NewObject { mut bucket, key, .. } = new;
        let mut batch = Batch::default();
        begin(keys::upload(bucket.id, &key, id), &record, &mut batch);
        for _ in 0..COMMIT_ATTEMPTS {
            let mut batch = batch.clone();
            lifecycle::book_visit(&bucket, key.as_str(), None, initiated, &mut batch);
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(record);
            }
        }
        Err(Error::Contended)
    }

    pub(super) fn new_upload_id(&self) -> UploadId {
        UploadId::new(self.stamp_after(None).tick, u64::from_be_bytes(self.entropy.bytes()))
    }

    pub async fn upload(&self, bucket: &Bucket, key: &ObjectKey, id: UploadId) -> Result<Upload> {
        let row = self.meta.get(keys::upload(bucket.id, key, id)).await?.ok_or(Error::NoSuchUpload)?;
        Ok(Upload { record: row.record()?, row })
    }

    pub fn stowage_of_parts(&self, key: &ObjectKey, upload: &Upload) -> Stowage {
        Stowage { is_part: true, ..self.stowage(key, &upload.record.attributes, upload.record.class) }
    }

    /// Stores bytes that were staged as a part, hashed in the upload's algorithm and in `sent`, the one that the client used.
    pub async fn put_part(
        &self,
        bucket: Bucket,
        upload: &Upload,
        number: PartNumber,
        staged: Staged,
        sent: Option<Algorithm>,
    ) -> Result<Part> {
        let checksum = |algorithm| {
            let checksum = staged.digests.get(algorithm).cloned();
            checksum.ok_or_else(|| Error::Internal("a part was staged without its checksum".into()))
        };
        let mut staging = Batch::default();
        let part = Part {
            blob: staged.place.attach_blob(&mut staging)?,
            digest: PartDigest { number, md5: staged.etag, checksum: checksum(upload.algorithm())? },
            modified: self.now(),
            sent_checksum: sent.filter(|&sent| sent != upload.algorithm()).map(checksum).transpose()?,
        };
        self.commit_part(bucket, upload, &part, staging).await?;
        staged.place.committed();
        Ok(part)
    }

    /// `staging` makes the part's blob its own.
    pub(super) async fn commit_part(
        &self,
        mut bucket: Bucket,
        upload: &Upload,
        part: &Part,
        staging: Batch,
    ) -> Result<()> {
        let key = keys::part(upload.record.id, part.digest.number.get());
        for _ in 0..COMMIT_ATTEMPTS {
            let [upload, replaced] =
                self.meta.read_each([Read::Get(upload.row.key.to_vec()), Read::Get(key.clone())]).await?;
            let mut batch = staging.clone();
            batch.check_row(upload.first().ok_or(Error::NoSuchUpload)?);
            batch.check(key.clone(), replaced.first().map(|row| row.revision));
            batch.put(key.clone(), part);
            held::count_part(part, 1, &mut batch);
            if let Some(replaced) = replaced.first().map(Row::record::<Part>).transpose()? {
                held::count_part(&replaced, -1, &mut batch);
                batch.log(&Change::Discarded(replaced.blob.name));
            }
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    /// Up to `limit` parts with numbers above `after`, and whether there are more.
    pub async fn list_parts(&self, upload: &Upload, after: u16, limit: usize) -> Result<(Vec<Part>, bool)> {
        let id = upload.record.id;
        let rows = self.meta.scan(Scan::prefix(keys::parts(id), limit + 1).after(&keys::part(id, after))).await?;
        let parts = rows.iter().take(limit).map(Row::record).collect::<Result<_, _>>()?;
        Ok((parts, limit > 0 && rows.len() > limit))
    }

    pub async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        let mut batch = Batch::freeing_space();
        end(&upload.row, &mut batch)?;
        // An upload's row never changes, so a conflict means that it is gone.
        if self.commit(batch).await? { Ok(()) } else { Err(Error::NoSuchUpload) }
    }
}
