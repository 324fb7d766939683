//! Which chunks a cache drive holds, in the order of their last use.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::blobs::BlobName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chunk {
    pub blob: BlobName,
    pub number: u64,
}

impl Chunk {
    pub fn range(blob: BlobName, numbers: RangeInclusive<u64>) -> RangeInclusive<Self> {
        Self { blob, number: *numbers.start() }..=Self { blob, number: *numbers.end() }
    }

    pub fn file_name(self) -> String {
        format!("{}.{}.chunk", self.blob, self.number)
    }

    /// Accepts only what `file_name` writes.
    pub fn from_file_name(text: &str) -> Option<Self> {
        let (blob, number) = text.strip_suffix(".chunk")?.split_once('.')?;
        Some(Self { blob: BlobName::parse(blob)?, number: number.parse().ok()? })
            .filter(|chunk| chunk.file_name() == text)
    }
}

#[derive(Default)]
pub struct Index {
    last_use: BTreeMap<Chunk, Timestamp>,
    by_age: BTreeSet<(Timestamp, Chunk)>,
}

impl Index {
    pub fn contains(&self, chunk: Chunk) -> bool {
        self.last_use.contains_key(&chunk)
    }

    pub fn within(&self, range: RangeInclusive<Chunk>) -> impl Iterator<Item = Chunk> {
        self.last_use.range(range).map(|(chunk, _)| *chunk)
    }

    pub fn oldest(&self) -> Option<(Timestamp, Chunk)> {
        self.by_age.first().copied()
    }

    pub fn insert(&mut self, chunk: Chunk, used: Timestamp) {
        self.remove(chunk);
        self.last_use.insert(chunk, used);
        self.by_age.insert((used, chunk));
    }

    pub fn remove(&mut self, chunk: Chunk) {
        if let Some(used) = self.last_use.remove(&chunk) {
            self.by_age.remove(&(used, chunk));
        }
    }
}
