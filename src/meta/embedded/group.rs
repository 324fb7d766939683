//! Turns batches into the plain writes of one group. Each batch's checks see the batches before it.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;

use super::Writes;
use super::layout::{self, LogGroup, State};
use super::view::View;
use crate::meta::{Batch, COUNTED, Check, Key, MetaError, Outcome, Record, Revision, Row, Write};

pub type Reply = Result<Outcome, MetaError>;

/// The batches accepted so far, as plain writes on top of a view.
pub struct Group<'v> {
    view: &'v dyn View,
    state: State,
    writes: BTreeMap<Key, Option<Bytes>>,
    /// Rows that were read for a check or a counter. Most batches of a group ask for the same few.
    seen: BTreeMap<Key, Option<Bytes>>,
    log: LogGroup,
    accepted: bool,
    pub bytes: usize,
}

impl<'v> Group<'v> {
    pub fn new(view: &'v dyn View, mut state: State) -> Self {
        let (mut writes, seen) = (BTreeMap::new(), BTreeMap::new());
        if state.keeps_counts.replace(true).is_none() {
            writes.insert(COUNTED.into(), None);
        }
        Self { view, state, writes, seen, log: LogGroup::default(), accepted: false, bytes: 0 }
    }

    pub fn add(&mut self, batch: Batch, trims_log_through: u64) -> Reply {
        for check in batch.checks {
            if !self.holds(check)? {
                return Ok(Outcome::Conflict);
            }
        }
        let revision = Revision(self.state.revision + 1);
        let Some(writes) = self.resolve(batch.writes, revision)? else { return Ok(Outcome::Conflict) };

        self.bytes += writes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len)).sum::<usize>();
        self.writes.extend(writes);
        self.state.revision = revision.0;
        self.state.log_head += batch.log.len() as u64;
        self.state.log_trimmed = self.state.log_trimmed.max(trims_log_through.min(self.state.log_head));
        self.log.0.extend(batch.log.into_iter().map(|entry| Vec::from(entry).into()));
        self.accepted = true;
        Ok(Outcome::Committed(revision))
    }

    /// Turns a batch's writes into stored values, in order, or into `None` if a counter would pass its ceiling.
    fn resolve(&mut self, writes: Vec<Write>, revision: Revision) -> Result<Option<Writes>, MetaError> {
        let mut resolved: Writes = Vec::with_capacity(writes.len());
        for write in writes {
            resolved.push(match write {
                Write::Put { key, link, value } => (key, Some(layout::stored_row(revision, link.as_deref(), &value))),
                Write::Delete(key) => (key, None),
                Write::Add { key, amount, ceiling } => {
                    let row = match resolved.iter().rfind(|(written, _)| *written == key) {
                        Some((_, stored)) => stored.clone().map(|stored| layout::row(Bytes::new(), stored)).transpose(),
                        None => self.row(&key),
                    };
                    let count = row?.map_or(Ok(0), |row| row.count())?.saturating_add(amount);
                    if amount > 0 && ceiling.is_some_and(|ceiling| count > ceiling) {
                        return Ok(None);
                    }
                    (key, (count != 0).then(|| layout::stored_row(revision, None, &count.to_be_bytes())))
                }
            });
        }
        Ok(Some(resolved))
    }

    fn holds(&mut self, check: Check) -> Result<bool, MetaError> {
        match check {
            Check::Revision(key, revision) => Ok(self.row(&key)?.is_some_and(|row| row.revision == revision)),
            Check::Absent(key) => Ok(self.row(&key)?.is_none()),
            Check::RangeEmpty { start, end } if start >= end => Ok(true),
            Check::RangeEmpty { start, end } => {
                let bounds = (Bound::Included(&start[..]), Bound::Excluded(&end[..]));
                if self.writes.range::<[u8], _>(bounds).any(|(_, value)| value.is_some()) {
                    return Ok(false);
                }
                for entry in self.view.range(&start, &end) {
                    if !self.writes.contains_key(&entry?.0[..]) {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
        }
    }

    fn row(&mut self, key: &[u8]) -> Result<Option<Row>, MetaError> {
        let stored = match self.writes.get(key).or_else(|| self.seen.get(key)) {
            Some(stored) => stored.clone(),
            None => {
                let stored = self.view.get(key)?;
                self.seen.insert(key.to_vec(), stored.clone());
                stored
            }
        };
        stored.map(|stored| layout::row(Bytes::new(), stored)).transpose()
    }

    pub fn finish(mut self) -> Option<(State, Writes)> {
        if !self.accepted {
            return None;
        }
        self.state.group += 1;
        if !self.log.0.is_empty() {
            self.writes.insert(layout::log_key(self.state.log_head), Some(self.log.to_stored()));
        }
        self.writes.insert(layout::STATE_KEY.to_vec(), Some(self.state.to_stored()));
        Some((self.state, self.writes.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::super::open::new_state;
    use super::super::view::Entries;
    use super::*;
    use crate::ambient::System;

    struct Empty;

    impl View for Empty {
        fn get(&self, _: &[u8]) -> Result<Option<Bytes>, MetaError> {
            Ok(None)
        }

        fn range(&self, _: &[u8], _: &[u8]) -> Entries<'_> {
            Box::new(std::iter::empty())
        }
    }

    #[test]
    fn only_the_first_commit_after_an_older_release_has_the_store_counted_again() {
        let mut state = State { keeps_counts: None, ..new_state(&System) };
        for is_first in [true, false] {
            let mut group = Group::new(&Empty, state);
            group.add(Batch::default(), 0).unwrap();
            let writes;
            (state, writes) = group.finish().unwrap();
            assert_eq!(writes.contains(&(COUNTED.into(), None)), is_first);
        }
    }
}
