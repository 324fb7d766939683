//! A batch is plain data: what must still be true, and what to write if it is.

use bytes::Bytes;

use super::{Key, LOG_BYTES, Record, Revision, Row, past_prefix};

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub checks: Vec<Check>,
    /// Applied in order, so the last write to a key wins.
    pub writes: Vec<Write>,
    pub log: Vec<Bytes>,
    /// Deletions and collection set this, and commit even when the drive is too full for anything else.
    pub frees_space: bool,
}

#[derive(Clone, Debug)]
pub enum Check {
    Revision(Key, Revision),
    Absent(Key),
    RangeEmpty { start: Key, end: Key },
}

#[derive(Clone, Debug)]
pub enum Write {
    Put {
        key: Key,
        link: Option<Bytes>,
        value: Bytes,
    },
    Delete(Key),
    /// Adds to a counter. An increase that would pass the ceiling is a conflict.
    Add {
        key: Key,
        amount: i64,
        ceiling: Option<i64>,
    },
}

impl Batch {
    pub fn freeing_space() -> Self {
        Self { frees_space: true, ..Self::default() }
    }

    /// About the bytes that it writes.
    pub fn size(&self) -> usize {
        let size = |write: &Write| match write {
            Write::Put { key, value, .. } => key.len() + value.len(),
            Write::Delete(key) | Write::Add { key, .. } => key.len(),
        };
        self.writes.iter().map(size).sum()
    }

    /// Requires that the row is still as it was read.
    pub fn check_row(&mut self, row: &Row) {
        self.checks.push(Check::Revision(row.key.to_vec(), row.revision));
    }

    /// Requires that `key` still has this revision, or still has no row.
    pub fn check(&mut self, key: Key, revision: Option<Revision>) {
        self.checks.push(match revision {
            Some(revision) => Check::Revision(key, revision),
            None => Check::Absent(key),
        });
    }

    pub fn check_prefix_empty(&mut self, prefix: Key) {
        self.checks.push(Check::RangeEmpty { end: past_prefix(&prefix), start: prefix });
    }

    pub fn put(&mut self, key: Key, record: &impl Record) {
        self.put_raw(key, None, record.to_stored());
    }

    pub fn put_raw(&mut self, key: Key, link: Option<Bytes>, value: Bytes) {
        self.writes.push(Write::Put { key, link, value });
    }

    pub fn delete(&mut self, key: Key) {
        self.writes.push(Write::Delete(key));
    }

    /// Deletes the row, provided that it is still as it was read.
    pub fn take(&mut self, row: &Row) {
        self.check_row(row);
        self.delete(row.key.to_vec());
    }

    pub fn add(&mut self, key: Key, amount: i64) {
        self.add_within(key, amount, None);
    }

    pub fn add_within(&mut self, key: Key, amount: i64, ceiling: Option<i64>) {
        if amount != 0 {
            self.writes.push(Write::Add { key, amount, ceiling });
        }
    }

    pub fn log(&mut self, record: &impl Record) {
        let entry = record.to_stored();
        self.add(LOG_BYTES.into(), (entry.len() as u64).cast_signed());
        self.log.push(entry);
    }
}
