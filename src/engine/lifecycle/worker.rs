//! Makes the visits that are due, and walks through buckets whose rules are new.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::plan::{Doomed, KEYS_PER_STEP, Planned, Purpose};
use super::{book_at, queue_move};
use crate::engine::records::{Event, Visit};
use crate::engine::{Bucket, Engine, Error, NewObject, ObjectKey, Result, Time, Worker, keys, uploads};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Row, Scan, Write};

const PAUSE: Duration = Duration::from_secs(2);
const VISITS_PER_STEP: usize = 128;
/// While readers keep the server busy, since some of them wait for each step.
const VISITS_AMONG_READERS: usize = 16;
/// A visit is booked before its batch commits, so it can appear this many milliseconds behind those already made.
const LATE_BOOKING: i64 = 10 * 60 * 1000;

/// Milliseconds until a version that a target is still owed is looked at again.
const REPLICATION_RECHECK: i64 = 10 * 60 * 1000;

pub struct LifecycleWorker {
    engine: Arc<Engine>,
    /// No visit is left before this, so the rows that were deleted there are not read through again.
    done: Time,
    /// The last row taken since the worker last caught up.
    resume: Option<Row>,
    is_among_readers: bool,
}

impl LifecycleWorker {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, done: Time(0), resume: None, is_among_readers: false }
    }

    fn visits_per_step(&self) -> usize {
        if self.is_among_readers { VISITS_AMONG_READERS } else { VISITS_PER_STEP }
    }

    async fn make_visits(&mut self) -> Result<bool> {
        let now = self.engine.now();
        let (start, end) = (keys::visits_from(self.done), keys::visits_from(Time(now.0 + 1)));
        let scan = Scan { start, end, limit: self.visits_per_step(), rollup: None };
        let mut rows = self.engine.meta.scan(self.resume.iter().fold(scan, |scan, row| scan.after(&row.key))).await?;
        if rows.is_empty() {
            (self.done, self.resume) = (Time(now.0 - LATE_BOOKING), None);
            return Ok(false);
        }
        let visits = rows.iter().map(async |row| {
            let Visit { bucket, name, key } = row.record()?;
            let mut batch = Batch::freeing_space();
            batch.take(row);
            if let Some(bucket) = self.engine.bucket_with_rules(&name, bucket).await? {
                self.engine.visit(bucket, &key, &mut batch).await?;
            }
            self.commit(batch).await
        });
        if try_join_all(visits).await?.into_iter().all(|is_committed| is_committed) {
            self.resume = rows.pop();
        }
        Ok(true)
    }

    /// Takes every bucket that has new rules one step further.
    async fn walk_buckets(&self) -> Result<bool> {
        let rows = self.engine.meta.scan(Scan::prefix(vec![keys::WALKS], BACKGROUND_STEP)).await?;
        for row in &rows {
            let walk: Visit = row.record()?;
            let mut batch = Batch::freeing_space();
            batch.take(row);
            if let Some(bucket) = self.engine.bucket_with_rules(&walk.name, walk.bucket).await? {
                let limit = if self.is_among_readers { VISITS_AMONG_READERS } else { KEYS_PER_STEP };
                let mut keys = self.engine.keys_after(&bucket, &walk.key, limit).await?;
                let visits = keys.iter().map(async |key| {
                    let mut booked = Batch::default();
                    self.engine.visit(bucket.clone(), key, &mut booked).await.map(|()| booked.writes)
                });
                batch.writes.extend(try_join_all(visits).await?.into_iter().flatten());
                if let Some(key) = keys.pop() {
                    batch.put(row.key.to_vec(), &Visit { key, ..walk });
                }
            }
            self.commit(batch).await?;
        }
        Ok(!rows.is_empty())
    }

    /// Commits the batch that ends a visit or a step of a walk.
    async fn commit(&self, batch: Batch) -> Result<bool> {
        let queues_moves =
            batch.writes.iter().any(|write| matches!(write, Write::Put { key, .. } if key[0] == keys::MOVES));
        let outcome = self.engine.commit(batch).await;
        // Also after an error, since the batch may have been stored all the same.
        self.engine.has_new_moves.fetch_or(queues_moves, Ordering::AcqRel);
        outcome
    }
}

impl Engine {
    /// Removes what is due from the key, and adds its moves and its next visit to `batch`.
    async fn visit(&self, bucket: Bucket, key: &str, batch: &mut Batch) -> Result<()> {
        let Some(rules) = &bucket.lifecycle else { return Ok(()) };
        let (now, key) = (self.now(), ObjectKey::new(key.into())?);
        let _queued = self.lock_key(bucket.id, &key).await;
        let mut plan = self.plan(&bucket, rules, key.as_str(), now, Purpose::Visit).await?;
        // The current version goes last, since hiding it would change where the others stand.
        for planned in plan.due.iter().rev() {
            if self.waits_for_replication(&bucket, &key, planned).await? {
                let again = Time(now.0 + REPLICATION_RECHECK);
                plan.next = Some(plan.next.filter(|&next| next > now).map_or(again, |next| next.min(again)));
                continue;
            }
            match self.expire(bucket.clone(), &key, planned).await {
                Ok(true) => {
                    tracing::debug!(bucket = %bucket.name, key = key.as_str(), what = ?planned.what, rule = planned.rule, "expired")
                }
                Err(Error::NoSuchBucket) => return Ok(()),
                Ok(false) | Err(Error::Retained(_) | Error::OnLegalHold) => plan.next = Some(Time(now.0 + 1000)),
                Err(error) => return Err(error),
            }
        }
        plan.routes.iter().for_each(|&route| queue_move(&bucket, key.as_str(), route, batch));
        if let Some(next) = plan.next {
            book_at(&bucket, key.as_str(), next.max(Time(now.0 + 1)), batch);
        }
        Ok(())
    }

    async fn waits_for_replication(&self, bucket: &Bucket, key: &ObjectKey, planned: &Planned) -> Result<bool> {
        let removes = matches!(planned.what, Doomed::Object(_) | Doomed::Marker(_));
        Ok(removes && !bucket.links().is_empty() && self.is_owed(bucket, key, &planned.row.record()?).await?)
    }

    /// Commits only while the row and the bucket's rules are still those that the plan was made from.
    async fn expire(&self, mut bucket: Bucket, key: &ObjectKey, planned: &Planned) -> Result<bool> {
        let mut batch = Batch::freeing_space();
        batch.check_row(&planned.row);
        match planned.what {
            Doomed::Upload(_) => {
                uploads::end(&planned.row, &mut batch)?;
                self.commit_in(&mut bucket, batch).await
            }
            Doomed::Moved(..) => Err(Error::Internal("a visit planned a move of its own".into())),
            Doomed::Hidden(_) => {
                let mut new = NewObject::plain(bucket.clone(), key.clone(), bucket.owner);
                Ok(self.try_push_marker(&mut new, batch, Event::ExpiryMarkerCreated).await?.is_some())
            }
            Doomed::Object(id) | Doomed::Marker(id) => {
                let found = self.find(&bucket, key, Some(id), false).await?;
                self.try_destroy(&mut bucket, key, found, Some(id), (batch, Event::Expired), false).await
            }
        }
    }
}

#[async_trait]
impl Worker for LifecycleWorker {
    fn name(&self) -> &'static str {
        "lifecycle"
    }

    async fn step(&mut self) -> Result<bool> {
        let began = self.engine.demand.mark();
        let has_more = self.walk_buckets().await? | self.make_visits().await?;
        self.is_among_readers = has_more && self.engine.demand.give_way(began, self.visits_per_step()).await;
        Ok(has_more)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(PAUSE).await;
    }
}
