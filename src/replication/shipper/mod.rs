//! Works off one link's debts for as long as its target answers, and keeps its watermark.
//!
//! Keys come from the dispatcher, from sweeps through the debts, and from walks through the bucket. Each has a time that
//! its debts are no older than, so the watermark is the least of those, of the horizon, and of the last probe.

mod queue;
mod scans;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use self::queue::Queue;
use self::scans::Sweeps;
use self::watch::Watch;
use super::Replicator;
use super::errand::{Errand, Report};
use super::limits::{PROBE_PAUSE, SAVE_INTERVAL, TOMBSTONE_CALM};
use super::post::Post;
use super::probe::Probe;
use super::route::{Failure, Route};
use crate::engine::replica::records::Witness;
use crate::engine::replica::{LinkId, LinkState};
use crate::engine::{Engine, Error, Result, Time, Worker};
use crate::meta::Batch;

/// After a failure of the index, a shipper starts again from what is stored.
pub struct Shipping {
    pub replicator: Arc<Replicator>,
    pub post: Arc<Post>,
}

#[async_trait]
impl Worker for Shipping {
    fn name(&self) -> &'static str {
        "replication"
    }

    async fn step(&mut self) -> Result<bool> {
        let (engine, id) = (self.replicator.parts.engine.clone(), self.post.current.lock().1.id);
        let mut state = engine.link_state(id).await?;
        if let Some(row) = self.replicator.parts.meta.get(id.witness_row()).await? {
            self.post.witness.lock().get_or_insert(row.record()?);
        }
        state.watermark = self.post.health.lock().report.watermark.or(state.watermark);
        let (replicator, post, (queue, sweeps, watch, tasks)) =
            (self.replicator.clone(), self.post.clone(), Default::default());
        let mut shipper =
            Shipper { replicator, post, engine, id, state, saved_at: Instant::now(), queue, sweeps, watch, tasks };
        loop {
            shipper.turn().await?;
        }
    }

    async fn wait(&mut self) {}
}

enum Done {
    /// With when it began.
    Probe(Time, Probe),
    Errand(Box<Errand>, Result<Report>),
}

struct Shipper {
    replicator: Arc<Replicator>,
    post: Arc<Post>,
    engine: Arc<Engine>,
    id: LinkId,
    state: LinkState,
    saved_at: Instant,
    queue: Queue,
    sweeps: Sweeps,
    watch: Watch,
    tasks: JoinSet<Done>,
}

impl Shipper {
    fn route(&self) -> Result<Route, Failure> {
        let (bucket, link) = self.post.current.lock().clone();
        Ok(Route { witness: self.post.witness.clone(), ..Route::new(&self.replicator, bucket, link)? })
    }

    async fn turn(&mut self) -> Result<()> {
        if self.post.is_urgent.swap(false, Ordering::Relaxed) {
            self.watch.hurry();
            self.sweeps.hurry();
        }
        // Read before the inbox and the rules, so that it covers nothing that they lack.
        let horizon = Time(self.replicator.horizon.load(Ordering::Acquire));
        self.empty_inbox();
        self.follow_rules().await?;
        self.start_probe();
        let mut has_more = false;
        if let (true, Ok(route)) = (self.watch.is_clear(), self.route()) {
            has_more = self.scan(&route).await?;
            self.start_errands(&route);
        }
        self.publish(horizon).await?;

        let sweep = self.sweeps.due().filter(|&due| due > Instant::now());
        let deadline = [sweep, self.watch.due()].into_iter().flatten().fold(Instant::now() + PROBE_PAUSE, Instant::min);
        let done = tokio::select! {
            biased;
            Some(done) = self.tasks.join_next() => done?,
            () = tokio::task::yield_now(), if has_more => return Ok(()),
            () = self.post.wake.notified() => return Ok(()),
            () = sleep_until(deadline) => return Ok(()),
        };
        match done {
            Done::Probe(began, probe) => self.end_probe(began, probe).await,
            Done::Errand(errand, report) => {
                self.end_errand(*errand, report?);
                Ok(())
            }
        }
    }

    fn empty_inbox(&mut self) {
        let inbox = std::mem::take(&mut *self.post.inbox.lock());
        let mut has_gap = inbox.has_gap;
        for (key, since) in inbox.keys {
            has_gap |= self.watch.is_down() || !self.queue.push(key, since);
        }
        if has_gap {
            self.sweeps.demand();
        }
    }

    fn start_errands(&mut self, route: &Route) {
        let is_foreign = *self.post.witness.lock() == Some(Witness::Foreign);
        while let Some((lane, keys, is_last_chance)) = self.queue.next_errand() {
            let errand = Box::new(Errand { route: route.clone(), is_foreign, lane, keys, is_last_chance });
            self.tasks.spawn(async move {
                let report = errand.run().await;
                Done::Errand(errand, report)
            });
        }
    }

    fn end_errand(&mut self, errand: Errand, Report { rests, last_error }: Report) {
        let left = self.queue.end_errand(errand.lane, errand.keys, rests);
        if let Some(since) = left.since {
            self.sweeps.leave_behind(since, left.is_passing);
        }
        // Nothing more is sent until a probe has shown that the fault is not the target's.
        if left.has_failed_passing {
            self.watch.doubt();
        }
        if let Some(error) = last_error {
            self.post.health.lock().report.last_error = Some((self.engine.now(), error));
        }
    }

    async fn publish(&mut self, horizon: Time) -> Result<()> {
        let bounds = [self.sweeps.oldest(), self.queue.oldest(), self.state.walk.as_ref().map(|_| Time(0))];
        let reached = bounds.into_iter().flatten().fold(horizon.min(self.watch.confirmed()), Time::min);
        self.state.watermark = self.state.watermark.max(Some(reached).filter(|&reached| reached > Time(0)));
        {
            let mut health = self.post.health.lock();
            (health.report.watermark, health.report.rules) = (self.state.watermark, self.state.rules);
            let calm_from = self.engine.now().timestamp().checked_sub(TOMBSTONE_CALM).ok().map(Time::from);
            if !self.watch.is_clear() || self.state.watermark < calm_from {
                health.troubled_at = Instant::now();
            }
        }
        if self.saved_at.elapsed() < SAVE_INTERVAL { Ok(()) } else { self.save(Batch::freeing_space()).await }
    }

    /// Commits the link's state along with `batch`.
    async fn save(&mut self, mut batch: Batch) -> Result<()> {
        batch.put(self.id.state_row(), &self.state);
        self.saved_at = Instant::now();
        self.engine.commit(batch).await?.then_some(()).ok_or(Error::Contended)
    }
}
