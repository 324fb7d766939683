//! Walks that no write waits for: all that a target should have, and the rows that nothing needs any more.

use std::collections::BTreeSet;

use super::links::Link;
use super::records::{Cause, Debt, LINK_STATES, LinkId, Tombstone};
use crate::engine::keys::{self, Table};
use crate::engine::lifecycle::KEYS_PER_STEP;
use crate::engine::records::{Summary, Version};
use crate::engine::{Bucket, BucketId, Engine, ObjectKey, Result, Time};
use crate::limits::{BACKGROUND_STEP, CLOCK_SKEW};
use crate::meta::{Batch, Key, Read, Row, Scan, past_prefix};

/// All that have rows of a key's versions.
const TABLES: [Table; 4] = [Table::Current, Table::Markers, Table::Older, Table::Tombstones];
/// Keys that share a read, which is a trip to another thread or to the database. One with more rows gets its own.
const KEYS_PER_READ: usize = 32;
const FEW_ROWS: usize = 16;

fn scans_of(bucket: &Bucket, key: &str, limit: usize) -> [Scan; TABLES.len()] {
    TABLES.map(|table| Scan::prefix(table.of(bucket.id, key), limit))
}

impl Engine {
    /// For each of the next keys after `after`, a debt for all that the link covers, oldest version first.
    pub async fn survey(&self, bucket: &Bucket, link: &Link, after: &str) -> Result<Vec<(ObjectKey, Vec<Debt>)>> {
        self.survey_for(bucket, link, after, None).await
    }

    /// With `saved`, only what rules that were saved then have yet to see to.
    pub async fn survey_for(
        &self,
        bucket: &Bucket,
        link: &Link,
        after: &str,
        saved: Option<Time>,
    ) -> Result<Vec<(ObjectKey, Vec<Debt>)>> {
        let tables = [Table::Current, Table::Markers, Table::Tombstones];
        let (found, mut surveyed) = (self.keys_in(bucket, tables, after, KEYS_PER_STEP).await?, Vec::new());
        for keys in found.chunks(KEYS_PER_READ) {
            let scans = keys.iter().flat_map(|key| scans_of(bucket, key, FEW_ROWS));
            let answers = self.meta.read(scans.map(Read::Scan).collect()).await?;
            for (key, pages) in keys.iter().zip(answers.chunks(TABLES.len())) {
                let (key, mut debts) = (ObjectKey::new(key.clone())?, Vec::new());
                let note = |row: &Row| self.debt_for(link, &key, row, saved).map(|debt| debts.extend(debt));
                if pages.iter().all(|rows| rows.len() < FEW_ROWS) {
                    pages.iter().flatten().try_for_each(note)?;
                } else {
                    self.each_row_of(bucket, &key, note).await?;
                }
                debts.sort_by_key(|debt| debt.stamp);
                surveyed.push((key, debts));
            }
        }
        Ok(surveyed)
    }

    /// For a row of one of `TABLES`, if the link covers it.
    fn debt_for(&self, link: &Link, key: &ObjectKey, row: &Row, saved: Option<Time>) -> Result<Option<Debt>> {
        let (id, stamp, since, cause, is_covered) = if row.key.first() == Some(&(Table::Tombstones as u8)) {
            let gone: Tombstone = row.record()?;
            (gone.id, gone.version, gone.time, Cause::Deleted, link.shares(key, &gone))
        } else {
            let version: Version = row.record()?;
            let Summary { id, stamp, modified, .. } = version.summary;
            // The debt holds the watermark before its version. A replica's time is by another clock.
            let skew = if version.is_replica() { CLOCK_SKEW.as_secs().cast_signed() * 1000 } else { 0 };
            let since = Time(modified.0.saturating_sub(skew)).min(self.now());
            (id, stamp, since, Cause::Surveyed, link.covers(key, &version) && link.is_walked(&version, saved))
        };
        Ok(is_covered.then_some(Debt { id, stamp, since, cause, failure: None }))
    }

    /// The first pages come from one snapshot, so that a version which moves between the tables is not missed.
    async fn each_row_of(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let scans = scans_of(bucket, key.as_str(), BACKGROUND_STEP);
        for (mut rows, scan) in self.meta.read_each(scans.clone().map(Read::Scan)).await?.into_iter().zip(scans) {
            loop {
                rows.iter().try_for_each(&mut take)?;
                let Some(last) = rows.last().filter(|_| rows.len() == scan.limit) else { break };
                rows = self.meta.scan(scan.clone().after(&last.key)).await?;
            }
        }
        Ok(())
    }

    /// The links that have rows, with one seek for each.
    pub async fn stored_links(&self) -> Result<BTreeSet<LinkId>> {
        let mut links = BTreeSet::new();
        for table in [LINK_STATES, Table::Debts as u8, Table::Copies as u8] {
            let mut scan = Scan::prefix(vec![table], 1);
            while let Some(row) = self.meta.scan(scan.clone()).await?.pop() {
                let id = keys::bucket_in(&row.key)?.0;
                links.insert(LinkId(id));
                scan = scan.from(past_prefix(&[&[table], &id.to_be_bytes()[..]].concat()));
            }
        }
        Ok(links)
    }

    /// A batch that drops some rows of a link that no rule names. It has no writes once they are all gone.
    pub async fn remains_of(&self, link: LinkId) -> Result<Batch> {
        let prefixes = [Table::Debts.prefix(link.as_bucket(), ""), link.copy_rows(), link.state_row()];
        let [debts, copies, state] =
            self.meta.read_each(prefixes.map(|prefix| Read::Scan(Scan::prefix(prefix, BACKGROUND_STEP)))).await?;
        let mut batch = Batch::freeing_space();
        for row in &debts {
            batch.add(link.debt_count(), -1);
            batch.add(link.set_aside_count(), -i64::from(row.record::<Debt>()?.failure.is_some()));
        }
        [debts, copies, state].iter().flatten().for_each(|row| batch.take(row));
        Ok(batch)
    }

    /// Drops the tombstones after `after` that `may_go`, by bucket and time. Returns where to go on.
    pub async fn drop_tombstones(&self, after: &[u8], may_go: impl Fn(BucketId, Time) -> bool) -> Result<Option<Key>> {
        let rows = self.meta.scan(Scan::prefix(vec![Table::Tombstones as u8], BACKGROUND_STEP).after(after)).await?;
        let mut batch = Batch::freeing_space();
        for row in &rows {
            if may_go(keys::bucket_in(&row.key)?, row.record::<Tombstone>()?.time) {
                batch.take(row);
            }
        }
        if !batch.writes.is_empty() {
            self.commit(batch).await?;
        }
        Ok(rows.last().map(|row| row.key.to_vec()))
    }
}
