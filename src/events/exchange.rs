//! Carries read events between the gateways of a shared index, and tells each whether anybody listens at another.
//!
//! No read waits for it. Each gateway puts its reads in a short ring of rows, a bundle at a time, and takes the others'.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::time::{Instant, sleep, sleep_until};

use super::Events;
use super::feed::object_change;
use super::rows::{self, Bundle, BundleCount};
use crate::engine::records::ObjectChange;
use crate::engine::{ReadEvent, Result, Worker};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, LogPosition, Read, Revision, Row, Scan};

/// Between two rounds, each of which is one read of the index unless there is something to pass on.
const ROUND: Duration = Duration::from_millis(100);
/// Keeps a row to a few hundred KiB.
const READS_PER_BUNDLE: usize = 512;
/// More than the gateways of a large fleet add in one round.
const KEPT_BUNDLES: u64 = 128;
/// How often a gateway with listeners says so. The others believe it for three times as long.
const RENEWAL: Duration = Duration::from_secs(5);

pub struct Exchange {
    events: Arc<Events>,
    raised: Receiver<Arc<ReadEvent>>,
    unplaced: Vec<Arc<ReadEvent>>,
    outgoing: Bundle,
    /// The number of the last bundle that was taken or sent.
    taken: Option<u64>,
    /// The listeners' row, and when it was first seen like that.
    listeners: Option<(Revision, Instant)>,
    next_round: Instant,
    next_renewal: Instant,
}

impl Events {
    async fn renew_listeners(&self) -> Result<()> {
        let mut batch = Batch::freeing_space();
        batch.put_raw(rows::LISTENERS.into(), None, Bytes::new());
        self.engine.commit(batch).await.map(drop)
    }

    /// Returns once the other gateways have had time to learn of a first listener here.
    pub(super) async fn announce_listener(&self) -> Result<()> {
        self.renew_listeners().await?;
        sleep(3 * ROUND).await;
        Ok(())
    }
}

impl Exchange {
    pub(super) fn new(events: Arc<Events>) -> Self {
        let (raised, now, (unplaced, outgoing)) = (events.engine.reads(), Instant::now(), Default::default());
        Self { events, raised, unplaced, outgoing, taken: None, listeners: None, next_round: now, next_renewal: now }
    }

    fn note_missed(&mut self, count: u64) {
        self.events.note_missed_reads(count);
        self.outgoing.missed += count;
    }

    /// A gateway sees the log's head late, so each read is moved behind the last change that it has shown.
    async fn place(&mut self) -> Result<()> {
        let (reads, meta) = (std::mem::take(&mut self.unplaced), self.events.meta.clone());
        let Some(sequence) = reads.iter().map(|read| read.after).min() else { return Ok(()) };
        let entries = meta.read_log(Some(LogPosition { sequence, ..meta.log_bounds().1 }), 4 * BACKGROUND_STEP).await;
        let mut changes: HashMap<_, Vec<(u64, ObjectChange)>> = HashMap::new();
        for entry in entries.inspect_err(|_| self.note_missed(reads.len() as u64))? {
            if let Some(change) = object_change(&entry)?.filter(|change| !change.is_removal()) {
                let version = (change.bucket, change.version.stamp.tick);
                changes.entry(version).or_default().push((entry.position.sequence, change));
            }
        }
        for ReadEvent { change: read, after } in reads.iter().map(Arc::as_ref) {
            let of_version = changes.get(&(read.bucket, read.version.stamp.tick)).into_iter().flatten();
            let shown = of_version.filter(|(_, change)| {
                change.key == read.key && (change.time <= read.time || change.time <= change.version.modified)
            });
            let after = shown.map(|(sequence, _)| *sequence).fold(*after, u64::max);
            let _ = self.events.placed_reads.send(Arc::new(ReadEvent { change: read.clone(), after }));
            if self.outgoing.reads.len() < READS_PER_BUNDLE {
                self.outgoing.reads.push((read.clone(), after));
            } else {
                self.outgoing.missed += 1;
            }
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<()> {
        let events = self.events.clone();
        if events.engine.listener_count() > 0 && self.next_renewal <= Instant::now() {
            events.renew_listeners().await?;
            self.next_renewal = Instant::now() + RENEWAL;
        }
        let mut reads = vec![Read::Get(rows::LISTENERS.into()), Read::Get(rows::BUNDLE_COUNT.into())];
        let wanted = self.taken.filter(|_| events.placed_reads.receiver_count() > 0);
        let new = |taken| Scan::prefix(rows::BUNDLES.into(), usize::MAX).after(&rows::bundle(taken));
        reads.extend(wanted.map(new).map(Read::Scan));
        let mut answers = events.meta.read(reads).await?.into_iter();
        let [mut listeners, mut counted, bundles] = [(); 3].map(|()| answers.next().unwrap_or_default());

        self.listeners = listeners.pop().map(|Row { revision, .. }| {
            self.listeners.filter(|(seen, _)| *seen == revision).unwrap_or((revision, Instant::now()))
        });
        events.engine.note_other_gateways(self.listeners.is_some_and(|(_, since)| since.elapsed() < 3 * RENEWAL));

        let counted = counted.pop();
        let BundleCount(count) = counted.as_ref().map_or(Ok(BundleCount(0)), Row::record)?;
        self.taken = Some(count);
        events.note_missed_reads(wanted.map_or(0, |taken| count.saturating_sub(taken + bundles.len() as u64)));
        for row in bundles {
            let Bundle { reads, missed } = row.record()?;
            events.note_missed_reads(missed);
            for (change, after) in reads {
                let _ = events.placed_reads.send(Arc::new(ReadEvent { change, after }));
            }
        }

        if self.outgoing == Bundle::default() {
            return Ok(());
        }
        let (bundle, mut batch) = (std::mem::take(&mut self.outgoing), Batch::freeing_space());
        batch.check(rows::BUNDLE_COUNT.into(), counted.map(|row| row.revision));
        batch.put(rows::BUNDLE_COUNT.into(), &BundleCount(count + 1));
        batch.put(rows::bundle(count + 1), &bundle);
        batch.delete(rows::bundle((count + 1).saturating_sub(KEPT_BUNDLES)));
        let is_sent = events.engine.commit(batch).await;
        if is_sent.inspect_err(|_| self.outgoing.missed = bundle.missed + bundle.reads.len() as u64)? {
            self.taken = Some(count + 1);
        } else {
            // Another gateway has taken that number.
            (self.outgoing, self.next_round) = (bundle, Instant::now());
        }
        Ok(())
    }
}

#[async_trait]
impl Worker for Exchange {
    fn name(&self) -> &'static str {
        "read events"
    }

    async fn step(&mut self) -> Result<bool> {
        for _ in 0..self.raised.len() {
            match self.raised.try_recv() {
                Ok(read) => self.unplaced.push(read),
                Err(TryRecvError::Lagged(missed)) => self.note_missed(missed),
                Err(_) => break,
            }
        }
        self.place().await?;
        if self.next_round <= Instant::now() {
            self.next_round = Instant::now() + ROUND;
            self.round().await?;
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = sleep_until(self.next_round) => {}
            read = self.raised.recv() => match read {
                Ok(read) => self.unplaced.push(read),
                Err(RecvError::Lagged(missed)) => self.note_missed(missed),
                Err(RecvError::Closed) => sleep_until(self.next_round).await,
            },
        }
    }
}
