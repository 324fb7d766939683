//! Reading what a target is owed, and settling it.

use super::links::Link;
use super::records::{Debt, LinkId, LinkState, Tombstone, Witness};
use crate::engine::keys::{self, Table};
use crate::engine::records::{Change, Event, Version};
use crate::engine::{Bucket, Engine, Error, Object, ObjectKey, Result, Stamp, VersionId};
use crate::limits::{BACKGROUND_STEP, DEBTS_PER_KEY};
use crate::meta::{Batch, Read, Row, Scan, past_prefix};

/// A debt, with the row that it was read from.
#[derive(Clone)]
pub struct Owed {
    pub debt: Debt,
    row: Row,
}

impl Owed {
    fn from_row(row: Row) -> Result<Self> {
        Ok(Self { debt: row.record()?, row })
    }
}

/// What a debt's version is now.
pub enum Subject {
    /// An object that is open for reading, or a delete marker.
    Live(Box<Object>),
    /// `None` once the tombstone has been let go.
    Gone(Option<Tombstone>),
}

/// Debts of one link that are paid or set aside, for one commit.
pub struct Settlement<'s> {
    engine: &'s Engine,
    bucket: &'s Bucket,
    link: LinkId,
    batch: Batch,
}

impl Settlement<'_> {
    pub async fn pay(&mut self, key: &ObjectKey, owed: &Owed) -> Result<()> {
        self.batch.take(&owed.row);
        self.batch.add(self.link.debt_count(), -1);
        self.batch.add(self.link.set_aside_count(), -i64::from(owed.debt.failure.is_some()));
        self.announce(key, owed, Event::Replicated).await
    }

    pub async fn set_aside(&mut self, key: &ObjectKey, owed: &Owed, reason: &str) -> Result<()> {
        if owed.debt.failure.as_deref() != Some(reason) {
            self.batch.check_row(&owed.row);
            self.batch.put(owed.row.key.to_vec(), &Debt { failure: Some(reason.into()), ..owed.debt.clone() });
        }
        if owed.debt.failure.is_some() {
            return Ok(());
        }
        self.batch.add(self.link.set_aside_count(), 1);
        self.announce(key, owed, Event::ReplicationFailed).await
    }

    async fn announce(&mut self, key: &ObjectKey, owed: &Owed, event: Event) -> Result<()> {
        let Self { engine, bucket, .. } = *self;
        if engine.audience.is_heard(bucket, key, event)
            && let Some(stored) =
                engine.find_stamped(bucket, key, owed.debt.stamp, false).await?.0.stamped(owed.debt.stamp)
        {
            let change = engine.audience.describe(bucket, key, event, &stored.version, engine.now());
            change.count_notices(&mut self.batch);
            self.batch.log(&Change::Object(change));
        }
        Ok(())
    }

    /// `witness` covers all that was paid.
    pub async fn commit(mut self, witness: Option<Witness>) -> Result<()> {
        if let Some(witness) = witness.filter(|_| !self.batch.writes.is_empty()) {
            self.batch.put(self.link.witness_row(), &witness);
        }
        if self.batch.writes.is_empty() || self.engine.commit(self.batch).await? {
            Ok(())
        } else {
            Err(Error::Contended)
        }
    }
}

impl Engine {
    /// The first of each key's debts, oldest version first.
    pub async fn debts_of(&self, link: LinkId, keys: &[ObjectKey]) -> Result<Vec<Vec<Owed>>> {
        let scan = |key: &ObjectKey| Scan::prefix(Table::Debts.of(link.as_bucket(), key.as_str()), DEBTS_PER_KEY);
        let answers = self.meta.read(keys.iter().map(scan).map(Read::Scan).collect()).await?;
        answers.into_iter().map(|rows| rows.into_iter().map(Owed::from_row).collect()).collect()
    }

    /// The key's next debts.
    pub async fn debts_following(&self, link: LinkId, key: &ObjectKey, last: &Owed) -> Result<Vec<Owed>> {
        let scan = Scan::prefix(Table::Debts.of(link.as_bucket(), key.as_str()), DEBTS_PER_KEY).after(&last.row.key);
        self.meta.scan(scan).await?.into_iter().map(Owed::from_row).collect()
    }

