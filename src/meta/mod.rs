//! The index: an ordered key-value store with atomic, checked batches and a change log.
//!
//! A read sees one snapshot, which holds every batch that was reported committed and no batch that is not durable.
//! Nothing here knows about S3. Keys that start with a zero byte are the store's own.

pub mod backup;
mod batch;
mod cache;
pub mod copy;
pub mod embedded;
mod foresight;
pub mod postgres;
mod record;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use minicbor::{Decode, Encode};
use tokio::sync::mpsc;

pub use batch::{Batch, Check, Write};
pub use cache::RevisionCache;
pub use foresight::foresee;
pub use record::Record;
pub(crate) use record::records;

pub type Key = Vec<u8>;

/// Rows whose keys start with this byte hold large values, which an engine may keep apart from the rest.
/// A scan stays on one side of that border.
pub const BULK: u8 = b'd';

/// Counts the bytes of the log's entries. [`Batch::log`] adds to it, and [`Meta::trim_log`] takes from it.
pub const LOG_BYTES: &[u8] = b"Hl";

/// This row says that the counters whose keys start like it include all that an older release wrote.
pub const COUNTED: &[u8] = b"H";

/// The first bytes of all keys, in order. A scan stays on one side of the borders of [`BULK`].
const KEY_RANGES: [(u8, u8); 3] = [(1, BULK), (BULK, BULK + 1), (BULK + 1, u8::MAX)];

#[async_trait]
pub trait Meta: Send + Sync {
    /// Answers each read with its rows, all from one snapshot.
    async fn read(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError>;

    /// Applies all of the batch or none of it. An error means none. Dropping the future cancels nothing half-way.
    async fn commit(&self, batch: Batch) -> Result<Outcome, MetaError>;

    /// Up to `limit` entries after `after`, in commit order; with `None`, from the oldest that is kept.
    async fn read_log(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError>;

    /// The last entry that was let go, and the last that was committed. Either may be the one before the first.
    /// On a shared index they are as this gateway last saw them.
    fn log_bounds(&self) -> (LogPosition, LogPosition);

    /// Brings `log_bounds` up to every commit that has been answered, on any gateway.
    async fn refresh_log(&self) -> Result<(), MetaError> {
        Ok(())
    }

    /// Returns once the log has grown past `after`.
    async fn wait_for_log(&self, after: Option<LogPosition>);

    /// Lets go of entries up to and including `through`. Some of them may stay a while longer.
    async fn trim_log(&self, through: LogPosition) -> Result<(), MetaError>;

    /// Sends every row of one snapshot, in key order.
    async fn export(&self, rows: mpsc::Sender<Row>) -> Result<(), MetaError>;

    /// From one snapshot, sends what the store is, then every row in key order, and then the whole log.
    async fn dump(&self, items: mpsc::Sender<Dumped>) -> Result<(), MetaError>;

    /// If commits wait for a dump: a folder in which to keep one until a slow reader has it.
    fn spool_for_dumps(&self) -> Option<PathBuf> {
        None
    }

    /// From one snapshot, sends the rows whose keys start with one of `tables`, and reads the counters and the log.
    async fn survey(&self, tables: Vec<u8>, counters: Vec<Key>, rows: mpsc::Sender<Row>) -> Result<Survey, MetaError>;

    /// Whether an older release is known to have made the last commit. The next one then deletes [`COUNTED`].
    fn is_inherited(&self) -> bool {
        false
    }

    /// The largest object body that is worth keeping in a row.
    fn inline_limit(&self) -> usize;

    /// Checks every copy of an index that has several, and has a damaged one replaced.
    async fn scrub(&self) {}

    /// Whether other gateways can be using this index too.
    fn is_shared(&self) -> bool {
        false
    }

    /// False while every call fails with [`MetaError::Unavailable`].
    fn is_reachable(&self) -> bool {
        true
    }

    /// Those that hold a lease on a shared index.
    async fn gateways(&self) -> Result<Vec<Gateway>, MetaError> {
        Ok(Vec::new())
    }
}

pub enum Dumped {
    Origin(copy::Origin),
    Row(Row),
    Entry(Bytes),
}

pub struct Survey {
    /// In the order in which they were asked for.
    pub counts: Vec<i64>,
    /// What [`LOG_BYTES`] should stand at.
    pub log_bytes: i64,
}

pub struct Gateway {
    pub name: String,
    pub version: String,
    pub is_this: bool,
    /// Whether it does the background work.
    pub leads: bool,
    pub joined: jiff::Timestamp,
    /// Since its last heartbeat.
    pub silence: Duration,
    /// What it published then.
    pub report: Bytes,
}

impl dyn Meta + '_ {
    pub async fn read_each<const N: usize>(&self, reads: [Read; N]) -> Result<[Vec<Row>; N], MetaError> {
        let answers = self.read(reads.into()).await?;
        answers.try_into().map_err(|_| MetaError::Damaged("a read went unanswered".into()))
    }

    pub async fn get(&self, key: Key) -> Result<Option<Row>, MetaError> {
        let [mut rows] = self.read_each([Read::Get(key)]).await?;
        Ok(rows.pop())
    }

    pub async fn scan(&self, scan: Scan) -> Result<Vec<Row>, MetaError> {
        let [rows] = self.read_each([Read::Scan(scan)]).await?;
        Ok(rows)
    }

    pub async fn counter(&self, key: Key) -> Result<i64, MetaError> {
        let [rows] = self.read_each([Read::Counter(key)]).await?;
        rows.first().map_or(Ok(0), Row::count)
    }

    /// Like `read_log`, but `None` if some of the entries after `after` have been let go.
    pub async fn read_log_unbroken(
        &self,
        after: LogPosition,
        limit: usize,
    ) -> Result<Option<Vec<LogEntry>>, MetaError> {
        let entries = self.read_log(Some(after), limit).await?;
        let trimmed = entries.first().map_or(self.log_bounds().0.sequence, |first| first.position.sequence - 1);
        Ok((trimmed <= after.sequence).then_some(entries))
    }
}

#[derive(Clone, Debug)]
pub enum Read {
    Get(Key),
    /// A counter, as a row for [`Row::count`]. One that stands at zero has no row. No other kind of read, and
    /// no check, is sure to see a counter.
    Counter(Key),
    /// All counters with this prefix, under which there is no other row.
    Counters(Key),
    /// The row that is linked from the first row of the earlier read with this index.
    Follow(usize),
    Scan(Scan),
}

/// Up to `limit` rows from `start` to just before `end`.
#[derive(Clone, Debug)]
pub struct Scan {
    pub start: Key,
    pub end: Key,
    pub limit: usize,
    pub rollup: Option<Rollup>,
}

impl Scan {
    pub fn prefix(prefix: Key, limit: usize) -> Self {
        Self { end: past_prefix(&prefix), start: prefix, limit, rollup: None }
    }

