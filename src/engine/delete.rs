//! Deleting a key, or one version of it.

use super::history::{Edit, Stored};
use super::keys::Table;
use super::objects::Content;
use super::records::{Body, Event};
use super::{
    AccountId, Attributes, Bucket, ETagList, Engine, Error, NewObject, ObjectKey, Result, VersionId, WriteCondition,
};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Scan};

#[derive(Debug, PartialEq, Eq)]
pub struct Deleted {
    /// The version that was named, or the delete marker that was made.
    pub version: Option<VersionId>,
    pub is_marker: bool,
}

impl Engine {
    /// Deletes the named version for good. With none named, a bucket that has ever had versioning gets a delete
    /// marker. Deleting what is not there succeeds, unless there is a condition.
    pub async fn delete_object(
        &self,
        bucket: Bucket,
        key: ObjectKey,
        id: Option<VersionId>,
        if_match: Option<ETagList>,
        caller: AccountId,
    ) -> Result<Deleted> {
        let _queued = self.lock_key(bucket.id, &key).await;
        let condition = if_match.clone().map_or(WriteCondition::None, WriteCondition::Matches);
        let mut new = NewObject { bucket, key, owner: caller, attributes: Attributes::default(), condition };
        for _ in 0..COMMIT_ATTEMPTS {
            let makes_marker = id.is_none() && new.bucket.has_history();
            let found = self.find(&new.bucket, &new.key, id, false).await?;
            let latest = found.latest.clone();
            let target = found.select(id);
            match (&if_match, &target) {
                (Some(_), None) if id.is_some() => return Err(Error::NoSuchVersion),
                (Some(_), None) => return Err(Error::NoSuchKey { marker: None }),
                (Some(etags), Some(target)) if !etags.matches(target.summary()) => {
                    return Err(Error::PreconditionFailed("If-Match"));
                }
                _ => {}
            }

            if makes_marker {
                let batch = Batch::freeing_space();
                let marker = Content { body: Body::Empty, size: 0, etag: None, checksum: None, upload: None, batch };
                if let Some(marker) = self.try_push(&mut new, &marker, Event::MarkerCreated).await? {
                    return Ok(Deleted { version: Some(marker.id), is_marker: true });
                }
            } else {
                let Some(target) = target else { return Ok(Deleted { version: id, is_marker: false }) };
                if self.try_destroy(&mut new.bucket, &new.key, latest.as_ref(), &target).await? {
                    return Ok(Deleted { version: id, is_marker: target.summary().is_marker() });
                }
            }
        }
        Err(Error::Contended)
    }

    async fn try_destroy(
        &self,
        bucket: &mut Bucket,
        key: &ObjectKey,
        latest: Option<&Stored>,
        target: &Stored,
    ) -> Result<bool> {
        let mut edit = Edit::new(bucket, key, latest, Batch::freeing_space());
        edit.destroy(target);
        if target.is_latest() && bucket.has_history() {
            let mut newest = self.meta.scan(Scan::prefix(Table::Older.of(bucket.id, key.as_str()), 1)).await?;
            if let Some(row) = newest.pop() {
                edit.promote(&Stored::from_row(row)?);
            }
        }
        let batch = edit.finish(Event::Deleted, target.summary(), self.now());
        self.commit_in(bucket, batch).await
    }
}
