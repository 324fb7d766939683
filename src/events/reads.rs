//! The read events that wait for one target. Each keeps its place among its object's writes, or is dropped.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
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
    /// Kept where a read can arrive after a later write has been sent.
    sent: Option<Sent>,
}

/// The last writes that were sent.
struct Sent {
    /// The number of each, and a hash of its object.
    writes: VecDeque<(u64, u64)>,
    hasher: RandomState,
    /// Nothing is known of those up to this one.
    forgotten: u64,
}

impl Sent {
    fn note(&mut self, write: &Letter) {
        self.writes.push_back((write.sequence, self.hasher.hash_one(write.object())));
        if self.writes.len() > WAITING_READ_EVENTS {
            self.forgotten = self.writes.pop_front().map_or(0, |(sequence, _)| sequence).max(self.forgotten);
        }
    }

    fn may_have_overtaken(&self, read: &Letter) -> bool {
        let object = self.hasher.hash_one(read.object());
        read.sequence < self.forgotten || self.writes.iter().any(|write| write.0 > read.sequence && write.1 == object)
    }
}

impl Reads {
    pub fn new(target: Arc<Target>, receiver: Receiver<Arc<ReadEvent>>) -> Self {
        Self { target, receiver, letters: Vec::new(), sent: None }
    }

    /// For a shared index, whose reads arrive late. Writes up to `sent_through` may have been sent by another leader.
    pub fn expect_latecomers(&mut self, sent_through: u64) {
        self.sent.get_or_insert_with(|| Sent {
            writes: VecDeque::new(),
            hasher: RandomState::new(),
            forgotten: sent_through,
        });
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
        let letters = Letter::all_for(&self.target.name, change, *after);
        if letters.first().zip(self.sent.as_ref()).is_some_and(|(read, sent)| sent.may_have_overtaken(read)) {
            return self.target.note_missed_reads(letters.len() as u64);
        }
        self.letters.extend(letters);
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
        if let Some(sent) = &mut self.sent {
            writes.iter().for_each(|write| sent.note(write));
        }
    }
}
