//! Keeps the collector away from manifests that are being read, here or on another gateway.
//!
//! A reader finds a manifest first and pins it second. To cover the time between, it notes the head of the log before it
//! looks: whatever it finds is released, if at all, after that. The collector goes no further than the lowest such note.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::records::BodyId;

#[derive(Default)]
pub(super) struct Pins(Mutex<State>);

#[derive(Default)]
struct State {
    readers: HashMap<BodyId, usize>,
    /// Those who are still looking, counted by the head of the log when they began.
    lookers: BTreeMap<u64, usize>,
}

/// What may not be collected. A manifest that was released up to the horizon and is not pinned will never be read.
pub(super) struct Holds {
    pub horizon: u64,
    pub pinned: HashSet<BodyId>,
}

impl Pins {
    pub fn pin(self: &Arc<Self>, body: BodyId) -> Pin {
        *self.0.lock().readers.entry(body).or_default() += 1;
        Pin { pins: self.clone(), body }
    }

    /// Comes before the read, and is kept until after the pin.
    pub fn look(&self, head: u64) -> Look<'_> {
        *self.0.lock().lookers.entry(head).or_default() += 1;
        Look { pins: self, head }
    }

    /// `head` is a position that every read from now on will see.
    pub fn holds(&self, head: u64) -> Holds {
        let state = self.0.lock();
        let horizon = state.lookers.keys().next().map_or(head, |&oldest| oldest.min(head));
        Holds { horizon, pinned: state.readers.keys().copied().collect() }
    }
}

pub(super) struct Look<'p> {
    pins: &'p Pins,
    head: u64,
}

impl Drop for Look<'_> {
    fn drop(&mut self) {
        let lookers = &mut self.pins.0.lock().lookers;
        match lookers.get_mut(&self.head) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(lookers.remove(&self.head)),
        }
    }
}

pub(super) struct Pin {
    pins: Arc<Pins>,
    body: BodyId,
}

impl Clone for Pin {
    fn clone(&self) -> Self {
        self.pins.pin(self.body)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let readers = &mut self.pins.0.lock().readers;
        match readers.get_mut(&self.body) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(readers.remove(&self.body)),
        }
    }
}
