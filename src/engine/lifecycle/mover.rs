//! Works through the queue of transitions. Each route has a lane of its own, so that none holds up another.
//!
//! A lane whose move fails rests, and then tries one key at a time until a move succeeds. The keys that wait are
//! neither read nor written meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::Route;
use crate::engine::{Engine, Error, Result, Time, Worker, keys};
use crate::meta::{Meta, Row, Scan, past_prefix};

const PAUSE: Duration = Duration::from_millis(500);
/// Milliseconds for which a lane rests after a failure.
const REST: u64 = 5000;
/// Enough to hide a remote pool's latency, and to get past a huge object.
const MOVES_PER_LANE: usize = 8;
const ROWS_PER_READ: usize = 128;

pub struct TransitionWorker {
    engine: Arc<Engine>,
    lanes: BTreeMap<Route, Lane>,
    /// Tasks, so that a move goes on between steps. Dropping them is as safe as a crash.
    moves: JoinSet<(Route, Bytes, Result<()>)>,
    /// Whether the queue may have rows that no lane is going to reach.
    must_survey: bool,
}

#[derive(Default)]
struct Lane {
    /// The last row that was read. The next read goes on from it, so no deleted row is read through twice.
    cursor: Option<Bytes>,
    waiting: VecDeque<Row>,
    running: Vec<Bytes>,
    /// Whether the rows are to be read from the start once the cursor is at their end.
    has_unread: bool,
    failed_at: Option<Time>,
}

impl Lane {
    fn has_room(&self, now: Time) -> bool {
        match self.failed_at {
            None => self.running.len() < MOVES_PER_LANE,
            Some(time) => self.running.len() < MOVES_PER_LANE && now.0.abs_diff(time.0) >= REST,
        }
    }

    /// The next row that is not being worked on.
    async fn next(&mut self, meta: &dyn Meta, route: Route) -> Result<Option<Row>> {
        while self.waiting.is_empty() && (self.cursor.is_some() || self.has_unread) {
            let scan = Scan::prefix(keys::moves(route.from, route.to), ROWS_PER_READ);
            let rows = meta.scan(self.cursor.iter().fold(scan, |scan, key| scan.after(key))).await?;
            self.has_unread &= self.cursor.is_some();
            self.cursor = rows.last().map(|row| row.key.clone());
            self.waiting.extend(rows.into_iter().filter(|row| !self.running.contains(&row.key)));
        }
        Ok(self.waiting.pop_front())
    }
}

impl TransitionWorker {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, lanes: BTreeMap::new(), moves: JoinSet::new(), must_survey: true }
    }

    /// Finds the routes that have rows, with one seek for each.
    async fn survey(&mut self) -> Result<()> {
        let mut scan = Scan::prefix(vec![keys::MOVES], 1);
        while let Some(row) = self.engine.meta.scan(scan.clone()).await?.pop() {
            let (from, to) = keys::classes_in(&row.key)?;
            self.lanes.entry(Route { from, to }).or_default().has_unread = true;
            scan = scan.from(past_prefix(&keys::moves(from, to)));
        }
        Ok(())
    }

    async fn start_moves(&mut self) -> Result<()> {
        let now = self.engine.now();
        for (&route, lane) in &mut self.lanes {
            while lane.has_room(now)
                && let Some(row) = lane.next(&*self.engine.meta, route).await?
            {
                // After a failure each move is a probe, and the next waits for its success or for another rest.
                lane.failed_at = lane.failed_at.map(|_| now);
                lane.running.push(row.key.clone());
                let engine = self.engine.clone();
                self.moves.spawn(async move {
                    let outcome = AssertUnwindSafe(engine.make_moves(route, &row)).catch_unwind().await;
                    (route, row.key, outcome.unwrap_or_else(|_| Err(Error::Internal("panic".into()))))
                });
            }
        }
        Ok(())
    }

    async fn finish_move(&mut self, route: Route, key: &Bytes, outcome: Result<()>) -> Result<()> {
        let (lane, from, to) = (self.lanes.entry(route).or_default(), route.from.name(), route.to.name());
        lane.running.retain(|running| running != key);
        match (&outcome, lane.failed_at) {
            (Ok(()), Some(_)) => tracing::info!(from, to, "transitions go on"),
            (Err(error), None) => tracing::warn!(from, to, %error, "transitions wait, and will go on by themselves"),
            _ => {}
        }
        lane.failed_at = outcome.is_err().then(|| self.engine.now());
        // The row stays after a failure, if its key has more versions to move, or if it was queued again.
        let row = self.engine.meta.get(key.to_vec()).await;
        lane.has_unread |= !matches!(row, Ok(None));
        Ok(row.map(drop)?)
    }
}

#[async_trait]
impl Worker for TransitionWorker {
    fn name(&self) -> &'static str {
        "transitions"
    }

    async fn step(&mut self) -> Result<bool> {
        self.must_survey |= self.engine.has_new_moves.swap(false, Ordering::AcqRel);
        if self.must_survey {
            self.survey().await?;
            self.must_survey = false;
        }
        self.start_moves().await?;
        match tokio::time::timeout(PAUSE, self.moves.join_next()).await {
            Ok(None) => return Ok(false),
            Ok(Some(finished)) => {
                let (route, key, outcome) = finished?;
                self.finish_move(route, &key, outcome).await?;
            }
            Err(_still_running) => {}
        }
        Ok(true)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(PAUSE).await;
    }
}
