//! Works out what the rules remove from a key. The worker and the preview both use this, so they cannot disagree.

use super::rules::{Standing, midnight_after};
use crate::engine::history::Stored;
use crate::engine::keys::{self, Table};
use crate::engine::locks::Guard;
use crate::engine::records::UploadRecord;
use crate::engine::settings::Lifecycle;
use crate::engine::{Bucket, Engine, ObjectKey, Result, Time, UploadId, VersionId};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Read, Row, Scan, past_prefix};

/// Keys that one step of a walk through a bucket takes, at most.
const KEYS_PER_STEP: usize = 256;

pub struct Planned {
    pub key: String,
    pub what: Doomed,
    pub size: u64,
    pub rule: String,
    pub due: Time,
    /// Whether a lock or the write-once mode keeps it all the same.
    pub is_protected: bool,
    pub(super) row: Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doomed {
    /// The current object of a versioned bucket. It gets a delete marker in front of it.
    Hidden(VersionId),
    Object(VersionId),
    Marker(VersionId),
    Upload(UploadId),
}

#[derive(Default)]
pub(super) struct Plan {
    pub due: Vec<Planned>,
    /// When the key needs its next visit, whatever becomes of what is due.
    pub next: Option<Time>,
    /// The most removals to plan. A preview has no limit, and lists what is protected too.
    most: Option<usize>,
}

impl Plan {
    fn is_full(&self) -> bool {
        self.most.is_some_and(|most| self.due.len() >= most)
    }

    fn revisit(&mut self, time: Time) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
    }
}

impl Engine {
    /// What these rules would have made due by `at`, among the next keys after `after`, and the last key looked at.
    /// That is `None` once the bucket's end is reached. Nothing is changed.
    pub async fn preview_lifecycle(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        at: Time,
        after: &str,
    ) -> Result<(Vec<Planned>, Option<String>)> {
        let mut keys = self.keys_after(bucket, after).await?;
        let mut planned = Vec::new();
        for key in &keys {
            planned.extend(self.plan(bucket, rules, key, at, None).await?.due);
        }
        Ok((planned, keys.pop()))
    }

    /// The next keys that have a version or an upload.
    pub(super) async fn keys_after(&self, bucket: &Bucket, after: &str) -> Result<Vec<String>> {
        // A key with older versions has a current one too.
        let reads = [Table::Current, Table::Markers, Table::Uploads].map(|table| {
            Read::Scan(
                Scan::prefix(table.prefix(bucket.id, ""), KEYS_PER_STEP).from(past_prefix(&table.of(bucket.id, after))),
            )
        });
        let rows = self.meta.read_each(reads).await?;
        let mut found = rows.iter().flatten().map(|row| keys::object_key(&row.key)).collect::<Result<Vec<_>>>()?;
        found.sort_unstable();
        // Beyond this, a table whose scan was cut short may have keys that were not read.
        found.truncate(KEYS_PER_STEP);
        found.dedup();
        Ok(found)
    }

    /// Stops early, asking for another visit at once, when `most` removals are planned.
    pub(super) async fn plan(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        key: &str,
        at: Time,
        most: Option<usize>,
    ) -> Result<Plan> {
        let mut plan = Plan { most, ..Plan::default() };
        self.plan_versions(bucket, rules, key, at, &mut plan).await?;
        if !rules.rules.iter().any(|rule| rule.abort_uploads_after_days.is_some()) {
            return Ok(plan);
        }
        // A key's uploads come oldest first.
        for row in self
            .meta
            .scan(Scan::prefix(Table::Uploads.of(bucket.id, key), most.map_or(usize::MAX, |most| most + 1)))
            .await?
        {
            let upload: UploadRecord = row.record()?;
            match rules.abortion(key, upload.initiated) {
                Some((due, rule)) if due <= at && !plan.is_full() => {
                    let (key, what, rule) = (key.into(), Doomed::Upload(upload.id), rule.id.clone());
                    plan.due.push(Planned { key, what, size: 0, rule, due, is_protected: false, row });
                }
                Some((due, _)) => plan.revisit(due.max(at)),
                None => {}
            }
        }
        Ok(plan)
    }

    async fn plan_versions(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        key: &str,
        at: Time,
        plan: &mut Plan,
    ) -> Result<()> {
        let Some(latest) = self.find(bucket, &ObjectKey::new(key.into())?, None, false).await?.latest else {
            return Ok(());
        };
        let mut scan = Scan::prefix(Table::Older.of(bucket.id, key), BACKGROUND_STEP);
        let mut older = if bucket.has_history() { self.meta.scan(scan.clone()).await? } else { Vec::new() };
        let (mut since, mut newer) = (latest.summary().modified, 0);
        self.consider(bucket, rules, key, (latest, Standing::Current { is_alone: older.is_empty() }), at, plan);

        while let Some(last) = older.last() {
            scan = scan.after(&last.key);
            let is_last_page = older.len() < scan.limit;
            for row in older {
                if plan.is_full() {
                    plan.revisit(at);
                    return Ok(());
                }
                let stored = Stored::from_row(row)?;
                let standing = Standing::Noncurrent { since, newer };
                (since, newer) = (stored.summary().modified, newer + u32::from(!stored.summary().is_marker()));
                self.consider(bucket, rules, key, (stored, standing), at, plan);
            }
            older = if is_last_page { Vec::new() } else { self.meta.scan(scan.clone()).await? };
        }
        Ok(())
    }

    fn consider(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        key: &str,
        (stored, standing): (Stored, Standing),
        at: Time,
        plan: &mut Plan,
    ) {
        let Some((due, rule)) = rules.due(key, &stored.version, standing) else { return };
        if due > at {
            return plan.revisit(due);
        }
        let (summary, attributes) = (&stored.version.summary, &stored.version.attributes);
        let what = match standing {
            _ if summary.is_marker() => Doomed::Marker(summary.id),
            Standing::Current { .. } if bucket.has_history() => Doomed::Hidden(summary.id),
            _ => Doomed::Object(summary.id),
        };
        // A delete marker takes nothing from a locked version.
        let guard = Guard { now: at, ..self.guard(false) };
        let is_protected =
            self.worm || (!matches!(what, Doomed::Hidden(_)) && guard.allow_destroying(attributes).is_err());
        // Releasing a legal hold books a visit itself. The write-once mode can end with any restart.
        match attributes.retention.filter(|retention| retention.until > at) {
            _ if self.worm => plan.revisit(midnight_after(at, 0)),
            Some(retention) if is_protected => plan.revisit(retention.until),
            _ => {}
        }
        if is_protected && plan.most.is_some() {
            return;
        }
        plan.due.push(Planned {
            key: key.into(),
            what,
            size: summary.size,
            rule: rule.id.clone(),
            due,
            is_protected,
            row: stored.row,
        });
    }
}
