//! Takes in another site's state of a version.

use super::booking::check_still_unseen;
use super::cargo::Loaded;
use super::records::{LinkId, Locks, Reach, Tombstone};
use crate::engine::edit::Edit;
use crate::engine::history::{Found, Stored};
use crate::engine::keys::{self, Table};
use crate::engine::objects::Content;
use crate::engine::records::{Event, Version};
use crate::engine::{Bucket, Engine, Error, ObjectKey, Result, Stamp, VersionId, WriteCondition};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Row};

/// A version as this site would keep it.
pub struct Incoming<'i> {
    pub key: &'i ObjectKey,
    pub version: &'i Version,
    /// Whether it undoes a deletion that was made here alone.
    pub is_repair: bool,
}

/// How this site stands to another's state of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// It has that state, or a later one.
    Level,
    Missing,
    /// It lacks a change or the deletion.
    Behind,
}

impl Incoming<'_> {
    fn is_buried_by(&self, tombstone: Option<&Row>) -> Result<bool> {
        let Some(tombstone) = tombstone.map(Row::record::<Tombstone>).transpose()? else { return Ok(false) };
        let is_undone = self.is_repair && tombstone.reach == Reach::Local;
        Ok(!is_undone && self.version.outlived() < Some(tombstone.stamp))
    }

    fn merged_into(&self, own: &Version) -> Result<Version> {
        let (ours, theirs) = (&own.summary, &self.version.summary);
        if (ours.etag, ours.size) != (theirs.etag, theirs.size) {
            return Err(Error::InvalidRequest("The target has other bytes under this version's id.".into()));
        }
        let mut merged = own.clone();
        merged.merge(self.version);
        Ok(merged)
    }
}

impl Engine {
    pub async fn compare_version(&self, bucket: &Bucket, incoming: &Incoming<'_>) -> Result<Comparison> {
        let stamp = incoming.version.summary.stamp;
        let (found, tombstone) = self.find_stamped(bucket, incoming.key, stamp, false).await?;
        Ok(match found.stamped(stamp) {
            Some(own) if incoming.merged_into(&own.version)? != own.version => Comparison::Behind,
            None if !incoming.is_buried_by(tombstone.as_ref())? => Comparison::Missing,
            _ => Comparison::Level,
        })
    }

    pub async fn compare_deletion(&self, bucket: &Bucket, key: &ObjectKey, gone: &Tombstone) -> Result<Comparison> {
        let own = self.find_stamped(bucket, key, gone.version, false).await?.0.stamped(gone.version);
        let is_behind = own.is_some_and(|own| own.version.outlived() < Some(gone.stamp));
        Ok(if is_behind { Comparison::Behind } else { Comparison::Level })
    }

