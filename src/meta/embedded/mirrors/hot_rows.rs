//! Keeps rows that were read on their own, such as a bucket's, which saves most requests a trip to another thread.
//!
//! A group takes its keys out before any mirror shows it, also those that are being read, and keeps them out until all
//! have it. So no row here is behind what another read has seen.

use std::collections::{HashMap, HashSet};

use parking_lot::RwLock;

use crate::limits::KIB;
use crate::meta::{Key, MetaError, Row};

const MOST_BYTES: usize = 4 * KIB * KIB;
/// About what an entry takes beside its key and its value.
const ENTRY_BYTES: usize = 200;

#[derive(Default)]
pub struct HotRows(RwLock<State>);

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    /// All that was put in since the entries were last cleared.
    bytes: usize,
    tickets: u64,
    being_written: HashSet<Key>,
}

enum Entry {
    Awaited(u64),
    Known(Vec<Row>),
}

impl HotRows {
    pub async fn get(
        &self,
        key: &Key,
        read: impl Future<Output = Result<Vec<Row>, MetaError>>,
    ) -> Result<Vec<Row>, MetaError> {
        if let Some(Entry::Known(rows)) = self.0.read().entries.get(key) {
            return Ok(rows.clone());
        }
        let Some(ticket) = self.expect(key) else { return read.await };
        let rows = read.await?;
        let State { entries, bytes, .. } = &mut *self.0.write();
        if let Some(entry) = entries.get_mut(key).filter(|entry| matches!(entry, Entry::Awaited(own) if *own == ticket))
        {
            // A value can be a slice of a much larger block.
            let own = |row: &Row| Row {
                value: row.value.to_vec().into(),
                link: row.link.as_ref().map(|link| link.to_vec().into()),
                ..row.clone()
            };
            *bytes += rows.iter().map(|row| row.value.len()).sum::<usize>();
            *entry = Entry::Known(rows.iter().map(own).collect());
        }
        Ok(rows)
    }

    /// Readers of one key share a ticket until a group takes the key out.
    fn expect(&self, key: &Key) -> Option<u64> {
        let State { entries, bytes, tickets, being_written } = &mut *self.0.write();
        if being_written.contains(key) {
            return None;
        } else if let Some(Entry::Awaited(ticket)) = entries.get(key) {
            return Some(*ticket);
        } else if *bytes > MOST_BYTES {
            (*entries, *bytes) = Default::default();
        }
        *bytes += 2 * key.len() + ENTRY_BYTES;
        *tickets += 1;
        entries.insert(key.clone(), Entry::Awaited(*tickets));
        Some(*tickets)
    }

    /// Only one write runs at a time.
    pub async fn keep_out(&self, keys: HashSet<Key>, write: impl Future) {
        {
            let State { entries, being_written, .. } = &mut *self.0.write();
            keys.iter().for_each(|key| drop(entries.remove(key)));
            *being_written = keys;
        }
        write.await;
        self.0.write().being_written.clear();
    }
}
