//! Works through one pool's queue of repairs, and moves the shards off its drives that are drained or replaced.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::rows::{self, LOCATIONS, Location, Repair};
use crate::blobs::BlobName;
use crate::blobs::pool::{DriveSet, Epoch, Role};
use crate::blobs::storage::{Piece, Shelf};
use crate::engine::{Engine, PassKind, Result, Time, Worker};
use crate::limits::{BACKGROUND_STEP, CONCURRENT_REPAIRS};
use crate::meta::{Batch, Row, Scan};

const ROWS_PER_STEP: usize = 256;
/// The least time between two rounds, unless a drive comes or goes. A long round is followed by a longer pause.
const PAUSE: Duration = Duration::from_secs(5);

pub struct Healer {
    engine: Arc<Engine>,
    set: Arc<DriveSet>,
    on_suspect: watch::Receiver<()>,
    on_change: watch::Receiver<()>,
    round: Option<Round>,
    next_round: Instant,
}

/// One walk through the queue, and then through all locations if drives are leaving.
struct Round {
    started: Instant,
    queue: Option<Scan>,
    locations: Scan,
    epoch: Epoch,
    leaving: Vec<u32>,
    /// Those of them that nothing was being written to at the start, and on which no shard has been left so far.
    clear: Vec<u32>,
    failures: usize,
    last_failure: String,
    /// The failures among moves off those drives.
    unmoved: usize,
    /// Until when backups need the old shards on a drive that is otherwise ready to go.
    held_until: Option<Time>,
}

impl Round {
    fn note<T>(&mut self, result: Result<T>) {
        if let Err(error) = result {
            (self.failures, self.last_failure) = (self.failures + 1, error.to_string());
        }
    }
}

impl Healer {
    pub fn new(engine: Arc<Engine>, set: Arc<DriveSet>) -> Self {
        let (on_suspect, on_change) = (engine.signals.on_suspect.subscribe(), set.changes());
        Self { engine, set, on_suspect, on_change, round: None, next_round: Instant::now() }
    }

    fn new_round(&self) -> Round {
        let state = self.set.state();
        let leaving = state.roster.members.iter().filter(|member| member.role != Role::Active);
        let leaving: Vec<u32> = leaving.map(|member| member.number).collect();
        Round {
            started: Instant::now(),
            queue: Some(Scan::prefix(rows::repairs(&self.set.name), ROWS_PER_STEP)),
            locations: Scan::prefix(vec![LOCATIONS], ROWS_PER_STEP),
            epoch: state.roster.epoch,
            clear: leaving.iter().copied().filter(|&number| !state.is_being_written(number)).collect(),
            leaving,
            failures: 0,
            last_failure: String::new(),
            unmoved: 0,
            held_until: None,
        }
    }

    /// Queues the damage that reads have met, so that a restart keeps it, and repairs it at once.
    async fn take_suspects(&self) {
        let suspects = self.engine.signals.suspects.lock().remove(&self.set.name).unwrap_or_default();
        let repair = async |(blob, bad): (BlobName, Vec<Piece>)| {
            let repaired = async {
                if self.engine.queue_repair(&self.set.name, blob, &bad).await?.is_none() {
                    return Ok(());
                }
                tracing::warn!(%blob, shards = bad.len(), "a read has met damage, which is queued for repair");
                let Some(row) = self.engine.meta.get(rows::repair(&self.set.name, blob)).await? else { return Ok(()) };
                self.serve(row).await
            };
            if let Err(error) = repaired.await {
                tracing::warn!(%blob, %error, "cannot repair a blob now");
            }
        };
        stream::iter(suspects).for_each_concurrent(CONCURRENT_REPAIRS, repair).await;
    }

    /// Carries out a queued repair, and takes it off the queue if nothing is left to do.
    async fn serve(&self, row: Row) -> Result<()> {
        let (order, Some(blob)): (Repair, _) = (row.record()?, rows::last_name_in(&row.key)) else { return Ok(()) };
        let are_all_in = {
            let state = self.set.state();
            state.usable().count() == state.roster.active().count()
        };
        let repaired = self.engine.repair(blob, &order).await?;
        let awaits_drives = order.restripe && !are_all_in && repaired.location.is_some();
        if !awaits_drives && !repaired.still_has(|piece| order.bad.contains(piece)) {
            let mut batch = Batch::freeing_space();
            batch.take(&row);
            self.engine.commit(batch).await?;
        }
        Ok(())
    }