    /// Some debts of the keys after `after`, in order. The last key may have more.
    pub async fn debts_after(&self, link: LinkId, after: &str) -> Result<Vec<(ObjectKey, Debt)>> {
        let start = past_prefix(&Table::Debts.of(link.as_bucket(), after));
        let rows = self.meta.scan(Scan::prefix(Table::Debts.prefix(link.as_bucket(), ""), BACKGROUND_STEP).from(start));
        rows.await?.iter().map(|row| Ok((ObjectKey::new(keys::object_key(&row.key)?)?, row.record()?))).collect()
    }

    /// How many debts the link has, and how many of them are set aside.
    pub async fn backlog(&self, link: LinkId) -> Result<(u64, u64)> {
        let counters = self.meta.read_each([link.debt_count(), link.set_aside_count()].map(Read::Counter)).await?;
        let [all, aside] = counters.map(|rows| rows.first().map_or(Ok(0), Row::count));
        Ok((all?.max(0).cast_unsigned(), aside?.max(0).cast_unsigned()))
    }

    pub fn settlement<'s>(&'s self, bucket: &'s Bucket, link: LinkId) -> Settlement<'s> {
        Settlement { engine: self, bucket, link, batch: Batch::freeing_space() }
    }

    pub async fn subject(&self, bucket: &Bucket, key: &ObjectKey, stamp: Stamp) -> Result<Subject> {
        let find = || async move { Ok(self.find_stamped(bucket, key, stamp, true).await?.0.stamped(stamp)) };
        if let Some(object) = self.pinned(find).await? {
            return Ok(Subject::Live(Box::new(object)));
        }
        // A version that has come back meanwhile has a new debt.
        let tombstone = self.meta.get(keys::stamped(Table::Tombstones, bucket.id, key.as_str(), stamp)).await?;
        Ok(Subject::Gone(tombstone.map(|row| row.record()).transpose()?))
    }

    /// Whether a version with this id was here and has been deleted for good.
    pub async fn was_destroyed(&self, bucket: &Bucket, key: &ObjectKey, id: VersionId) -> Result<bool> {
        let Some(stamp) = id.stamp() else { return Ok(false) };
        Ok(self.meta.get(keys::stamped(Table::Tombstones, bucket.id, key.as_str(), stamp)).await?.is_some())
    }

    /// The value of `x-amz-replication-status`.
    pub async fn replication_status(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        version: &Version,
    ) -> Result<Option<&'static str>> {
        if version.is_replica() {
            return Ok(Some("REPLICA"));
        }
        let mut status = None;
        for link in bucket.links().iter().filter(|link| link.covers(key, version)) {
            let debt =
                self.meta.scan(Scan::prefix(debts_of_version(link.id, key, version.summary.stamp), 1)).await?.pop();
            match debt.map(Owed::from_row).transpose()? {
                Some(owed) if owed.debt.failure.is_some() => return Ok(Some("FAILED")),
                Some(_) => status = Some("PENDING"),
                None if self.awaits_walk(bucket, link, key, version).await? => status = Some("PENDING"),
                None => status = status.or(Some("COMPLETED")),
            }
        }
        Ok(status)
    }

    /// Whether a target has yet to get the version. As on AWS, no lifecycle rule removes it until then.
    pub(in crate::engine) async fn is_owed(&self, bucket: &Bucket, key: &ObjectKey, version: &Version) -> Result<bool> {
        for link in bucket.links() {
            let debts = self.meta.scan(Scan::prefix(debts_of_version(link.id, key, version.summary.stamp), 1)).await?;
            if !debts.is_empty() || (link.covers(key, version) && self.awaits_walk(bucket, link, key, version).await?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn awaits_walk(&self, bucket: &Bucket, link: &Link, key: &ObjectKey, version: &Version) -> Result<bool> {
        let (state, saved) = (self.link_state(link.id).await?, bucket.replication.as_ref().map(|rules| rules.saved));
        let is_ahead = state.rules != saved || state.walk.is_some_and(|reached| *reached < *key.as_str());
        Ok(is_ahead && link.is_walked(version, saved.filter(|_| !state.is_resync)))
    }

    pub async fn link_state(&self, link: LinkId) -> Result<LinkState> {
        Ok(self.meta.get(link.state_row()).await?.map(|row| row.record()).transpose()?.unwrap_or_default())
    }
}

pub(super) fn debts_of_version(link: LinkId, key: &ObjectKey, stamp: Stamp) -> Vec<u8> {
    keys::stamped(Table::Debts, link.as_bucket(), key.as_str(), stamp)
}
