//! Deleting a key, or one version of it.

use super::edit::Edit;
use super::history::{Found, Stored};
use super::keys::Table;
use super::objects::Content;
use super::records::{Body, Event, Summary};
use super::{AccountId, Bucket, ETagList, Engine, Error, NewObject, ObjectKey, Result, VersionId, WriteCondition};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Scan};

pub struct Deletion {
    /// `None` for the key's current version.
    pub version: Option<VersionId>,
    pub if_match: Option<ETagList>,
    /// Owns the delete marker, if one is made.
    pub caller: AccountId,
    /// Whether the caller has asked to bypass GOVERNANCE retention, and may.
    pub bypass: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Deleted {
    /// The version that was named, or the delete marker that was made.
    pub version: Option<VersionId>,
    pub is_marker: bool,
}

impl Engine {
    /// In the write-once mode no delete is tried, not even of what is not there.
    pub fn check_delete(&self) -> Result<()> {
        if self.worm { Err(Error::WriteOnce) } else { Ok(()) }
    }

    /// Deletes the named version for good. With none named, a bucket that has ever had versioning gets a delete
    /// marker. Deleting what is not there succeeds, unless there is a condition.
    pub async fn delete_object(&self, bucket: Bucket, key: ObjectKey, deletion: Deletion) -> Result<Deleted> {
        self.check_delete()?;
        let Deletion { version: id, if_match, caller, bypass } = deletion;
        let _queued = self.lock_key(bucket.id, &key).await;
        let condition = if_match.clone().map_or(WriteCondition::None, WriteCondition::Matches);
        let mut new = NewObject { condition, ..NewObject::plain(bucket, key, caller) };
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&new.bucket, &new.key, id, false).await?;
            let target = found.peek(id).map(Stored::summary);
            match (&if_match, target) {
                (Some(_), None) if id.is_some() => return Err(Error::NoSuchVersion),
                (Some(_), None) => return Err(Error::NoSuchKey { marker: None }),
                (Some(etags), Some(target)) if !etags.matches(target) => {
                    return Err(Error::PreconditionFailed("If-Match"));
                }
                _ => {}
            }

            let (is_marker, batch) = (target.is_some_and(Summary::is_marker), Batch::freeing_space());
            if id.is_none() && new.bucket.has_history() {
                if let Some(marker) = self.try_push_marker(&mut new, batch, Event::MarkerCreated).await? {
                    return Ok(Deleted { version: Some(marker.id), is_marker: true });
                }
            } else if self.try_destroy(&mut new.bucket, &new.key, found, id, (batch, Event::Deleted), bypass).await? {
                return Ok(Deleted { version: id, is_marker });
            }
        }
        Err(Error::Contended)
    }

    pub(super) async fn try_push_marker(
        &self,
        new: &mut NewObject,
        batch: Batch,
        event: Event,
    ) -> Result<Option<Summary>> {
        let marker = Content { body: Body::Empty, size: 0, etag: None, checksum: None, upload: None, batch };
        self.try_push(new, &marker, event).await
    }

    /// One attempt to destroy a version along with `batch`. Returns whether the version is gone.
    pub(super) async fn try_destroy(
        &self,
        bucket: &mut Bucket,
        key: &ObjectKey,
        found: Found,
        id: Option<VersionId>,
        (batch, event): (Batch, Event),
        bypass: bool,
    ) -> Result<bool> {
        let Some(target) = found.peek(id) else {
            return match id.and_then(VersionId::stamp).filter(|_| event == Event::Deleted && !bucket.links().is_empty())
            {
                Some(stamp) => Box::pin(self.try_destroy_unseen(bucket, key, stamp, bypass)).await,
                None => Ok(true),
            };
        };
        let mut edit = Edit::new(bucket, key, found.latest.as_ref(), batch, self.guard(bypass));
        edit.destroy(target)?;
        self.promote_next(bucket, key, target, &mut edit).await?;
        let batch = edit.finish(self, event, &target.version);
        self.commit_in(bucket, batch).await
    }

    /// If the destroyed version was the current one, the next takes its place.
    pub(super) async fn promote_next(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        destroyed: &Stored,
        edit: &mut Edit<'_>,
    ) -> Result<()> {
        if destroyed.is_latest() && bucket.has_history() {
            let mut newest = self.meta.scan(Scan::prefix(Table::Older.of(bucket.id, key.as_str()), 1)).await?;
            if let Some(row) = newest.pop() {
                edit.promote(&Stored::from_row(row)?);
            }
        }
        Ok(())
    }
}
