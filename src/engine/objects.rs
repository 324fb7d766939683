//! Writing and opening objects.

use super::edit::Edit;
use super::history::Stored;
use super::pins::Pin;
use super::records::{Body, Event, Provenance, Summary, Version};
use super::settings::StorageClass;
use super::{
    AccountId, Algorithm, Attributes, Bucket, Checksum, ETag, Engine, Error, ObjectKey, Result, Staged, UploadId,
    VersionId, WriteCondition,
};
use crate::blobs::storage::Access;
use crate::kms::DataKey;
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::Batch;

/// An object that is open for reading. Its bytes stay, even if it is deleted, until this and its streams are dropped.
pub struct Object {
    pub(super) stored: Stored,
    pub(super) pin: Option<Pin>,
    pub(super) key: Option<DataKey>,
    pub(super) access: Access,
}

impl Object {
    pub fn version(&self) -> &Version {
        &self.stored.version
    }

    pub fn is_current(&self) -> bool {
        self.stored.is_latest()
    }

    /// An encrypted object can be read once it has its data key.
    pub fn unlock(&mut self, key: DataKey) {
        self.key = Some(key);
    }

    pub fn data_key(&self) -> Option<&DataKey> {
        self.key.as_ref()
    }
}

/// Where an object goes, and all that it has beside its bytes.
pub struct NewObject {
    pub bucket: Bucket,
    pub key: ObjectKey,
    pub owner: AccountId,
    pub attributes: Attributes,
    pub class: StorageClass,
    pub condition: WriteCondition,
    /// If it is a version that another server has made.
    pub provenance: Option<Provenance>,
}

impl NewObject {
    /// One with no attributes and no condition.
    pub fn plain(bucket: Bucket, key: ObjectKey, owner: AccountId) -> Self {
        let (attributes, class) = (Attributes::default(), StorageClass::Standard);
        Self { bucket, key, owner, attributes, class, condition: WriteCondition::None, provenance: None }
    }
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
        if let Some(source) = &new.provenance {
            return Box::pin(self.admit_adopted(new, source)).await.map(drop);
        } else if new.condition == WriteCondition::None && !self.worm {
            return Ok(());
        }
        self.admit(
            &new.condition,
            self.find(&new.bucket, &new.key, None, false).await?.latest.as_ref().map(Stored::summary),
        )
    }

    /// In the write-once mode an object cannot be hidden behind a newer version either.
    pub(super) fn admit(&self, condition: &WriteCondition, latest: Option<&Summary>) -> Result<()> {
        condition.check(latest)?;
        if self.worm && latest.is_some_and(|latest| !latest.is_marker()) { Err(Error::WriteOnce) } else { Ok(()) }
    }

    /// Stores staged bytes as the key's current version, with their checksum in `algorithm`.
    pub async fn put_object(
        &self,
        new: NewObject,
        staged: Staged,
        algorithm: Algorithm,
        event: Event,
    ) -> Result<Summary> {
        let mut batch = Batch::default();
        let content = Content {
            body: staged.place.attach(self.new_body_id(), &mut batch),
            size: staged.digests.size,
            etag: Some(ETag::single(staged.etag)),
            checksum: staged.digests.get(algorithm).cloned(),
            upload: None,
            batch,
        };
        let written = self.push(new, &content, event).await?;
        staged.place.committed();
        Ok(written)
    }

    pub(super) async fn push(&self, mut new: NewObject, content: &Content, event: Event) -> Result<Summary> {
        let _queued = self.lock_key(new.bucket.id, &new.key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            if let Some(written) = self.try_push(&mut new, content, event).await? {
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
        if event != Event::ExpiryMarkerCreated {
            self.demand.count_write();
        }
        if let Some(source) = new.provenance {
            return Box::pin(self.try_adopt(new, source, content, event)).await;
        }
        let NewObject { bucket, key, owner, attributes, class, condition, .. } = new;
        let found = self.find(bucket, key, bucket.replaced_id(), false).await?;
        let latest = found.latest.as_ref().map(Stored::summary);
        self.admit(condition, latest)?;

        let guard = self.guard(false);
        let stamp = self.stamp_after(latest.map(|latest| latest.stamp));
        let summary = Summary {
            id: bucket.replaced_id().unwrap_or(VersionId::from_stamp(stamp)),
            stamp,
            modified: guard.now,
            owner: *owner,
            size: content.size,
            etag: content.etag,
            checksum: content.checksum.clone(),
            class: *class,
            restored_until: None,
        };
        let mut attributes = attributes.clone();
        if let Some(lock) = bucket.lock.filter(|_| attributes.retention.is_none() && !summary.is_marker()) {
            attributes.retention = lock.default_retention(guard.now)?;
        }
        let mut version = Version::new(summary, content.body, attributes, content.upload);
        bucket.lay_trail(key, &mut version, event);
        let mut edit = Edit::new(bucket, key, found.latest.as_ref(), content.batch.clone(), guard);
        edit.push(&found, &version)?;
        let batch = edit.finish(self, event, &version);
        Ok(self.commit_in(bucket, batch).await?.then_some(version.summary))
    }

    /// An object that is not going to be read.
    pub async fn look_at_object(&self, bucket: &Bucket, key: &ObjectKey, id: Option<VersionId>) -> Result<Object> {
        self.demand.count_read();
        let stored = self.find(bucket, key, id, false).await?.object(id)?;
        Ok(Object { stored, pin: None, key: None, access: Access::Direct })
    }

    pub async fn open_object(&self, bucket: &Bucket, key: &ObjectKey, id: Option<VersionId>) -> Result<Object> {
        self.demand.count_read();
        let is_excluded = self
            .storage
            .settings
            .cache
            .as_ref()
            .is_some_and(|cache| cache.excludes(bucket.name.as_str(), key.as_str()));
        let access = if is_excluded { Access::Direct } else { Access::Cached };
        let find = || async move { self.find(bucket, key, id, true).await?.object(id).map(Some) };
        Ok(Object { access, ..self.pinned(find).await?.ok_or(Error::NoSuchVersion)? })
    }

    /// Opens the version that `find` reads with its body.
    pub(super) async fn pinned<F>(&self, find: impl FnOnce() -> F) -> Result<Option<Object>>
    where
        F: Future<Output = Result<Option<Stored>>>,
    {
        let _look = self.pins.look(self.meta.log_bounds().1.sequence);
        let Some(stored) = find().await? else { return Ok(None) };
        let pin = if let Body::Manifest(body) = stored.version.body { Some(self.pins.pin(body)) } else { None };
        Ok(Some(Object { stored, pin, key: None, access: Access::Direct }))
    }
}