    /// Returns whether the round goes on.
    async fn advance(&self, round: &mut Round) -> Result<bool> {
        if let Some(scan) = round.queue.take() {
            let rows = self.engine.meta.scan(scan.clone()).await?;
            round.queue = rows.last().map(|last| scan.after(&last.key));
            let served = stream::iter(rows).map(|row| self.serve(row)).buffer_unordered(CONCURRENT_REPAIRS);
            served.collect::<Vec<_>>().await.into_iter().for_each(|result| round.note(result));
            return Ok(true);
        } else if round.leaving.is_empty() {
            return Ok(false);
        }

        let rows = self.engine.meta.scan(round.locations.clone()).await?;
        let Some(last) = rows.last() else { return self.retire(round).await.map(|()| false) };
        round.locations = round.locations.clone().after(&last.key);
        let mut locations = rows.iter().map(Row::record).collect::<Result<Vec<Location>, _>>()?;
        locations.retain(|Location { placement, .. }| {
            placement.pool == self.set.name && placement.pieces.iter().any(|piece| round.leaving.contains(&piece.drive))
        });
        let moves = stream::iter(locations).map(async |old| {
            let result = self.engine.repair(old.blob.name, &Repair::default()).await;
            (result.as_ref().map_or(Some(old), |repaired| repaired.location.clone()), result)
        });
        for (location, result) in moves.buffer_unordered(CONCURRENT_REPAIRS).collect::<Vec<_>>().await {
            let pieces = location.map(|location| location.placement.pieces).unwrap_or_default();
            round.clear.retain(|&number| pieces.iter().all(|piece| piece.drive != number));
            round.unmoved += usize::from(result.is_err());
            round.note(result);
        }
        Ok(true)
    }

    /// Lets a drive go once both the walk and its counter say that it holds nothing, and no backup needs it.
    async fn retire(&self, round: &mut Round) -> Result<()> {
        let stored = self.engine.stored_by_shelf().await?;
        let shelves = round.clear.iter().map(|&drive| Shelf { pool: self.set.name.clone(), drive });
        let mut empty = Vec::new();
        for shelf in shelves.filter(|shelf| !stored.contains_key(shelf)) {
            let is_online = self.set.online(shelf.drive).is_some();
            let is_given_up = !is_online && self.set.state().roster.role(shelf.drive) == Some(Role::Replaced);
            match self.engine.held_until(&shelf, is_online).await?.filter(|_| !is_given_up) {
                Some(until) => round.held_until = round.held_until.max(Some(until)),
                None => empty.push(shelf),
            }
        }
        let numbers: Vec<u32> = empty.iter().map(|shelf| shelf.drive).collect();
        let retired = self.set.retire(&numbers, round.epoch).await?;
        for shelf in empty.iter().filter(|shelf| retired.contains(&shelf.drive)) {
            let mut scan = Scan::prefix(rows::trash_on(shelf), BACKGROUND_STEP);
            while let rows @ [.., last] = &self.engine.meta.scan(scan.clone()).await?[..] {
                let mut batch = Batch::freeing_space();
                rows.iter().for_each(|row| batch.delete(row.key.to_vec()));
                self.engine.commit(batch).await?;
                scan = scan.after(&last.key);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Worker for Healer {
    fn name(&self) -> &'static str {
        "healer"
    }

    async fn step(&mut self) -> Result<bool> {
        self.on_suspect.mark_unchanged();
        self.take_suspects().await;
        if self.set.take_need_of_heal() {
            self.engine.start_pass(PassKind::Heal, false).await?;
        }
        let is_due = Instant::now() >= self.next_round || self.on_change.has_changed().unwrap_or(false);
        // After a failure the round starts anew, since what it knew of the drives has gaps.
        let mut round = match self.round.take() {
            Some(round) => round,
            None if is_due => {
                self.on_change.mark_unchanged();
                self.new_round()
            }
            None => return Ok(false),
        };
        if self.advance(&mut round).await? {
            self.round = Some(round);
            return Ok(true);
        }
        let mut stuck = self.engine.signals.stuck.lock();
        stuck.remove(&self.set.name);
        if round.unmoved > 0 {
            let why = format!(
                "{} blobs cannot be moved now ({}); a scrub names objects that cannot be read",
                round.unmoved, round.last_failure
            );
            stuck.insert(self.set.name.clone(), (round.epoch, why));
        } else if let Some(until) = round.held_until.filter(|&until| until > self.engine.now()) {
            let why = format!(
                "all is moved, but backups need the old shards until {:.0} or later; to finish sooner, take a new backup \
                 and end the older ones with stowd admin backup release",
                until.timestamp()
            );
            stuck.insert(self.set.name.clone(), (round.epoch, why));
        }
        let mut pause = (10 * round.started.elapsed()).min(720 * PAUSE).max(PAUSE);
        if round.failures > 0 {
            pause = pause.max(12 * PAUSE);
            let Round { failures, last_failure, .. } = round;
            tracing::warn!(pool = self.set.name, failures, last_failure, "some blobs cannot be repaired now");
        }
        self.next_round = Instant::now() + pause;
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::select! {
            _ = self.on_suspect.changed() => {}
            _ = self.on_change.changed() => self.next_round = Instant::now(),
            () = sleep_until(self.next_round) => {}
        }
    }
}
