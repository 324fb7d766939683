//! Expiry and transitions by a bucket's lifecycle rules. Nothing is scanned on a schedule.
//!
//! Every change to a key that a rule covers books a visit to that key, in the same batch. A visit removes what is due,
//! queues the key if it has versions to move, and books the next. Only saving new rules walks through the bucket, once.

mod mover;
mod plan;
mod rules;
mod transition;
mod worker;

pub use mover::TransitionWorker;
pub(super) use plan::KEYS_PER_STEP;
pub use plan::{Doomed, Planned};
pub(super) use rules::midnight_after;
pub use worker::LifecycleWorker;

use super::records::{Event, Visit};
use super::settings::StorageClass;
use super::{Bucket, BucketId, BucketName, Engine, Error, Result, Time, keys};
use crate::meta::Batch;

/// Transitions are queued by both their classes, since the pool of either can be down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    from: StorageClass,
    to: StorageClass,
}

/// Adds to `batch` a visit to the key, if a rule could apply to it after this event. `None` is the start of an upload.
pub(super) fn book_visit(bucket: &Bucket, key: &str, event: Option<Event>, now: Time, batch: &mut Batch) {
    let is_gone = matches!(event, Some(Event::Deleted | Event::Expired)) && !bucket.has_history();
    if let Some(lifecycle) = bucket.lifecycle.as_ref().filter(|_| !is_gone)
        && let Some(time) = lifecycle.first_look(key, event, now)
    {
        book_at(bucket, key, time, batch);
    }
}

fn book_at(bucket: &Bucket, key: &str, time: Time, batch: &mut Batch) {
    batch.put(keys::visit(time, bucket.id, key), &visit_to(bucket, key));
}

fn queue_move(bucket: &Bucket, key: &str, route: Route, batch: &mut Batch) {
    batch.put(keys::queued_move(route.from, route.to, bucket.id, key), &visit_to(bucket, key));
}

fn visit_to(bucket: &Bucket, key: &str) -> Visit {
    Visit { bucket: bucket.id, name: bucket.name.clone(), key: key.into() }
}

impl Engine {
    /// `None` if the bucket or its rules are gone.
    async fn bucket_with_rules(&self, name: &BucketName, id: BucketId) -> Result<Option<Bucket>> {
        match self.bucket(name).await {
            Err(Error::NoSuchBucket) => Ok(None),
            bucket => Ok(Some(bucket?).filter(|bucket| bucket.id == id && bucket.lifecycle.is_some())),
        }
    }
}
