//! How far each of this server's last runs took its change log. By that a sender tells a target that has only been
//! restarted from one that was started on an older copy of its store, however much it has been written to since.
//!
//! On a shared index a run is a leader's term, and every gateway reads the current one from the row.

use minicbor::{Decode, Encode};

use super::Replicator;
use super::limits::REMEMBERED_RUNS;
use super::wire::Standing;
use crate::engine::records::Versioning;
use crate::engine::replica::records::{Mark, RUNS};
use crate::engine::{Bucket, Error, Result};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Row, records};

/// Stands for the start of a shared run until it is measured. That has to come after the run is stored, because
/// until then other gateways give marks of the run before.
const UNMEASURED: u64 = u64::MAX;

/// The random id of each run, and the length of the log when it began, oldest first.
#[derive(Clone, Default, Encode, Decode)]
pub struct Runs(#[n(0)] pub Vec<(u64, u64)>);

records!(Runs => 1);

impl Runs {
    fn followed_by(self, run: (u64, u64)) -> Self {
        let Self(mut runs) = self;
        runs.retain(|earlier| *earlier != run);
        runs.push(run);
        Self(runs.split_off(runs.len().saturating_sub(REMEMBERED_RUNS)))
    }
}

impl Standing {
    /// Whether the store still has all that it had at `known`.
    pub(super) fn has_kept(&self, known: Mark) -> bool {
        let mut from_then = self.runs.0.iter().skip_while(|(run, _)| *run != known.run);
        let end = from_then.next().map(|_| from_then.next().map_or(self.mark.changes, |(_, start)| *start));
        self.mark.is_of_same_bucket(known) && end.is_some_and(|end| end >= known.changes)
    }
}

impl Replicator {
    /// Only says which bucket it is, unless this process is alone with the index.
    pub(super) fn mark(&self, bucket: &Bucket) -> Mark {
        let head = self.parts.meta.log_bounds().1;
        Mark { epoch: head.epoch, bucket: bucket.id, run: self.run.0, changes: head.sequence }
    }

    /// It covers all that has been acknowledged.
    pub async fn receipt(&self, bucket: &Bucket) -> Result<Mark> {
        Ok(if self.parts.meta.is_shared() { self.standing(bucket).await?.mark } else { self.mark(bucket) })
    }

    pub async fn standing(&self, bucket: &Bucket) -> Result<Standing> {
        let (mark, runs) = if self.parts.meta.is_shared() {
            // The head comes first, so that it is within the run that is read.
            self.parts.meta.refresh_log().await?;
            let (mark, runs) = (self.mark(bucket), self.shared_runs(false).await?);
            (Mark { run: runs.0.last().map_or(0, |(run, _)| *run), ..mark }, runs)
        } else {
            let runs = self.own_runs().await?.clone();
            (self.mark(bucket), runs)
        };
        Ok(Standing {
            mark,
            runs,
            is_versioned: bucket.versioning == Versioning::Enabled,
            has_lock: bucket.lock.is_some(),
        })
    }

    /// Whether this server has given the mark, for this bucket.
    pub(super) async fn is_own(&self, mark: Mark, bucket: &Bucket) -> Result<bool> {
        if mark.bucket != bucket.id || !self.parts.meta.is_shared() {
            return Ok((mark.run, mark.bucket) == (self.run.0, bucket.id));
        }
        Ok(self.stored_runs().await?.1.0.iter().any(|(run, _)| *run == mark.run))
    }

    /// A store that has never been a target keeps none.
    pub(super) async fn note_run(&self) -> Result<()> {
        match self.parts.meta.get(RUNS.into()).await? {
            Some(_) if self.parts.meta.is_shared() => self.shared_runs(true).await.map(drop),
            Some(_) => self.own_runs().await.map(drop),
            None => Ok(()),
        }
    }

    async fn stored_runs(&self) -> Result<(Option<Row>, Runs)> {
        let row = self.parts.meta.get(RUNS.into()).await?;
        let runs = row.as_ref().map(Row::record).transpose()?.unwrap_or_default();
        Ok((row, runs))
    }

    async fn own_runs(&self) -> Result<&Runs> {
        let stored = || async {
            let (runs, mut batch) = (self.stored_runs().await?.1.followed_by(self.run), Batch::freeing_space());
            batch.put(RUNS.into(), &runs);
            self.parts.engine.commit(batch).await.map(|_| runs)
        };
        self.runs.get_or_try_init(stored).await
    }

    /// There is at least one, and all are measured.
    async fn shared_runs(&self, mut begins_one: bool) -> Result<Runs> {
        let meta = &self.parts.meta;
        for _ in 0..COMMIT_ATTEMPTS {
            let (row, mut runs) = self.stored_runs().await?;
            let is_new = match runs.0.last_mut() {
                Some((_, start)) if *start == UNMEASURED => {
                    meta.refresh_log().await?;
                    *start = meta.log_bounds().1.sequence;
                    false
                }
                Some(_) if !begins_one => return Ok(runs),
                _ => {
                    runs = runs.followed_by((u64::from_be_bytes(self.parts.entropy.bytes()), UNMEASURED));
                    true
                }
            };
            let mut batch = Batch::freeing_space();
            batch.check(RUNS.into(), row.map(|row| row.revision));
            batch.put(RUNS.into(), &runs);
            begins_one &= !(self.parts.engine.commit(batch).await? && is_new);
        }
        Err(Error::Contended)
    }
}
