//! What holds space in the whole store, from counters that change in the batch of each write.

use super::keys::{self, Table};
use super::records::{Part, Summary};
use super::{Engine, Result};
use crate::meta::{Batch, COUNTED, Key, LOG_BYTES, Read, Row};

/// Current objects have none: they are what the buckets count, less the older versions.
#[derive(Clone, Copy)]
pub(super) enum Counter {
    Versions,
    VersionBytes,
    Markers,
    Uploads,
    PartBytes,
    LogBytes,
}

pub struct Held {
    pub kind: &'static str,
    /// `None` until the census has counted what an older release wrote.
    pub count: Option<u64>,
    pub bytes: Option<u64>,
}

impl Counter {
    pub const ALL: [Self; 6] =
        [Self::Versions, Self::VersionBytes, Self::Markers, Self::Uploads, Self::PartBytes, Self::LogBytes];

    pub fn key(self) -> Key {
        match self {
            Self::Versions => b"Hv",
            Self::VersionBytes => b"Hb",
            Self::Markers => b"Hm",
            Self::Uploads => b"Hu",
            Self::PartBytes => b"Hp",
            Self::LogBytes => LOG_BYTES,
        }
        .into()
    }

    /// What a version in the row with this key counts for.
    pub fn shares_of(row: &[u8], version: &Summary) -> impl Iterator<Item = (Self, i64)> + use<> {
        let is_older = row.first() == Some(&(Table::Older as u8));
        let older = (is_older && !version.is_marker())
            .then_some([(Self::Versions, 1), (Self::VersionBytes, version.size.cast_signed())]);
        older.into_iter().flatten().chain(version.is_marker().then_some((Self::Markers, 1)))
    }
}

/// `sign` is 1 for a row that the batch puts, and -1 for one that it deletes or replaces.
pub(super) fn count_version(row: &[u8], version: &Summary, sign: i64, batch: &mut Batch) {
    Counter::shares_of(row, version).for_each(|(counter, amount)| batch.add(counter.key(), sign * amount));
}

pub(super) fn count_part(part: &Part, sign: i64, batch: &mut Batch) {
    batch.add(Counter::PartBytes.key(), sign * part.blob.size.cast_signed());
}

impl Engine {
    /// Objects, older versions, delete markers, unfinished uploads and the log. No byte is in two of them.
    pub async fn held(&self) -> Result<[Held; 5]> {
        self.meta.refresh_log().await?;
        let (is_inherited, (trimmed, head)) = (self.meta.is_inherited(), self.meta.log_bounds());
        let reads = [Read::Get(COUNTED.into()), Read::Counters(vec![keys::BUCKET_COUNTS])];
        let reads = reads.into_iter().chain(Counter::ALL.map(|counter| Read::Counter(counter.key())));
        let answers = self.meta.read(reads.collect()).await?;
        let sum = |rows: &[Row], end: &[u8]| -> Result<i64> {
            rows.iter().filter(|row| row.key.ends_with(end)).map(|row| Ok(row.count()?)).sum()
        };
        let count = |counter: Counter| sum(&answers[2 + counter as usize], b"");
        let known = |number: i64| (!is_inherited && !answers[0].is_empty()).then_some(number.max(0).cast_unsigned());
        let held = |kind, count, bytes| Held { kind, count: known(count), bytes: known(bytes) };
        let (versions, version_bytes) = (count(Counter::Versions)?, count(Counter::VersionBytes)?);
        Ok([
            held("objects", sum(&answers[1], b"o")? - versions, sum(&answers[1], b"b")? - version_bytes),
            held("versions", versions, version_bytes),
            held("markers", count(Counter::Markers)?, 0),
            held("uploads", count(Counter::Uploads)?, count(Counter::PartBytes)?),
            held("log", (head.sequence - trimmed.sequence).cast_signed(), count(Counter::LogBytes)?),
        ])
    }
}
