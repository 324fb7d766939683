//! Works out what the rules do to a key. The workers and the preview all use this, so they cannot disagree.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Route;
use super::rules::{Standing, midnight_after};
use crate::engine::history::Stored;
use crate::engine::keys::{self, Table};
use crate::engine::locks::Guard;
use crate::engine::records::UploadRecord;
use crate::engine::settings::{Lifecycle, Rule, StorageClass};
use crate::engine::{Bucket, Engine, ObjectKey, Result, Time, UploadId, VersionId};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Read, Row, Scan, past_prefix};

/// Keys that one step of a walk through a bucket takes, at most.
pub(in crate::engine) const KEYS_PER_STEP: usize = 256;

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
    /// An object that goes to this storage class.
    Moved(VersionId, StorageClass),
}

/// What a plan lists as due.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Everything, and what is protected too.
    Preview,
    /// One step's worth of removals.
    Visit,
    /// One step's worth of transitions.
    Moves(Route),
}

pub(super) struct Plan {
    pub due: Vec<Planned>,
    /// Of the transitions that are due, listed or not.
    pub routes: BTreeSet<Route>,
    /// When the key needs its next visit, whatever becomes of what is due.
    pub next: Option<Time>,
    purpose: Purpose,
    at: Time,
}

impl Plan {
    pub fn is_full(&self) -> bool {
        self.purpose != Purpose::Preview && self.due.len() >= BACKGROUND_STEP
    }

    fn list(&mut self, key: &str, stored: &Stored, what: Doomed, (due, rule): (Time, &Rule), is_protected: bool) {
        let (size, rule, row) = (stored.summary().size, rule.id.clone(), stored.row.clone());
        self.due.push(Planned { key: key.into(), what, size, rule, due, is_protected, row });
    }

    /// Of the transitions that are due, the one to the coldest class is made.
    fn consider_moving(&mut self, rules: &Lifecycle, key: &str, stored: &Stored, standing: Standing) {
        let (due, later): (Vec<_>, _) =
            rules.transitions(key, &stored.version, standing).partition(|&(time, ..)| time <= self.at);
        later.into_iter().for_each(|(time, ..)| self.revisit(time));
        let Some((time, rule, to)) = due.into_iter().max_by_key(|&(time, _, to)| (to.depth(), Reverse(time))) else {
            return;
        };
        let route = Route { from: stored.summary().class, to };
        self.routes.insert(route);
        if [Purpose::Preview, Purpose::Moves(route)].contains(&self.purpose) {
            self.list(key, stored, Doomed::Moved(stored.summary().id, to), (time, rule), false);
        }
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
        let mut keys = self.keys_after(bucket, after, KEYS_PER_STEP).await?;
        let mut planned = Vec::new();
        for key in &keys {
            planned.extend(self.plan(bucket, rules, key, at, Purpose::Preview).await?.due);
        }
        Ok((planned, keys.pop()))
    }

    /// The next keys that have a version or an upload.
    pub(super) async fn keys_after(&self, bucket: &Bucket, after: &str, limit: usize) -> Result<Vec<String>> {
        // A key with older versions has a current one too.
        self.keys_in(bucket, [Table::Current, Table::Markers, Table::Uploads], after, limit).await
    }

    /// The next keys that have a row in one of the tables.
    pub(in crate::engine) async fn keys_in(
        &self,
        bucket: &Bucket,
        tables: [Table; 3],
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let reads = tables.map(|table| {
            Read::Scan(Scan::prefix(table.prefix(bucket.id, ""), limit).from(past_prefix(&table.of(bucket.id, after))))
        });
        let rows = self.meta.read_each(reads).await?;
        let mut found = rows.iter().flatten().map(|row| keys::object_key(&row.key)).collect::<Result<Vec<_>>>()?;
        found.sort_unstable();
        // Beyond this, a table whose scan was cut short may have keys that were not read.
        found.truncate(limit);
        found.dedup();
        Ok(found)
    }

    /// Stops early, asking for another visit at once, when the plan is full.
    pub(super) async fn plan(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        key: &str,
        at: Time,
        purpose: Purpose,
    ) -> Result<Plan> {
        let mut plan = Plan { due: Vec::new(), routes: BTreeSet::new(), next: None, purpose, at };
        self.plan_versions(bucket, rules, key, &mut plan).await?;
        let most = match purpose {
            _ if rules.rules.iter().all(|rule| rule.abort_uploads_after_days.is_none()) => return Ok(plan),
            Purpose::Moves(_) => return Ok(plan),
            Purpose::Visit => BACKGROUND_STEP + 1,
            Purpose::Preview => usize::MAX,
        };
        // A key's uploads come oldest first.
        for row in self.meta.scan(Scan::prefix(Table::Uploads.of(bucket.id, key), most)).await? {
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

    async fn plan_versions(&self, bucket: &Bucket, rules: &Lifecycle, key: &str, plan: &mut Plan) -> Result<()> {
        let Some(latest) = self.find(bucket, &ObjectKey::new(key.into())?, None, false).await?.latest else {
            return Ok(());
        };
        let mut scan = Scan::prefix(Table::Older.of(bucket.id, key), BACKGROUND_STEP);
        let mut older = if bucket.has_history() { self.meta.scan(scan.clone()).await? } else { Vec::new() };
        let (mut since, mut newer) = (latest.summary().modified, 0);
        self.consider(bucket, rules, key, &latest, Standing::Current { is_alone: older.is_empty() }, plan);

        while let Some(last) = older.last() {
            scan = scan.after(&last.key);
            let is_last_page = older.len() < scan.limit;
            for row in older {
                if plan.is_full() {
                    plan.revisit(plan.at);
                    return Ok(());
                }
                let stored = Stored::from_row(row)?;
                let standing = Standing::Noncurrent { since, newer };
                (since, newer) = (stored.summary().modified, newer + u32::from(!stored.summary().is_marker()));
                self.consider(bucket, rules, key, &stored, standing, plan);
            }
            older = if is_last_page { Vec::new() } else { self.meta.scan(scan.clone()).await? };
        }
        Ok(())
    }

    /// Expiry wins over a transition, unless the version is protected from it.
    fn consider(
        &self,
        bucket: &Bucket,
        rules: &Lifecycle,
        key: &str,
        stored: &Stored,
        standing: Standing,
        plan: &mut Plan,
    ) {
        let at = plan.at;
        let (due, rule) = match rules.due(key, &stored.version, standing) {
            Some((due, rule)) if due <= at => (due, rule),
            later => {
                later.into_iter().for_each(|(due, _)| plan.revisit(due));
                return plan.consider_moving(rules, key, stored, standing);
            }
        };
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
        if plan.purpose == Purpose::Preview || (plan.purpose == Purpose::Visit && !is_protected) {
            plan.list(key, stored, what, (due, rule), is_protected);
        }
        if is_protected {
            plan.consider_moving(rules, key, stored, standing);
        }
    }
}
