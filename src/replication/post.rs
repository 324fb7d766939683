//! What a link's shipper shares with the rest of the server: the keys that it is told of, and how it is doing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::limits::WAITING_KEYS;
use crate::engine::replica::Link;
use crate::engine::replica::records::{LinkReport, Witness};
use crate::engine::{Bucket, ObjectKey, Time};

pub struct Post {
    /// As of the last change to the bucket's settings.
    pub current: Mutex<(Bucket, Link)>,
    pub witness: Arc<Mutex<Option<Witness>>>,
    pub inbox: Mutex<Inbox>,
    pub health: Mutex<Health>,
    /// Somebody waits for the watermark, so the target is to be probed and failures are to be tried again.
    pub is_urgent: AtomicBool,
    pub wake: Notify,
    pub stop: CancellationToken,
}

#[derive(Default)]
pub struct Inbox {
    /// Each with a time that none of its new debts is older than.
    pub keys: VecDeque<(ObjectKey, Time)>,
    /// Whether some were left out.
    pub has_gap: bool,
}

pub struct Health {
    pub report: LinkReport,
    /// When the link was last seen to be down or far behind.
    pub troubled_at: Instant,
}

impl Post {
    pub fn new(bucket: Bucket, link: Link, stop: CancellationToken) -> Self {
        let health = Health { report: LinkReport::default(), troubled_at: Instant::now() };
        let (witness, inbox, is_urgent, wake) = Default::default();
        Self { current: Mutex::new((bucket, link)), witness, inbox, health: Mutex::new(health), is_urgent, wake, stop }
    }

    pub fn report(&self) -> LinkReport {
        self.health.lock().report.clone()
    }

    /// To be called once the key's debts are committed.
    pub fn tell(&self, key: ObjectKey, since: Time) {
        let mut inbox = self.inbox.lock();
        if inbox.keys.len() < WAITING_KEYS {
            inbox.keys.push_back((key, since));
        } else {
            inbox.has_gap = true;
        }
        self.wake.notify_one();
    }

    pub fn tell_of_gap(&self) {
        self.inbox.lock().has_gap = true;
        self.wake.notify_one();
    }
}