    /// Leaves out `key` and everything before it.
    pub fn after(self, key: &[u8]) -> Self {
        self.from([key, &[0]].concat())
    }

    /// Leaves out everything before `start`.
    pub fn from(self, start: Key) -> Self {
        Self { start: start.max(self.start), ..self }
    }
}

/// Makes a scan return only the first of the rows whose keys agree up to a delimiter, and seek past the others.
#[derive(Clone, Debug)]
pub struct Rollup {
    /// The delimiter is looked for from this offset in the key, up to the next zero byte.
    pub offset: usize,
    pub delimiter: Vec<u8>,
}

impl Rollup {
    /// The key up to the end of its first delimiter.
    pub fn common_prefix<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let rest = key.get(self.offset..)?;
        let rest = &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())];
        let at = memchr::memmem::find(rest, &self.delimiter)?;
        Some(&key[..self.offset + at + self.delimiter.len()])
    }
}

/// The first key that is greater than all keys with this prefix, which must have a byte below 0xFF.
pub fn past_prefix(prefix: &[u8]) -> Key {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX).expect("keys start with a table's letter");
    let mut key = prefix[..=last].to_vec();
    key[last] += 1;
    key
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: Bytes,
    pub revision: Revision,
    /// The key of another row, for [`Read::Follow`].
    pub link: Option<Bytes>,
    pub value: Bytes,
}

impl Row {
    pub fn record<R: Record>(&self) -> Result<R, MetaError> {
        R::from_stored(&self.value)
    }

    pub fn count(&self) -> Result<i64, MetaError> {
        let bytes =
            self.value[..].try_into().map_err(|_| MetaError::Damaged("a counter is not 8 bytes long".into()))?;
        Ok(i64::from_be_bytes(bytes))
    }
}

/// Names the batch that last wrote a row. It never repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed(Revision),
    /// A check failed, or a counter would have passed its ceiling. Nothing was written.
    Conflict,
    /// The batch may or may not have been written.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct LogPosition {
    /// Tells this history from another that the same store had before a restore.
    #[n(0)]
    pub epoch: u64,
    /// Counts entries from 1, without gaps.
    #[n(1)]
    pub sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    pub position: LogPosition,
    pub value: Bytes,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum MetaError {
    #[error("the drive is full")]
    Full,
    #[error("the index takes no more writes, because the server is stopping or restarting")]
    Closed,
    #[error("Too many drives are out for a write to be safe. Reads still work.")]
    Degraded,
    /// Its cause can name hosts, so it is not for clients.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error("the log position belongs to another history of this store")]
    ForeignEpoch,
    #[error("the index is damaged: {0}")]
    Damaged(String),
    #[error("the index failed: {0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
}

impl MetaError {
    fn unread() -> Self {
        Self::failed(std::io::Error::other("the reader of its rows has stopped"))
    }

    fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Failed(Arc::new(error))
    }
}
