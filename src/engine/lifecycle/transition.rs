//! Moves the versions of one key to another storage class.
//!
//! The bytes are copied first, with no lock held. One commit then swaps the version's body and releases the old one.
//! Until that commit the copy is only reserved, so a crash or a lost race leaves it to the collector.

use std::sync::Arc;

use super::plan::Purpose;
use super::rules::midnight_after;
use super::{Route, book_at};
use crate::engine::duplicate::Duplicate;
use crate::engine::edit::Edit;
use crate::engine::records::{Body, Event, Version, Visit};
use crate::engine::settings::StorageClass;
use crate::engine::{Bucket, Engine, Error, ObjectKey, Result};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Row};

impl Engine {
    /// Makes the moves that a row of the queue stands for, as the rules are now, and takes the row. After an error
    /// the row is still there.
    pub(super) async fn make_moves(self: &Arc<Self>, route: Route, row: &Row) -> Result<()> {
        let Visit { bucket, name, key } = row.record()?;
        let mut batch = Batch::freeing_space();
        batch.take(row);
        if let Some(bucket) = self.bucket_with_rules(&name, bucket).await?
            && let Some(rules) = &bucket.lifecycle
        {
            let key = ObjectKey::new(key)?;
            let plan = self.plan(&bucket, rules, key.as_str(), self.now(), Purpose::Moves(route)).await?;
            let mut has_failed = false;
            for planned in &plan.due {
                match self.transition(bucket.clone(), &key, &planned.row.record()?, route.to).await {
                    // Whatever took the version away has booked a visit for what is there now.
                    Ok(())
                    | Err(
                        Error::NoSuchBucket
                        | Error::NoSuchKey { .. }
                        | Error::NoSuchVersion
                        | Error::IsDeleteMarker { .. },
                    ) => {}
                    Err(Error::Internal(cause)) => {
                        let (bucket, key, class) = (bucket.name.as_str(), key.as_str(), route.to.name());
                        tracing::error!(bucket, key, class, cause, "cannot move an object; trying again at midnight");
                        has_failed = true;
                    }
                    Err(error) => return Err(error),
                }
            }
            if has_failed {
                book_at(&bucket, key.as_str(), midnight_after(self.now(), 0), &mut batch);
            } else if plan.is_full() {
                return Ok(());
            }
        }
        // A conflict means that a visit has queued the key again.
        self.commit(batch).await.map(drop)
    }

    async fn transition(
        self: &Arc<Self>,
        bucket: Bucket,
        key: &ObjectKey,
        due: &Version,
        to: StorageClass,
    ) -> Result<()> {
        let destination = self.destination(to.name())?;
        let object = self.open_object(&bucket, key, Some(due.summary.id)).await?;
        if !is_same(object.version(), due) {
            return Ok(());
        }
        let (stays, homes) = match due.body {
            Body::Empty => (true, Vec::new()),
            Body::Inline(_) => (destination.is_default_pool(), Vec::new()),
            Body::Manifest(id) => self.homes(id).await.map(|homes| (homes == [destination.clone()], homes))?,
        };
        if stays {
            return self.swap(bucket, key, due, to, None).await;
        }
        // A pool that the class has left is not the one that the other objects on this route wait for.
        let present = self.storage.destination(due.summary.class.name()).map(|present| present.pool);
        let is_astray = homes.iter().any(|home| Some(&home.pool) != present.as_ref());
        let copy = self.duplicate(&object, &destination).await.map_err(|error| match error {
            Error::StoreUnavailable(cause) if is_astray => Error::Internal(cause),
            error => error,
        })?;
        drop(object);
        self.swap(bucket, key, due, to, Some(copy)).await
    }

    /// Changes the version as it is now, so that new tags or locks, or a newer version above it, cost no second copy.
    async fn swap(
        &self,
        mut bucket: Bucket,
        key: &ObjectKey,
        due: &Version,
        to: StorageClass,
        copy: Option<Duplicate>,
    ) -> Result<()> {
        let id = Some(due.summary.id);
        let mut staging = Batch::freeing_space();
        let body = copy.as_ref().map_or(due.body, |copy| copy.attach(&mut staging));
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&bucket, key, id, false).await?;
            let Some(stored) = found.peek(id).filter(|stored| is_same(&stored.version, due)) else { return Ok(()) };
            let mut version = Version { body, ..stored.version.clone() };
            version.summary.class = to;
            let mut edit = Edit::new(&bucket, key, found.latest.as_ref(), staging.clone(), self.guard(false));
            edit.rewrite(stored, &version);
            let batch = edit.finish(self, Event::Transitioned, &version);
            if self.commit_in(&mut bucket, batch).await? {
                copy.into_iter().for_each(Duplicate::committed);
                tracing::debug!(bucket = %bucket.name, key = key.as_str(), class = to.name(), "transitioned");
                return Ok(());
            }
        }
        Err(Error::Contended)
    }
}

/// A `null` version can have been replaced by another, and any version can have been moved by another route.
fn is_same(now: &Version, due: &Version) -> bool {
    (now.summary.stamp, now.summary.class, now.body) == (due.summary.stamp, due.summary.class, due.body)
}
