//! Keeps the collector away from manifests that are being read.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::records::BodyId;

#[derive(Default)]
pub(super) struct Pins(Mutex<State>);

#[derive(Default)]
struct State {
    readers: HashMap<BodyId, usize>,
    collections: u64,
}

impl Pins {
    pub fn pin(self: &Arc<Self>, body: BodyId) -> Pin {
        *self.0.lock().readers.entry(body).or_default() += 1;
        Pin { pins: self.clone(), body }
    }

    /// Whether the collector may delete a released manifest now.
    pub fn claim(&self, body: BodyId) -> bool {
        let mut state = self.0.lock();
        let is_free = !state.readers.contains_key(&body);
        state.collections += u64::from(is_free);
        is_free
    }

    /// Counts successful claims, so that a reader can tell whether one came between its read and its pin.
    pub fn collections(&self) -> u64 {
        self.0.lock().collections
    }
}

pub(super) struct Pin {
    pins: Arc<Pins>,
    body: BodyId,
}

impl Pin {
    pub fn body(&self) -> BodyId {
        self.body
    }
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
