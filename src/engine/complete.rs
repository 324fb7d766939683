//! Completing a multipart upload: its parts become an object's manifest, and no byte moves.

use super::objects::Content;
use super::records::{Body, Event, Extent, Part, Provenance, Summary, UploadRecord};
use super::{
    Bucket, Checksum, ChecksumType, ETag, Engine, Error, NewObject, ObjectKey, PartNumber, Result, Upload, UploadId,
    WriteCondition, keys, manifest, uploads,
};
use crate::limits::{COMMIT_ATTEMPTS, MIN_PART_BYTES};
use crate::meta::{Batch, Read, Row};

/// What the client says the finished object is.
pub struct Completion {
    pub parts: Vec<ListedPart>,
    pub condition: WriteCondition,
    pub size: Option<u64>,
    pub checksum: Option<Checksum>,
    pub checksum_type: Option<ChecksumType>,
    pub provenance: Option<Provenance>,
}

pub struct ListedPart {
    pub number: PartNumber,
    /// `None` if what the client sent cannot be an ETag.
    pub etag: Option<ETag>,
    pub checksums: Vec<Checksum>,
}

impl Engine {
    /// Completing the same upload again gives the same answer, for as long as its object is the current version.
    pub async fn complete_upload(
        &self,
        mut bucket: Bucket,
        key: ObjectKey,
        id: UploadId,
        claim: Completion,
    ) -> Result<Summary> {
        if !claim.parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(Error::InvalidPartOrder);
        }
        let _queued = self.lock_key(bucket.id, &key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            // The upload and its parts come from one snapshot, so that an abort shows as one and not as lost parts.
            let part_rows = claim.parts.iter().map(|part| keys::part(id, part.number.get()));
            let reads = part_rows.chain([keys::upload(bucket.id, &key, id)]).map(Read::Get).collect();
            let mut rows = self.meta.read(reads).await?;
            let Some(row) = rows.pop().and_then(|mut rows| rows.pop()) else {
                return self.completed_before(&bucket, &key, id, &claim).await;
            };
            let upload = Upload { record: row.record()?, row };
            let content = self.assemble(&upload, &claim, &rows)?;

            let UploadRecord { owner, attributes, class, .. } = upload.record;
            let (condition, provenance) = (claim.condition.clone(), claim.provenance);
            let mut new = NewObject { bucket, key: key.clone(), owner, attributes, class, condition, provenance };
            match self.try_push(&mut new, &content, Event::Completed).await? {
                Some(written) => return Ok(written),
                None => bucket = new.bucket,
            }
        }
        Err(Error::Contended)
    }

    fn assemble(&self, upload: &Upload, claim: &Completion, rows: &[Vec<Row>]) -> Result<Content> {
        let kind = upload.record.checksum.map_or(ChecksumType::FullObject, |(_, kind)| kind);
        let mut batch = Batch::freeing_space();
        let mut parts: Vec<Part> = Vec::with_capacity(rows.len());
        for (listed, rows) in claim.parts.iter().zip(rows) {
            let row = rows.first().ok_or(Error::InvalidPart(listed.number))?;
            let part = uploads::take_part(row, &mut batch)?;
            check_part(listed, &part, kind)?;
            parts.push(part);
        }
        let small = parts.iter().rev().skip(1).rfind(|part| part.blob.size < MIN_PART_BYTES);
        if let Some(small) = small.filter(|_| claim.provenance.is_none()) {
            return Err(Error::PartTooSmall { part: small.digest.number, size: small.blob.size });
        }

        let size = parts.iter().map(|part| part.blob.size).sum();
        let etag = ETag::of_parts(parts.iter().map(|part| part.digest.md5));
        let checksums = parts.iter().map(|part| (&part.digest.checksum, part.blob.size));
        let checksum = Checksum::of_parts(upload.algorithm(), kind, checksums);
        check_whole(claim, size, &checksum)?;

        let id = self.new_body_id();
        let extents = parts.into_iter().map(|part| Extent { blob: part.blob, part: Some(part.digest) });
        manifest::write(id, extents.collect(), &mut batch);
        uploads::end(&upload.row, &mut batch)?;
        let (etag, checksum, upload) = (Some(etag), Some(checksum), Some(upload.record.id));
        Ok(Content { body: Body::Manifest(id), size, etag, checksum, upload, batch })
    }

    async fn completed_before(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        id: UploadId,
        claim: &Completion,
    ) -> Result<Summary> {
        let etag = ETag::of_parts(claim.parts.iter().filter_map(|part| Some(part.etag?.md5)));
        let latest = self.find(bucket, key, None, false).await?.latest.map(|latest| latest.version);
        let same = latest.filter(|version| version.upload == Some(id) && version.own_etag() == Some(etag));
        same.map(|version| version.summary).ok_or(Error::NoSuchUpload)
    }
}

fn check_part(listed: &ListedPart, part: &Part, kind: ChecksumType) -> Result<()> {
    let is_known =
        |checksum: &Checksum| *checksum == part.digest.checksum || Some(checksum) == part.sent_checksum.as_ref();
    if listed.etag != Some(ETag::single(part.digest.md5)) || !listed.checksums.iter().all(is_known) {
        return Err(Error::InvalidPart(listed.number));
    }
    if kind == ChecksumType::Composite && listed.checksums.is_empty() {
        return Err(Error::InvalidRequest(format!(
            "The upload was created using a {} checksum. The complete request must include the checksum for each \
             part. It was missing for part {} in the request.",
            part.digest.checksum.algorithm.name().to_lowercase(),
            listed.number
        )));
    }
    Ok(())
}

fn check_whole(claim: &Completion, size: u64, checksum: &Checksum) -> Result<()> {
    if let Some(claimed) = claim.size.filter(|&claimed| claimed != size) {
        return Err(Error::InvalidRequest(format!(
            "The object's size was given as {claimed}, but its parts have {size} bytes."
        )));
    }
    if claim.checksum_type.is_some_and(|kind| kind != checksum.kind()) {
        return Err(Error::BadDigest("checksum type"));
    }
    match &claim.checksum {
        Some(claimed) if claimed.algorithm != checksum.algorithm => Err(Error::InvalidRequest(format!(
            "The upload's checksum is {}, so a {} checksum cannot be verified. Name the algorithm when you create the upload.",
            checksum.algorithm.name(),
            claimed.algorithm.name()
        ))),
        Some(claimed)
            if claimed.digest != checksum.digest || claimed.parts.is_some_and(|n| Some(n) != checksum.parts) =>
        {
            Err(Error::BadDigest(claimed.algorithm.name()))
        }
        _ => Ok(()),
    }
}
