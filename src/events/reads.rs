//! The read events that wait for one target. Each keeps its place among its object's writes, or is dropped.

use std::sync::Arc;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::link::wave;
use super::rows::Letter;
use super::status::Target;
use crate::engine::ReadEvent;
use crate::limits::{EVENTS_PER_WAVE, WAITING_READ_EVENTS};

pub(super) struct Reads {
    target: Arc<Target>,
    receiver: Receiver<Arc<ReadEvent>>,
    letters: Vec<Letter>,
}

impl Reads {
    pub fn new(target: Arc<Target>, receiver: Receiver<Arc<ReadEvent>>) -> Self {
        Self { target, receiver, letters: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }

    /// Waits for one. It is safe to cancel.
    pub async fn arrival(&mut self) {
        match self.receiver.recv().await {
            Ok(read) => self.keep(&read),
            Err(RecvError::Lagged(missed)) => self.target.note_missed_reads(missed),
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }

    fn keep(&mut self, ReadEvent { change, after }: &ReadEvent) {
        self.letters.extend(Letter::all_for(&self.target.name, change, *after));
        self.retain(WAITING_READ_EVENTS);
    }

    /// Drops all but the first `most`.
    pub fn retain(&mut self, most: usize) {
        self.target.note_missed_reads(self.letters.len().saturating_sub(most) as u64);
        self.letters.truncate(most);
    }

    /// Takes one wave of the reads that follow no write that is still to be sent. The log was read up to `position`.
    pub fn take_wave(&mut self, position: u64, writes: &[&Letter]) -> Vec<Letter> {
        for _ in 0..WAITING_READ_EVENTS {
            match self.receiver.try_recv() {
                Ok(read) => self.keep(&read),
                Err(TryRecvError::Lagged(missed)) => self.target.note_missed_reads(missed),
                Err(_) => break,
            }
        }
        let mut places = wave(self.letters.iter().enumerate(), EVENTS_PER_WAVE);
        places.retain(|&place| {
            let read = &self.letters[place];
            read.sequence <= position
                && !writes.iter().any(|write| write.sequence <= read.sequence && write.object() == read.object())
        });
        places.into_iter().rev().map(|place| self.letters.remove(place)).collect()
    }

    /// A read that came after a later write would bring a deleted object back into a table.
    pub fn drop_overtaken(&mut self, writes: &[&Letter]) {
        let is_overtaken = |read: &mut Letter| {
            writes.iter().any(|write| write.sequence > read.sequence && write.object() == read.object())
        };
        self.target.note_missed_reads(self.letters.extract_if(.., is_overtaken).count() as u64);
    }
}
