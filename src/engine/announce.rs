//! Decides, in a write's own batch, which targets are owed an event. So the rules of that moment count, and a write
//! that is not committed raises nothing. Reads are announced in memory alone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::broadcast;

use super::records::{Detail, Event, Notice, ObjectChange, Origin, Version};
use super::settings::NotificationRule;
use super::{Bucket, Engine, ObjectKey, Time};
use crate::limits::WAITING_READ_EVENTS;
use crate::meta::{Batch, Key};

pub(super) struct Audience {
    /// The targets that take AWS's records.
    aws_targets: BTreeSet<String>,
    /// Each listener holds a copy.
    listeners: Arc<()>,
    has_other_gateways: AtomicBool,
    /// As last heard, so it may be late.
    has_listeners_elsewhere: AtomicBool,
    reads: broadcast::Sender<Arc<ReadEvent>>,
}

pub struct ReadEvent {
    pub change: ObjectChange,
    /// The number of the last change in the log when the object was found.
    pub after: u64,
}

/// Counts the events that a target is owed.
pub fn backlog_key(target: &str) -> Key {
    [b"B", target.as_bytes()].concat()
}

impl Audience {
    pub fn new(aws_targets: BTreeSet<String>) -> Self {
        let (listeners, has_other_gateways, has_listeners_elsewhere) = Default::default();
        let reads = broadcast::Sender::new(WAITING_READ_EVENTS);
        Self { aws_targets, listeners, has_other_gateways, has_listeners_elsewhere, reads }
    }

    fn has_listeners(&self) -> bool {
        Arc::strong_count(&self.listeners) > 1 || self.has_listeners_elsewhere.load(Relaxed)
    }

    fn notices(&self, bucket: &Bucket, key: &ObjectKey, event: Event) -> Vec<Notice> {
        let rules = bucket.notifications.iter().flatten();
        let notices = rules.flat_map(|rule| {
            let names = rule.selection.names(event, key.as_str(), self.aws_targets.contains(&rule.target));
            names.map(|name| Notice { target: rule.target.clone(), rule: rule.id.clone(), name: name.into() })
        });
        notices.collect()
    }

    pub fn is_heard(&self, bucket: &Bucket, key: &ObjectKey, event: Event) -> bool {
        let asks = |rule: &NotificationRule| {
            rule.selection.names(event, key.as_str(), self.aws_targets.contains(&rule.target)).next().is_some()
        };
        bucket.notifications.iter().flatten().any(asks)
    }

    /// What only a record needs is left out if nobody will get one.
    pub fn describe(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        event: Event,
        version: &Version,
        time: Time,
    ) -> ObjectChange {
        let notices = self.notices(bucket, key, event);
        let is_wanted = !notices.is_empty() || self.has_listeners();
        // A listener that this gateway has yet to hear of needs the owner, or it would be shown nothing.
        let detail = (is_wanted || self.has_other_gateways.load(Relaxed)).then(|| {
            Box::new(Detail {
                notices,
                origin: bucket.origin.as_deref().filter(|_| is_wanted).cloned(),
                headers: if is_wanted { version.attributes.headers.clone() } else { Vec::new() },
                bucket_owner: bucket.owner,
                is_versioned: bucket.has_history(),
            })
        });
        let (bucket, bucket_name, version) = (bucket.id, bucket.name.clone(), version.summary.clone());
        ObjectChange { event, bucket, bucket_name, key: key.clone(), version, time, detail, owes: None }
    }
}

impl ObjectChange {
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.detail.iter().flat_map(|detail| &detail.notices)
    }

    pub(super) fn count_notices(&self, batch: &mut Batch) {
        self.notices().for_each(|notice| batch.add(backlog_key(&notice.target), 1));
    }
}

impl Engine {
    /// The bucket, for a request whose events are to say where they came from.
    pub fn acting_for(&self, mut bucket: Bucket, origin: impl FnOnce() -> Origin) -> Bucket {
        if bucket.notifications.is_some() || self.audience.has_listeners() {
            bucket.origin = Some(Arc::new(origin()));
        }
        bucket
    }

    /// To be called with a read that is about to be made. The result is passed to `announce_read` if it succeeds.
    pub fn describe_read(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        event: Event,
        version: &Version,
    ) -> Option<ReadEvent> {
        let is_heard = self.audience.has_listeners() || self.audience.is_heard(bucket, key, event);
        is_heard.then(|| ReadEvent {
            change: self.audience.describe(bucket, key, event, version, self.now()),
            after: self.meta.log_bounds().1.sequence,
        })
    }

    pub fn announce_read(&self, read: ReadEvent) {
        let _ = self.audience.reads.send(Arc::new(read));
    }

    /// A receiver that falls behind misses the oldest.
    pub fn reads(&self) -> broadcast::Receiver<Arc<ReadEvent>> {
        self.audience.reads.subscribe()
    }

    /// While the result is held, every change is described in full. It counts those that are held.
    pub fn listening(&self) -> Arc<()> {
        self.audience.listeners.clone()
    }

    pub fn listener_count(&self) -> usize {
        Arc::strong_count(&self.audience.listeners) - 1
    }

    /// For a shared index.
    pub fn note_other_gateways(&self, have_listeners: bool) {
        self.audience.has_other_gateways.store(true, Relaxed);
        self.audience.has_listeners_elsewhere.store(have_listeners, Relaxed);
    }

    pub fn takes_aws_records(&self, target: &str) -> bool {
        self.audience.aws_targets.contains(target)
    }
}
