//! How far each of this server's last runs took its change log. By that a sender tells a target that has only been
//! restarted from one that was started on an older copy of its store, however much it has been written to since.

use minicbor::{Decode, Encode};

use super::Replicator;
use super::limits::REMEMBERED_RUNS;
use super::wire::Standing;
use crate::engine::records::Versioning;
use crate::engine::replica::records::{Mark, RUNS};
use crate::engine::{Bucket, Result};
use crate::meta::{Batch, Record};

/// The random id of each run, and the length of the log when it began, oldest first.
#[derive(Clone, Default, Encode, Decode)]
pub struct Runs(#[n(0)] pub Vec<(u64, u64)>);

impl Record for Runs {
    const VERSION: u8 = 1;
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
    pub fn mark(&self, bucket: &Bucket) -> Mark {
        let head = self.parts.meta.log_bounds().1;
        Mark { epoch: head.epoch, bucket: bucket.id, run: self.run.0, changes: head.sequence }
    }

    pub async fn standing(&self, bucket: &Bucket) -> Result<Standing> {
        let (runs, is_versioned) = (self.runs().await?.clone(), bucket.versioning == Versioning::Enabled);
        Ok(Standing { mark: self.mark(bucket), runs, is_versioned, has_lock: bucket.lock.is_some() })
    }

    /// A store that has never been a target keeps none.
    pub(super) async fn note_run(&self) -> Result<()> {
        if self.parts.meta.get(RUNS.into()).await?.is_some() { self.runs().await.map(drop) } else { Ok(()) }
    }

    async fn runs(&self) -> Result<&Runs> {
        let stored = || async {
            let row = self.parts.meta.get(RUNS.into()).await?;
            let Runs(mut runs) = row.map(|row| row.record()).transpose()?.unwrap_or_default();
            runs.retain(|run| *run != self.run);
            runs.push(self.run);
            let (runs, mut batch) =
                (Runs(runs.split_off(runs.len().saturating_sub(REMEMBERED_RUNS))), Batch::freeing_space());
            batch.put(RUNS.into(), &runs);
            self.parts.engine.commit(batch).await.map(|_| runs)
        };
        self.runs.get_or_try_init(stored).await
    }
}
