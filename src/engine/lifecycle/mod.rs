//! Expiry by a bucket's lifecycle rules. Nothing is scanned on a schedule.
//!
//! Every change to a key that a rule covers books a visit to that key, in the same batch. A visit removes what is due
//! and books the next. Only saving new rules walks through the bucket, once.

mod plan;
mod rules;
mod worker;

pub use plan::{Doomed, Planned};
pub use worker::LifecycleWorker;

use super::records::{Event, Visit};
use super::{Bucket, Time, keys};
use crate::meta::Batch;

/// Adds to `batch` a visit to the key, if a rule could apply to it after this event. `None` is the start of an upload.
pub(super) fn book_visit(bucket: &Bucket, key: &str, event: Option<Event>, now: Time, batch: &mut Batch) {
    let is_gone = matches!(event, Some(Event::Deleted | Event::Expired)) && !bucket.has_history();
    let may_leave_marker =
        matches!(event, Some(Event::Deleted | Event::Expired | Event::MarkerCreated | Event::ExpiryMarkerCreated));
    if let Some(lifecycle) = bucket.lifecycle.as_ref().filter(|_| !is_gone)
        && let Some(time) = lifecycle.first_look(key, may_leave_marker, now)
    {
        book_at(bucket, key, time, batch);
    }
}

fn book_at(bucket: &Bucket, key: &str, time: Time, batch: &mut Batch) {
    batch.put(
        keys::visit(time, bucket.id, key),
        &Visit { bucket: bucket.id, name: bucket.name.clone(), key: key.into() },
    );
}