    /// Returns false, with nothing changed, if the version is new here and its bytes were not given.
    pub async fn accept_version(
        &self,
        mut bucket: Bucket,
        incoming: &Incoming<'_>,
        bytes: Option<Loaded>,
    ) -> Result<bool> {
        let (key, stamp) = (incoming.key, incoming.version.summary.stamp);
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let (found, tombstone) = self.find_stamped(&bucket, key, stamp, false).await?;
            if let Some(own) = found.peek_stamped(stamp) {
                let merged = incoming.merged_into(&own.version)?;
                if merged == own.version || self.try_merge(&mut bucket, key, &found, own, &merged).await? {
                    return Ok(true);
                }
            } else if incoming.is_buried_by(tombstone.as_ref())? {
                return Ok(true);
            } else if let Some(loaded) = &bytes {
                if self.try_insert(&mut bucket, incoming, &found, tombstone, &loaded.content).await? {
                    bytes.into_iter().for_each(Loaded::committed);
                    return Ok(true);
                }
            } else {
                return Ok(false);
            }
        }
        Err(Error::Contended)
    }

    async fn try_insert(
        &self,
        bucket: &mut Bucket,
        &Incoming { key, version, .. }: &Incoming<'_>,
        found: &Found,
        tombstone: Option<Row>,
        content: &Content,
    ) -> Result<bool> {
        let (mut version, mut batch) = (Version { body: content.body, ..version.clone() }, content.batch.clone());
        let (stamp, latest) = (version.summary.stamp, found.latest.as_ref());
        if latest.is_some_and(|latest| latest.summary().stamp < stamp) {
            self.admit(&WriteCondition::None, latest.map(Stored::summary))?;
        }
        // Each site can have a `null` version of its own, and neither may replace the other.
        let id = Some(version.summary.id).filter(|id| id.stamp().is_none());
        if id.is_some() && self.find(bucket, key, id, false).await?.select(id).is_some() {
            version.summary.id = VersionId::from_stamp(stamp);
        }
        lift_tombstone(bucket, key, stamp, tombstone.as_ref(), &mut batch);

        let mut edit = Edit::new(bucket, key, latest, batch, self.guard(false)).replicated();
        edit.insert(latest, &version);
        let event = if version.summary.is_marker() { Event::MarkerCreated } else { Event::Put };
        let batch = edit.finish(self, event, &version);
        self.commit_in(bucket, batch).await
    }

    async fn try_merge(
        &self,
        bucket: &mut Bucket,
        key: &ObjectKey,
        found: &Found,
        own: &Stored,
        merged: &Version,
    ) -> Result<bool> {
        let (old, new) = (&own.version.attributes, &merged.attributes);
        // No other site's clock or word ends COMPLIANCE early.
        self.guard(true).allow_retention(old.retention, new.retention)?;
        let event = match () {
            () if old.legal_hold != new.legal_hold => Event::LegalHoldSet,
            () if old.retention != new.retention => Event::RetentionSet,
            () if old.tags != new.tags && new.tags.pairs().is_empty() => Event::Untagged,
            () if old.tags != new.tags => Event::Tagged,
            () if old.acl != new.acl => Event::AclSet,
            () => Event::Merged,
        };
        let mut edit = Edit::new(bucket, key, found.latest.as_ref(), Batch::default(), self.guard(false)).replicated();
        edit.rewrite(own, merged);
        let batch = edit.finish(self, event, merged);
        self.commit_in(bucket, batch).await
    }

    /// A version that is locked here stays. If `way_back` leads to the sender and takes the version, it goes back to all
    /// that deleted it. Otherwise the deletion fails for as long as the lock lasts.
    pub async fn accept_deletion(
        &self,
        mut bucket: Bucket,
        key: &ObjectKey,
        gone: &Tombstone,
        way_back: Option<LinkId>,
    ) -> Result<()> {
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let (found, known) = self.find_stamped(&bucket, key, gone.version, false).await?;
            let (row, mut batch) = (tombstone_row(&bucket, key, gone.version), Batch::freeing_space());
            batch.check(row.clone(), known.as_ref().map(|row| row.revision));
            let known = known.map(|row| row.record::<Tombstone>()).transpose()?;
            let stamp = known.as_ref().map_or(gone.stamp, |known| known.stamp.max(gone.stamp));
            batch.put(row, &Tombstone { stamp, time: self.now(), reach: Reach::Shared, ..gone.clone() });
            self.end_arrivals(&bucket, key, gone.version, &mut batch).await?;

            let is_done = match found.peek_stamped(gone.version) {
                Some(own) if own.version.outlived() >= Some(gone.stamp) => true,
                Some(own) => self.try_destroy_for(&mut bucket, key, &found, own, (gone, way_back), batch).await?,
                None if known.is_some_and(|known| known.stamp == stamp && known.reach == Reach::Shared) => true,
                None => {
                    check_still_unseen(&bucket, key, gone.version, &found, &mut batch);
                    self.commit_in(&mut bucket, batch).await?
                }
            };
            if is_done {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    async fn try_destroy_for(
        &self,
        bucket: &mut Bucket,
        key: &ObjectKey,
        found: &Found,
        own: &Stored,
        (gone, way_back): (&Tombstone, Option<LinkId>),
        batch: Batch,
    ) -> Result<bool> {
        let mut merged = own.clone();
        merged.version.merge_locks(&gone.locks);
        // A bypass covers only the retention that its caller saw.
        let bypass =
            gone.bypassed_governance && Locks::of(&merged.version).retention_stamp == gone.locks.retention_stamp;
        self.guard(true).allow_retention(own.version.attributes.retention, merged.version.attributes.retention)?;
        let mut edit = Edit::new(bucket, key, found.latest.as_ref(), batch, self.guard(bypass)).replicated();
        match edit.destroy(&merged) {
            Err(Error::OnLegalHold | Error::Retained(_))
                if bucket.links().iter().any(|link| Some(link.id) == way_back && link.covers(key, &own.version)) =>
            {
                merged.version.trail.get_or_insert_default().outlived = Some(gone.stamp);
                tracing::warn!(bucket = %bucket.name, key = key.as_str(), version = %gone.id, "a lock undoes another site's delete");
                self.try_merge(bucket, key, found, own, &merged.version).await
            }
            Err(error) => Err(error),
            Ok(()) => {
                self.promote_next(bucket, key, own, &mut edit).await?;
                let batch = edit.finish(self, Event::Deleted, &own.version);
                self.commit_in(bucket, batch).await
            }
        }
    }
}

/// For a version that is inserted: removes the tombstone that was `found`, or requires that there is still none.
pub(in crate::engine) fn lift_tombstone(
    bucket: &Bucket,
    key: &ObjectKey,
    stamp: Stamp,
    found: Option<&Row>,
    batch: &mut Batch,
) {
    match found {
        Some(row) => batch.take(row),
        None => batch.check(tombstone_row(bucket, key, stamp), None),
    }
}

fn tombstone_row(bucket: &Bucket, key: &ObjectKey, stamp: Stamp) -> Vec<u8> {
    keys::stamped(Table::Tombstones, bucket.id, key.as_str(), stamp)
}
