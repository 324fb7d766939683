//! What a change owes to targets, and the tombstone that a deletion leaves, in the change's own batch.

use super::debts::debts_of_version;
use super::records::{Cause, Debt, LinkId, Locks, Reach, Tombstone};
use crate::engine::keys::{self, Table};
use crate::engine::locks::Guard;
use crate::engine::records::{Body, Change, Event, ObjectChange, Summary, Version};
use crate::engine::{Attributes, Bucket, Engine, ObjectKey, Result, Stamp, VersionId, history};
use crate::limits::CLOCK_SKEW;
use crate::meta::Batch;

impl Engine {
    /// Adds to `batch` the debts that a change leaves. Returns whether there are any.
    pub(in crate::engine) fn book_debts(
        &self,
        (bucket, key, version): (&Bucket, &ObjectKey, &Version),
        event: Event,
        is_local: bool,
        guard: Guard,
        batch: &mut Batch,
    ) -> bool {
        if bucket.links().is_empty() && version.trail.is_none() {
            return false;
        }
        let cause = match event {
            Event::Put | Event::Posted | Event::Copied | Event::Completed => Cause::Made,
            Event::MarkerCreated | Event::ExpiryMarkerCreated => Cause::Made,
            Event::Tagged | Event::Untagged | Event::AclSet | Event::Merged => Cause::Changed,
            Event::RetentionSet | Event::LegalHoldSet => Cause::Changed,
            Event::Deleted | Event::Expired => Cause::Deleted,
            _ => return false,
        };
        let (id, stamp, mut owes) = (version.summary.id, version.summary.stamp, false);
        for link in bucket.links() {
            if event != Event::Expired && link.takes(key, version, cause, is_local) {
                self.owe(link.id, key, &Debt { id, stamp, since: guard.now, cause, failure: None }, batch);
                owes = true;
            } else if cause == Cause::Deleted {
                batch.delete(link.id.copy_row(key, stamp));
            }
        }
        if cause == Cause::Deleted && is_local {
            let tombstone = Tombstone {
                id,
                version: stamp,
                stamp: self.stamp_after(version.outlived().max(Some(stamp))),
                time: guard.now,
                reach: match event {
                    Event::Expired => Reach::Expired,
                    _ if owes => Reach::Shared,
                    _ => Reach::Local,
                },
                locks: Locks::of(version),
                bypassed_governance: guard.bypass,
            };
            batch.put(keys::stamped(Table::Tombstones, bucket.id, key.as_str(), stamp), &tombstone);
        }
        owes
    }

    /// Deleting a version that has not arrived yet succeeds, so it must count wherever deletes are replicated.
    pub(in crate::engine) async fn try_destroy_unseen(
        &self,
        bucket: &mut Bucket,
        key: &ObjectKey,
        stamp: Stamp,
        bypass: bool,
    ) -> Result<bool> {
        let (found, tombstone) = self.find_stamped(bucket, key, stamp, false).await?;
        let (guard, mut batch) = (self.guard(bypass), Batch::freeing_space());
        let lead = u128::from(stamp.tick.saturating_sub(self.stamp_after(None).tick));
        // A stamp that is here under another id is that of a `null` version.
        if tombstone.is_some() || found.peek_stamped(stamp).is_some() || lead > CLOCK_SKEW.as_micros() {
            return Ok(true);
        }
        let summary = Summary { id: VersionId::from_stamp(stamp), stamp, ..Summary::placeholder(guard.now) };
        let version = Version::new(summary, Body::Empty, Attributes::default(), None);
        if !self.book_debts((bucket, key, &version), Event::Deleted, true, guard, &mut batch) {
            return Ok(true);
        }
        let change = self.audience.describe(bucket, key, Event::Merged, &version, guard.now);
        batch.log(&Change::Object(ObjectChange { owes: Some(true), ..change }));
        batch.check(keys::older(bucket.id, key.as_str(), stamp), None);
        history::check_latest(bucket, key, found.latest.as_ref(), &mut batch);
        self.commit_in(bucket, batch).await
    }

    /// The caller tells the link's shipper, unless the batch logs a change that owes.
    pub fn owe(&self, link: LinkId, key: &ObjectKey, debt: &Debt, batch: &mut Batch) {
        let tick = self.stamp_after(None).tick.to_be_bytes();
        batch.put([&debts_of_version(link, key, debt.stamp)[..], &tick].concat(), debt);
        batch.add(link.debt_count(), 1);
    }
}
