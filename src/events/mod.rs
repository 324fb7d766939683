//! Tells others what has changed: notification targets, listeners, and readers of the change feed.
//!
//! All of it is read from the change log, so no write waits for any of it, and no acknowledged write goes untold.

mod courier;
mod dead_letters;
mod exchange;
mod feed;
mod link;
mod listen;
mod office;
mod reads;
mod record;
pub mod rows;
mod status;
mod targets;
mod trimmer;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::courier::Courier;
use self::exchange::Exchange;
pub use self::feed::{FeedError, Since, show_position};
use self::office::Office;
use self::rows::Marks;
use self::status::Target;
pub use self::status::TargetStatus;
pub use self::trimmer::Trimmer;
use crate::config::EventSettings;
use crate::engine::records::Cursor;
use crate::engine::{Engine, Error, ReadEvent, Result, Time, Worker};
use crate::limits::{COMMIT_ATTEMPTS, WAITING_READ_EVENTS};
use crate::meta::{Batch, Meta, Scan};

pub struct Parts {
    pub meta: Arc<dyn Meta>,
    pub engine: Arc<Engine>,
    pub settings: EventSettings,
    pub region: Option<String>,
    pub store: Uuid,
}

pub struct Events {
    meta: Arc<dyn Meta>,
    engine: Arc<Engine>,
    settings: EventSettings,
    region: String,
    store: Uuid,
    /// Those in the config, and those that were in it once or are in another gateway's.
    targets: Mutex<BTreeMap<String, Arc<Target>>>,
    /// On a shared index, the read events of all gateways.
    placed_reads: broadcast::Sender<Arc<ReadEvent>>,
    /// A sequencer is this plus the change's number in the log.
    first_sequencer: u64,
    stopping: CancellationToken,
}

async fn targets_with_cursors(meta: &dyn Meta) -> Result<Vec<String>> {
    let cursors = meta.scan(Scan::prefix(rows::cursor(""), usize::MAX)).await?;
    Ok(cursors.iter().map(|row| String::from_utf8_lossy(&row.key[rows::cursor("").len()..]).into_owned()).collect())
}

/// Stores the marks and the cursors that are missing. Other gateways may be doing the same.
async fn prepare(Parts { meta, engine, settings, .. }: &Parts) -> Result<Marks> {
    for _ in 0..COMMIT_ATTEMPTS {
        meta.refresh_log().await?;
        let ((trimmed, head), now) = (meta.log_bounds(), engine.now());
        let (row, mut batch) = (meta.get(rows::MARKS.into()).await?, Batch::freeing_space());
        let marks = row.as_ref().map(|row| row.record::<Marks>()).transpose()?;
        let marks = marks.filter(|marks| marks.epoch == head.epoch).unwrap_or_else(|| {
            // Nanoseconds, as MinIO's are, so that they go on growing after a move from it and after a restore.
            let first_sequencer = now.0.max(0).cast_unsigned().saturating_mul(1_000_000);
            let marks = Marks {
                epoch: head.epoch,
                first_sequencer,
                whole_from: if trimmed.sequence > 0 { now } else { Time(0) },
            };
            batch.check(rows::MARKS.into(), row.map(|row| row.revision));
            batch.put(rows::MARKS.into(), &marks);
            marks
        });
        let known = targets_with_cursors(&**meta).await?;
        for name in settings.targets.keys().filter(|name| !known.contains(name)) {
            batch.check(rows::cursor(name), None);
            batch.put(rows::cursor(name), &Cursor(head));
        }
        if batch.writes.is_empty() {
            return Ok(marks);
        }
        match engine.commit(batch).await {
            Ok(false) => {}
            // A store that can only be read makes no events.
            Err(Error::StoreUnavailable(_)) if settings.targets.is_empty() && !meta.is_shared() => return Ok(marks),
            result => return result.map(|_| marks),
        }
    }
    Err(Error::Contended)
}

impl Events {
    /// Calls no target. When it returns every target has a cursor, so no rule can name one that the log is not kept for.
    pub async fn open(parts: Parts) -> Result<Arc<Self>> {
        let Marks { first_sequencer, .. } = prepare(&parts).await?;
        let Parts { meta, engine, settings, region, store } = parts;
        if meta.is_shared() {
            engine.note_other_gateways(true);
        }
        let target = |name: &String| (name.clone(), Target::new(name.clone(), settings.targets.get(name).cloned()));
        let targets = Mutex::new(targets_with_cursors(&*meta).await?.iter().map(target).collect());
        let (placed_reads, region, stopping) =
            (broadcast::Sender::new(WAITING_READ_EVENTS), region.unwrap_or_default(), CancellationToken::new());
        Ok(Arc::new(Self { meta, engine, settings, region, store, targets, placed_reads, first_sequencer, stopping }))
    }

    /// For the leader, anew in each of its terms.
    pub fn workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        let mut workers: Vec<Box<dyn Worker>> = vec![Box::new(Trimmer::new(self.clone()))];
        if self.meta.is_shared() {
            workers.push(Box::new(Office::new(self.clone())));
        } else {
            let courier = |target: &Arc<Target>| Box::new(Courier::new(self.clone(), target.clone())) as _;
            workers.extend(self.targets.lock().values().map(courier).collect::<Vec<Box<dyn Worker>>>());
        }
        workers
    }

    /// For every gateway.
    pub fn local_workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        self.meta.is_shared().then(|| Box::new(Exchange::new(self.clone())) as _).into_iter().collect()
    }

    /// By name.
    async fn all_targets(&self) -> Result<Vec<Arc<Target>>> {
        if self.meta.is_shared() {
            for name in targets_with_cursors(&*self.meta).await? {
                self.targets.lock().entry(name.clone()).or_insert_with(|| Target::new(name, None));
            }
        }
        Ok(self.targets.lock().values().cloned().collect())
    }

    fn reads(&self) -> broadcast::Receiver<Arc<ReadEvent>> {
        if self.meta.is_shared() { self.placed_reads.subscribe() } else { self.engine.reads() }
    }

    /// Ends the streams of listeners, which would otherwise hold up a stop.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// The `ID:KIND` that an ARN names, if that target is in the config.
    pub fn target_of(&self, arn: &str) -> Option<String> {
        self.settings.target_of(arn, &self.region)
    }

    pub fn arn_of(&self, target: &str) -> String {
        format!("arn:stowd:sqs:{}:{target}", self.region)
    }
}
