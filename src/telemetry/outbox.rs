//! Entries that wait for one HTTP logger. Nothing waits for the logger: what does not fit is dropped, and counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Request, label, write_family};
use crate::config::LoggerSettings;
use crate::limits::LOGGER_QUEUE;

pub enum Entry {
    /// As JSON.
    Line(Bytes),
    /// For the audit log, or for traces.
    Request(Arc<Request>),
}

pub struct Outbox {
    pub settings: LoggerSettings,
    /// For whoever delivers them to take.
    pub entries: Mutex<Option<mpsc::Receiver<Entry>>>,
    pub sent: AtomicU64,
    pub dropped: AtomicU64,
    /// Whether the last delivery failed.
    pub is_down: AtomicBool,
    queue: mpsc::Sender<Entry>,
    offered: AtomicU64,
}

impl Outbox {
    pub(super) fn new(settings: LoggerSettings) -> Arc<Self> {
        let ((queue, entries), (sent, dropped, is_down, offered)) = (mpsc::channel(LOGGER_QUEUE), Default::default());
        Arc::new(Self { settings, entries: Mutex::new(Some(entries)), sent, dropped, is_down, queue, offered })
    }

    pub(super) fn offer(&self, entry: Entry) {
        self.offered.fetch_add(1, Relaxed);
        if self.queue.try_send(entry).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub fn waiting(&self) -> u64 {
        let gone = self.sent.load(Relaxed) + self.dropped.load(Relaxed);
        self.offered.load(Relaxed).saturating_sub(gone)
    }
}

pub(super) fn write_metrics(text: &mut String, outboxes: &[Arc<Outbox>]) {
    let mut write = |family, value: fn(&Outbox) -> u64| {
        write_family(
            text,
            family,
            outboxes.iter().map(|outbox| (label("logger", &outbox.settings.name), value(outbox))),
        );
    };
    write(("stowd_logger_sent_total", "counter", "Entries that the logger has taken."), |it| it.sent.load(Relaxed));
    write(("stowd_logger_dropped_total", "counter", "Entries that it will never get."), |it| it.dropped.load(Relaxed));
    write(("stowd_logger_backlog", "gauge", "Entries that wait for it."), Outbox::waiting);
    write(("stowd_logger_up", "gauge", "0 if the last delivery failed."), |it| (!it.is_down.load(Relaxed)).into());
}
