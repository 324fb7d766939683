//! Writing, opening and tagging objects.

use super::history::{Edit, Stored};
use super::pins::Pin;
use super::records::{Body, Event, Summary, Version, Versioning};
use super::{
    AccountId, Algorithm, Attributes, Bucket, Checksum, ETag, Engine, Error, ObjectKey, Result, Staged, Tags, UploadId,
    VersionId, WriteCondition,
};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::Batch;

/// An object that is open for reading. Its bytes stay, even if it is deleted, until this and its streams are dropped.
pub struct Object {
    pub(super) stored: Stored,
    pub(super) pin: Option<Pin>,
}

impl Object {
    pub fn version(&self) -> &Version {
        &self.stored.version
    }
}

/// Where an object goes, and all that it has beside its bytes.
pub struct NewObject {
    pub bucket: Bucket,
    pub key: ObjectKey,
    pub owner: AccountId,
    pub attributes: Attributes,
    pub condition: WriteCondition,
}

/// The bytes of a new version, and the rows and checks that make them its own.
pub(super) struct Content {
    pub body: Body,
    pub size: u64,
    /// `None` for a delete marker.
    pub etag: Option<ETag>,
    pub checksum: Option<Checksum>,
    pub upload: Option<UploadId>,
    pub batch: Batch,
}

impl Engine {
    /// Fails if a write would fail now, so that a client need not send its body first.
    pub async fn check_write(&self, new: &NewObject) -> Result<()> {
        if new.condition == WriteCondition::None {
            return Ok(());
        }
        new.condition.check(self.find(&new.bucket, &new.key, None, false).await?.latest.as_ref().map(Stored::summary))
    }

    /// Stores staged bytes as the key's current version, with their checksum in `algorithm`.
    pub async fn put_object(&self, new: NewObject, staged: Staged, algorithm: Algorithm) -> Result<Summary> {
        self.commit_staged(new, staged, algorithm, Event::Put).await
    }

    pub(super) async fn commit_staged(
        &self,
        mut new: NewObject,
        staged: Staged,
        algorithm: Algorithm,
        event: Event,
    ) -> Result<Summary> {
        let mut batch = Batch::default();
        let content = Content {
            body: staged.attach(self.new_body_id(), &mut batch),
            size: staged.digests.size,
            etag: Some(ETag::single(staged.digests.md5)),
            checksum: staged.digests.get(algorithm).cloned(),
            upload: None,
            batch,
        };
        let _queued = self.lock_key(new.bucket.id, &new.key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            if let Some(written) = self.try_push(&mut new, &content, event).await? {
                staged.committed();
                return Ok(written);
            }
        }
        Err(Error::Contended)
    }

    /// One attempt to add a version. `None` means that something changed after it was read.
    pub(super) async fn try_push(
        &self,
        new: &mut NewObject,
        content: &Content,
        event: Event,
    ) -> Result<Option<Summary>> {
        let NewObject { bucket, key, owner, attributes, condition } = new;
        let is_null = bucket.versioning != Versioning::Enabled;
        let found = self.find(bucket, key, is_null.then_some(VersionId::Null), false).await?;
        let latest = found.latest.as_ref().map(Stored::summary);
        condition.check(latest)?;

        let stamp = self.stamp_after(latest.map(|latest| latest.stamp));
        let summary = Summary {
            id: if is_null { VersionId::Null } else { VersionId::from_stamp(stamp) },
            stamp,
            modified: self.now(),
            owner: *owner,
            size: content.size,
            etag: content.etag,
            checksum: content.checksum.clone(),
        };
        let attributes = attributes.clone();
        let version = Version { summary, body: content.body, attributes, tags_stamp: None, upload: content.upload };
        let mut edit = Edit::new(bucket, key, found.latest.as_ref(), content.batch.clone());
        edit.push(&found, &version);
        let batch = edit.finish(event, &version.summary, version.summary.modified);
        Ok(self.commit_in(bucket, batch).await?.then_some(version.summary))
    }

    /// An object's record, without its bytes.
    pub async fn head_object(&self, bucket: &Bucket, key: &ObjectKey, id: Option<VersionId>) -> Result<Version> {
        Ok(self.find(bucket, key, id, false).await?.object(id)?.version)
    }

    pub async fn open_object(&self, bucket: &Bucket, key: &ObjectKey, id: Option<VersionId>) -> Result<Object> {
        let mut held: Option<Pin> = None;
        for _ in 0..COMMIT_ATTEMPTS {
            let collections = self.pins.collections();
            let stored = self.find(bucket, key, id, true).await?.object(id)?;
            let Body::Manifest(body) = stored.version.body else { return Ok(Object { stored, pin: None }) };
            // The pin is in time if it is older than the read, or if nothing was collected since the read began.
            let is_older = held.as_ref().is_some_and(|pin| pin.body() == body);
            held = Some(self.pins.pin(body));
            if is_older || self.pins.collections() == collections {
                return Ok(Object { stored, pin: held });
            }
        }
        Err(Error::Contended)
    }

    /// Replaces an object's tags, and returns the id of the version that has them.
    pub async fn set_tags(
        &self,
        bucket: Bucket,
        key: &ObjectKey,
        id: Option<VersionId>,
        tags: Tags,
    ) -> Result<VersionId> {
        let event = if tags.pairs().is_empty() { Event::Untagged } else { Event::Tagged };
        let change = |version: &mut Version| {
            version.attributes.tags = tags.clone();
            version.tags_stamp = Some(self.stamp_after(version.tags_stamp.or(Some(version.summary.stamp))));
            Ok(())
        };
        self.update_version(bucket, key, id, event, change).await
    }

    async fn update_version(
        &self,
        mut bucket: Bucket,
        key: &ObjectKey,
        id: Option<VersionId>,
        event: Event,
        change: impl Fn(&mut Version) -> Result<()>,
    ) -> Result<VersionId> {
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&bucket, key, id, false).await?;
            let mut edit = Edit::new(&bucket, key, found.latest.as_ref(), Batch::default());
            let stored = found.object(id)?;
            let mut version = stored.version.clone();
            change(&mut version)?;
            edit.rewrite(&stored, &version);
            let batch = edit.finish(event, &version.summary, self.now());
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(version.summary.id);
            }
        }
        Err(Error::Contended)
    }
}
