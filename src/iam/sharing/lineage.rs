//! Which changes a directory has seen, and which of them last wrote each row.
//!
//! That tells a row that another site has never had from one that it has deleted, with nothing kept for a deletion.
//!
//! | Key | Row |
//! |---|---|
//! | `S` | The changes that have been seen |
//! | `S` and the key of a row of identities | The change that wrote that row |

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};

use crate::iam::Directory;
use crate::meta::{Batch, Key, MetaError, Row, Write, records};

pub const PREFIX: u8 = b'S';

/// Names the change that last wrote a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Mark {
    /// Random for each run of a server, so that a store that was emptied or restored repeats no mark.
    #[n(0)]
    pub author: u64,
    #[n(1)]
    pub count: u64,
    /// The author and the count of the change that made the row.
    #[n(2)]
    pub birth: (u64, u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Seen {
    /// The last change of each author.
    #[n(0)]
    pub counts: BTreeMap<u64, u64>,
    /// Whether the directory holds only what this site's config gave it, and has met no other.
    #[n(1)]
    pub is_provisional: bool,
    /// Digests of the entries of provision blocks that have had their turn, at any site.
    #[n(2)]
    pub provisioned: BTreeSet<u64>,
}

records!(Mark => 1, Seen => 1);

impl Seen {
    pub fn has(&self, mark: Mark) -> bool {
        self.has_change((mark.author, mark.count))
    }

    /// Whether it has had the row, in this state or an earlier one.
    pub fn has_birth(&self, mark: Mark) -> bool {
        self.has_change(mark.birth)
    }

    fn has_change(&self, (author, count): (u64, u64)) -> bool {
        self.counts.get(&author).is_some_and(|&seen| seen >= count)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.counts.iter().all(|(&author, &count)| self.has_change((author, count)))
            && self.provisioned.is_superset(&other.provisioned)
    }

    /// Whether the two have been one directory before.
    pub fn is_related_to(&self, other: &Self) -> bool {
        self.counts.keys().any(|author| other.counts.contains_key(author))
    }

    pub fn joined_with(&self, other: &Self) -> Self {
        let mut counts = self.counts.clone();
        for (&author, &count) in &other.counts {
            counts.entry(author).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
        Self { counts, is_provisional: false, provisioned: &self.provisioned | &other.provisioned }
    }
}

#[derive(Clone, Default)]
pub struct Lineage {
    pub seen: Seen,
    pub marks: BTreeMap<Key, Mark>,
}

impl Lineage {
    /// As if `author` had just made all of the directory.
    pub fn starting(directory: &Directory, author: u64) -> Self {
        let mut lineage = Self::default();
        lineage.note(directory.changes_from(&Directory::default()), author);
        lineage.seen.is_provisional = lineage.marks.is_empty();
        lineage.seen.provisioned = directory.lineage.iter().flat_map(|old| &old.seen.provisioned).copied().collect();
        lineage
    }

    /// Counts the writes as the author's next change. Returns whether there were any.
    pub fn note(&mut self, change: Batch, author: u64) -> bool {
        if change.writes.is_empty() {
            return false;
        }
        let count = *self.seen.counts.entry(author).and_modify(|count| *count += 1).or_insert(1);
        for write in change.writes {
            match write {
                Write::Put { key, .. } => {
                    let birth = self.marks.get(&key).map_or((author, count), |mark| mark.birth);
                    self.marks.insert(key, Mark { author, count, birth })
                }
                Write::Delete(key) | Write::Add { key, .. } => self.marks.remove(&key),
            };
        }
        true
    }

    pub fn load(&mut self, row: &Row) -> Result<(), MetaError> {
        match row.key.get(1..).unwrap_or_default() {
            [] => self.seen = row.record()?,
            key => _ = self.marks.insert(key.to_vec(), row.record()?),
        }
        Ok(())
    }

    pub fn add_changes(&self, old: Option<&Self>, batch: &mut Batch) {
        let row = |key: &[u8]| [&[PREFIX], key].concat();
        if old.is_none_or(|old| old.seen != self.seen) {
            batch.put(row(&[]), &self.seen);
        }
        for key in old.iter().flat_map(|old| old.marks.keys()).filter(|key| !self.marks.contains_key(*key)) {
            batch.delete(row(key));
        }
        for (key, mark) in self.marks.iter().filter(|(key, mark)| old.and_then(|old| old.marks.get(*key)) != Some(mark))
        {
            batch.put(row(key), mark);
        }
    }
}
