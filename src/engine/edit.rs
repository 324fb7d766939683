//! The edits that move a key's versions between the three ranges of rows, in the order that `history` relies on.
//!
//! An edit's batch also has what follows from it: the counters, the debts and the entry in the change log.

use bytes::Bytes;

use super::history::{Found, Stored};
use super::keys::{self, Table};
use super::locks::Guard;
use super::records::{Body, Change, Event, Summary, Version};
use super::settings::StorageClass;
use super::{Bucket, Engine, ObjectKey, Result, VersionId, held, lifecycle};
use crate::meta::{Batch, Check, Key, Record};

/// One batch of changes to one key's versions.
pub(super) struct Edit<'a> {
    bucket: &'a Bucket,
    key: &'a ObjectKey,
    batch: Batch,
    guard: Guard,
    /// Whether the change is made here, and not taken from another site.
    is_local: bool,
    /// Whether a client of this server has asked for it.
    is_first_hand: bool,
    objects: i64,
    bytes: i64,
}

impl<'a> Edit<'a> {
    /// Adds to `batch`, which then commits only while the key's current version is still `latest`.
    pub fn new(
        bucket: &'a Bucket,
        key: &'a ObjectKey,
        latest: Option<&Stored>,
        mut batch: Batch,
        guard: Guard,
    ) -> Self {
        check_latest(bucket, key, latest, &mut batch);
        Self { bucket, key, batch, guard, is_local: true, is_first_hand: true, objects: 0, bytes: 0 }
    }

    /// As with MinIO, a change is announced only where it was made. A quota counts only there too.
    pub fn second_hand(self) -> Self {
        Self { is_first_hand: false, ..self }
    }

    pub fn replicated(self) -> Self {
        Self { is_local: false, ..self.second_hand() }
    }

    /// Puts a version where its stamp belongs, in the place of one with the same id and no later stamp.
    pub fn replace(&mut self, latest: Option<&Stored>, old: &Stored, version: &Version) -> Result<()> {
        self.destroy(old)?;
        let checks = std::mem::take(&mut self.batch.checks);
        self.insert(latest.filter(|_| !old.is_latest()), version);
        // The alias is not absent, as `insert` would have it, but it is still the old version's.
        let alias = self.alias(version.summary.id);
        let is_taken = |key: &Key| Some(key) == alias.as_ref() || *key == old.row.key;
        self.batch.checks.retain(|check| !matches!(check, Check::Absent(key) if is_taken(key)));
        self.batch.checks.extend(checks);
        Ok(())
    }

    /// Puts a version from another site where its stamp belongs.
    pub fn insert(&mut self, latest: Option<&Stored>, version: &Version) {
        let Summary { id, stamp, .. } = version.summary;
        let row = if latest.is_some_and(|latest| latest.summary().stamp > stamp) {
            let older = keys::older(self.bucket.id, self.key.as_str(), stamp);
            self.batch.check(older.clone(), None);
            if let Some(alias) = self.alias(id) {
                self.batch.check(alias.clone(), None);
                self.batch.put_raw(alias, Some(older.clone().into()), Bytes::new());
            }
            older
        } else {
            latest.into_iter().for_each(|latest| self.demote(latest));
            self.current_row(&version.summary)
        };
        self.put(row, &version.summary, link(version.body), version.to_stored());
        self.count(&version.summary, 1);
    }

    /// Makes `version` the current one. It replaces a version with the same id, which only `null` can be.
    pub fn push(&mut self, found: &Found, version: &Version) -> Result<()> {
        for stored in found.latest.iter().chain(&found.older) {
            if stored.summary().id == version.summary.id {
                self.destroy(stored)?;
            } else if stored.is_latest() {
                self.demote(stored);
            }
        }
        self.put(self.current_row(&version.summary), &version.summary, link(version.body), version.to_stored());
        self.count(&version.summary, 1);
        Ok(())
    }

    /// The only way in which a version ceases to exist. The batch checks the row whose locks are looked at here.
    pub fn destroy(&mut self, stored: &Stored) -> Result<()> {
        self.guard.allow_destroying(&stored.version.attributes)?;
        self.remove(stored);
        release(stored.version.body, &mut self.batch);
        self.count(stored.summary(), -1);
        Ok(())
    }

    /// Makes an older version the current one, once the current one is destroyed.
    pub fn promote(&mut self, stored: &Stored) {
        self.remove(stored);
        self.put(
            self.current_row(stored.summary()),
            stored.summary(),
            stored.row.link.clone(),
            stored.row.value.clone(),
        );
    }

