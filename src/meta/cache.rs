//! Keeps what was made from a row for as long as the row has the same revision. It can never be stale.

use std::collections::HashMap;
use std::hash::Hash;

use parking_lot::RwLock;

use super::Revision;
use crate::limits::CACHED_ROWS;

pub struct RevisionCache<K, V>(RwLock<HashMap<K, (Revision, V)>>);

impl<K, V> Default for RevisionCache<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Hash + Eq, V: Clone> RevisionCache<K, V> {
    pub fn get(&self, key: &K, revision: Revision) -> Option<V> {
        self.0.read().get(key).filter(|(kept, _)| *kept == revision).map(|(_, value)| value.clone())
    }

    /// Whatever its revision, so it is only a guess.
    pub fn last_seen(&self, key: &K) -> Option<V> {
        self.0.read().get(key).map(|(_, value)| value.clone())
    }

    /// Returns the value.
    pub fn keep(&self, key: K, revision: Revision, value: V) -> V {
        let mut entries = self.0.write();
        if entries.len() >= CACHED_ROWS {
            entries.clear();
        }
        entries.insert(key, (revision, value.clone()));
        value
    }
}
