//! What a change owes to targets, and the tombstone that a deletion leaves, in the change's own batch.

use super::debts::debts_of_version;
use super::records::{Cause, Debt, LinkId, Locks, Reach, Tombstone};
use crate::engine::edit::check_latest;
use crate::engine::history::Found;
use crate::engine::keys::{self, Table};
use crate::engine::locks::Guard;
use crate::engine::records::{Body, Change, Event, ObjectChange, Summary, Version};
use crate::engine::{Attributes, Bucket, Engine, ObjectKey, Result, Stamp, Time, VersionId};
use crate::limits::CLOCK_SKEW;
use crate::meta::Batch;

fn stand_in(id: VersionId, stamp: Stamp, now: Time) -> Version {
    Version::new(Summary { id, stamp, ..Summary::placeholder(now) }, Body::Empty, Attributes::default(), None)
}

/// Requires that the version, which was not `found`, has not arrived since. Another gateway may be taking it in.
pub(super) fn check_still_unseen(bucket: &Bucket, key: &ObjectKey, stamp: Stamp, found: &Found, batch: &mut Batch) {
    batch.check(keys::older(bucket.id, key.as_str(), stamp), None);
    check_latest(bucket, key, found.latest.as_ref(), batch);
}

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
        let version = stand_in(VersionId::from_stamp(stamp), stamp, guard.now);
        if !self.book_debts((bucket, key, &version), Event::Deleted, true, guard, &mut batch) {
            return Ok(true);
        }
        self.log_debt(bucket, key, (version.summary.id, stamp), &mut batch);
        check_still_unseen(bucket, key, stamp, &found, &mut batch);
        self.commit_in(bucket, batch).await
    }

    /// Tells the shippers of a debt that comes with no change to a version.
    pub fn log_debt(&self, bucket: &Bucket, key: &ObjectKey, (id, stamp): (VersionId, Stamp), batch: &mut Batch) {
        let now = self.now();
        let change = self.audience.describe(bucket, key, Event::Merged, &stand_in(id, stamp, now), now);
        batch.log(&Change::Object(ObjectChange { owes: Some(true), ..change }));
    }

    /// The caller tells the link's shipper, unless the batch logs a change that owes.
    pub fn owe(&self, link: LinkId, key: &ObjectKey, debt: &Debt, batch: &mut Batch) {
        let tick = self.stamp_after(None).tick.to_be_bytes();
        batch.put([&debts_of_version(link, key, debt.stamp)[..], &tick].concat(), debt);
        batch.add(link.debt_count(), 1);
    }
}
