//! Tells others what has changed: notification targets, listeners, and readers of the change feed.
//!
//! All of it is read from the change log, so no write waits for any of it, and no acknowledged write goes untold.

mod courier;
mod dead_letters;
mod feed;
mod link;
mod listen;
mod reads;
mod record;
pub mod rows;
mod status;
mod targets;
mod trimmer;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::courier::Courier;
pub use self::feed::{FeedError, Since, show_position};
use self::rows::Marks;
use self::status::Target;
pub use self::status::TargetStatus;
pub use self::trimmer::Trimmer;
use crate::config::EventSettings;
use crate::engine::records::Cursor;
use crate::engine::{Engine, Error, Result, Time, Worker};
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
    /// Those in the config, and those that were in it once.
    targets: BTreeMap<String, Arc<Target>>,
    /// A sequencer is this plus the change's number in the log.
    first_sequencer: u64,
    stopping: CancellationToken,
}

impl Events {
    /// Calls no target. When it returns every target has a cursor, so no rule can name one that the log is not kept for.
    pub async fn open(Parts { meta, engine, settings, region, store }: Parts) -> Result<Arc<Self>> {
        let ((trimmed, head), now) = (meta.log_bounds(), engine.now());
        let mut batch = Batch::freeing_space();
        let marks = meta.get(rows::MARKS.into()).await?.map(|row| row.record::<Marks>()).transpose()?;
        let marks = marks.filter(|marks| marks.epoch == head.epoch).unwrap_or_else(|| {
            // Nanoseconds, as MinIO's are, so that they go on growing after a move from it and after a restore.
            let first_sequencer = now.0.max(0).cast_unsigned().saturating_mul(1_000_000);
            let marks = Marks {
                epoch: head.epoch,
                first_sequencer,
                whole_from: if trimmed.sequence > 0 { now } else { Time(0) },
            };
            batch.put(rows::MARKS.into(), &marks);
            marks
        });
        let cursors = meta.scan(Scan::prefix(rows::cursor(""), usize::MAX)).await?;
        let known = cursors.iter().map(|row| String::from_utf8_lossy(&row.key[rows::cursor("").len()..]).into_owned());
        let mut targets: BTreeMap<_, _> = known.map(|name| (name.clone(), Target::new(name, None))).collect();
        for (name, target) in &settings.targets {
            if targets.insert(name.clone(), Target::new(name.clone(), Some(target.clone()))).is_none() {
                batch.put(rows::cursor(name), &Cursor(head));
            }
        }
        if !batch.writes.is_empty() {
            match engine.commit(batch).await {
                // A store that can only be read makes no events.
                Err(Error::StoreUnavailable(_)) if settings.targets.is_empty() => {}
                result => _ = result?,
            }
        }
        let (first_sequencer, region, stopping) =
            (marks.first_sequencer, region.unwrap_or_default(), CancellationToken::new());
        Ok(Arc::new(Self { meta, engine, settings, region, store, targets, first_sequencer, stopping }))
    }

    pub fn workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        let couriers = self.targets.values().map(|target| Box::new(Courier::new(self.clone(), target.clone())) as _);
        couriers.chain([Box::new(Trimmer::new(self.clone())) as _]).collect()
    }

    /// Ends the streams of listeners, which would otherwise hold up a stop.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// The `ID:KIND` that an ARN names, if that target is in the config.
    pub fn target_of(&self, arn: &str) -> Option<String> {
        let ["arn", "stowd" | "minio", "sqs", region, id, kind] = arn.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_here = region.is_empty() || self.region.is_empty() || region == self.region;
        Some(format!("{id}:{kind}")).filter(|name| is_here && self.settings.targets.contains_key(name))
    }

    pub fn arn_of(&self, target: &str) -> String {
        format!("arn:stowd:sqs:{}:{target}", self.region)
    }
}