    /// Stores a changed record in the place of the one that was read. Another body must hold the same bytes.
    pub fn rewrite(&mut self, stored: &Stored, version: &Version) {
        self.batch.check_row(&stored.row);
        self.batch.put_raw(stored.row.key.to_vec(), link(version.body), version.to_stored());
        if version.body != stored.version.body {
            release(stored.version.body, &mut self.batch);
        }
        if version.summary.class != stored.summary().class {
            self.count(stored.summary(), -1);
            self.count(&version.summary, 1);
        }
    }

    pub fn finish(mut self, engine: &Engine, event: Event, version: &Version) -> Batch {
        let time = self.guard.now;
        lifecycle::book_visit(self.bucket, self.key.as_str(), Some(event), time, &mut self.batch);
        // A replica was acknowledged at its source, so no quota keeps it out.
        let quota = self.bucket.quota.filter(|_| self.is_first_hand).unwrap_or_default();
        let ceiling = |most: Option<u64>| most.and_then(|most| most.try_into().ok());
        self.batch.add_within(keys::object_count(self.bucket.id), self.objects, ceiling(quota.objects));
        self.batch.add_within(keys::byte_count(self.bucket.id), self.bytes, ceiling(quota.bytes));
        let mut change = engine.audience.describe(self.bucket, self.key, event, version, time);
        let changed = (self.bucket, self.key, version);
        change.owes = engine.book_debts(changed, event, self.is_local, self.guard, &mut self.batch).then_some(true);
        if let Some(detail) = change.detail.as_mut().filter(|_| !self.is_first_hand) {
            detail.notices.clear();
        }
        change.count_notices(&mut self.batch);
        self.batch.log(&Change::Object(change));
        self.batch
    }

    fn put(&mut self, row: Key, version: &Summary, link: Option<Bytes>, value: Bytes) {
        held::count_version(&row, version, 1, &mut self.batch);
        self.batch.put_raw(row, link, value);
    }

    fn demote(&mut self, stored: &Stored) {
        self.remove(stored);
        let older = keys::older(self.bucket.id, self.key.as_str(), stored.summary().stamp);
        if let Some(alias) = self.alias(stored.summary().id) {
            self.batch.put_raw(alias, Some(older.clone().into()), Bytes::new());
        }
        self.put(older, stored.summary(), stored.row.link.clone(), stored.row.value.clone());
    }

    fn remove(&mut self, stored: &Stored) {
        self.batch.take(&stored.row);
        held::count_version(&stored.row.key, stored.summary(), -1, &mut self.batch);
        if let Some(alias) = self.alias(stored.summary().id).filter(|_| !stored.is_latest()) {
            self.batch.delete(alias);
        }
    }

    fn alias(&self, id: VersionId) -> Option<Key> {
        id.stamp().is_none().then(|| keys::alias(self.bucket.id, self.key.as_str(), id))
    }

    fn current_row(&self, version: &Summary) -> Key {
        let table = if version.is_marker() { Table::Markers } else { Table::Current };
        table.of(self.bucket.id, self.key.as_str())
    }

    fn count(&mut self, version: &Summary, sign: i64) {
        if version.is_marker() {
            return;
        }
        let bytes = sign * version.size.cast_signed();
        self.objects += sign;
        self.bytes += bytes;
        if version.class != StorageClass::Standard {
            self.batch.add(keys::class_object_count(version.class), sign);
            self.batch.add(keys::class_byte_count(version.class), bytes);
        }
    }
}

pub(super) fn check_latest(bucket: &Bucket, key: &ObjectKey, latest: Option<&Stored>, batch: &mut Batch) {
    match latest {
        Some(latest) => batch.check_row(&latest.row),
        None => {
            batch.check(Table::Current.of(bucket.id, key.as_str()), None);
            if bucket.has_history() {
                batch.check(Table::Markers.of(bucket.id, key.as_str()), None);
            }
        }
    }
}

pub(super) fn release(body: Body, batch: &mut Batch) {
    match body {
        Body::Empty => {}
        Body::Inline(id) => batch.delete(keys::body(id)),
        Body::Manifest(id) => batch.log(&Change::Released(id)),
    }
}

pub(super) fn link(body: Body) -> Option<Bytes> {
    match body {
        Body::Empty => None,
        Body::Inline(id) | Body::Manifest(id) => Some(keys::body(id).into()),
    }
}
