//! The two scans that bring a shipper keys: a sweep finds stored debts, and a walk books them for a whole bucket.

use std::time::Duration;

use tokio::time::Instant;

use super::Shipper;
use crate::engine::{Result, Time};
use crate::limits::BACKGROUND_STEP;
use crate::meta::Batch;
use crate::replication::limits::{PASSING_RETRY, RETRY};
use crate::replication::route::Route;

pub struct Sweeps {
    /// The last key that the sweep under way has reached, and the age of what it is looking for.
    current: Option<(String, Time)>,
    /// When the next one is due, and the age of what it has to find.
    next: Option<(Instant, Time)>,
    pause: Duration,
    began: Instant,
}

impl Default for Sweeps {
    /// Nothing is known of the debts at first.
    fn default() -> Self {
        Self { current: None, next: Some((Instant::now(), Time(0))), pause: RETRY.0, began: Instant::now() }
    }
}

impl Sweeps {
    /// For debts of any age that the queue does not have.
    pub fn demand(&mut self) {
        (self.next, self.pause) = (Some((Instant::now(), Time(0))), RETRY.0);
    }

    pub fn leave_behind(&mut self, since: Time, is_passing: bool) {
        let due = Instant::now() + if is_passing { self.pause.min(PASSING_RETRY) } else { self.pause };
        self.next = Some(self.next.map_or((due, since), |(next, oldest)| (next.min(due), oldest.min(since))));
    }

    pub fn hurry(&mut self) {
        self.next = self.next.map(|(due, since)| (due.min(self.began + PASSING_RETRY), since));
    }

    pub fn due(&self) -> Option<Instant> {
        self.next.map(|(due, _)| due)
    }

    pub fn oldest(&self) -> Option<Time> {
        self.current.iter().map(|(_, since)| *since).chain(self.next.map(|(_, since)| since)).min()
    }
}

impl Shipper {
    /// New rules start a walk, for existing objects and for what earlier rules have left unsent.
    pub(super) async fn follow_rules(&mut self) -> Result<()> {
        let saved = self.post.current.lock().0.replication.as_ref().map(|replication| replication.saved);
        if std::mem::replace(&mut self.state.rules, saved) == saved {
            Ok(())
        } else {
            self.start_walk(Batch::freeing_space()).await
        }
    }

    pub(super) async fn start_walk(&mut self, batch: Batch) -> Result<()> {
        (self.state.walk, self.state.watermark) = (Some(String::new()), None);
        self.post.health.lock().report.watermark = None;
        self.save(batch).await
    }

    /// Takes a step of each scan if the queue is short. Returns whether to go on at once.
    pub(super) async fn scan(&mut self, route: &Route) -> Result<bool> {
        if !self.queue.is_hungry() {
            return Ok(false);
        }
        Ok(self.sweep().await? | self.walk(route).await?)
    }

    async fn sweep(&mut self) -> Result<bool> {
        let (sweeps, now) = (&mut self.sweeps, Instant::now());
        if sweeps.current.is_none() {
            let Some((_, since)) = sweeps.next.take_if(|(due, _)| *due <= now) else { return Ok(false) };
            // The pause grows only while one sweep follows another.
            sweeps.pause = if now > sweeps.began + 2 * RETRY.1 { RETRY.0 } else { RETRY.1.min(2 * sweeps.pause) };
            (sweeps.current, sweeps.began) = (Some((String::new(), since)), now);
        }
        let Some((after, oldest)) = sweeps.current.take() else { return Ok(false) };
        let debts = self.engine.debts_after(self.id, &after).await?;
        // The last key of a full page can have older debts that were not read.
        let cut = debts.last().filter(|_| debts.len() == BACKGROUND_STEP).map(|(key, _)| key.clone());
        for (key, debt) in debts {
            let since = if Some(&key) == cut.as_ref() { oldest } else { debt.since };
            if !self.queue.push(key, since) {
                sweeps.leave_behind(since, true);
            }
        }
        sweeps.current = cut.map(|key| (key.as_str().to_owned(), oldest));
        Ok(true)
    }

    async fn walk(&mut self, route: &Route) -> Result<bool> {
        let Some(after) = &self.state.walk else { return Ok(false) };
        let saved = self.state.rules.filter(|_| !self.state.is_resync);
        let surveyed = self.engine.survey_for(&route.bucket, &route.link, after, saved).await?;
        // A full drive must not stop what is owed already, nor the deletes that make room.
        let mut batch = Batch::freeing_space();
        for (key, debts) in &surveyed {
            for debt in debts {
                self.engine.owe(self.id, key, debt, &mut batch);
                if batch.writes.len() >= 8 * BACKGROUND_STEP {
                    self.engine.commit(std::mem::replace(&mut batch, Batch::freeing_space())).await?;
                }
            }
        }
        self.state.walk = surveyed.last().map(|(key, _)| key.as_str().to_owned());
        self.state.is_resync &= self.state.walk.is_some();
        self.save(batch).await?;
        for (key, _) in surveyed.into_iter().filter(|(_, debts)| !debts.is_empty()) {
            if !self.queue.push(key, Time(0)) {
                self.sweeps.demand();
            }
        }
        Ok(true)
    }
}
