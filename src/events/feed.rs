//! The change feed: one bucket's part of the log, from any point that is still kept. A gap is an error, never silent.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Events;
use super::record::milliseconds;
use super::rows::{MARKS, Marks};
use crate::engine::records::{Change, ObjectChange};
use crate::engine::{BucketName, Error, Time};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{LogEntry, LogPosition, MetaError, Record};

/// A change takes its time just before its commit, so the log is in order of time only to within this.
const DISORDER_MILLISECONDS: i64 = 30_000;
/// Pages of other buckets' changes that one call reads through.
const PAGES_PER_CALL: usize = 64;

#[derive(Clone, Copy)]
pub enum Since {
    Oldest,
    Now,
    Time(Time),
    Cursor(LogPosition),
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error("Some changes since then are no longer kept. List the bucket anew, and follow it from now.")]
    Gap,
    #[error("The cursor is from another store, or from before a restore.")]
    Foreign,
    #[error(transparent)]
    Engine(#[from] Error),
}

impl From<MetaError> for FeedError {
    fn from(error: MetaError) -> Self {
        Self::Engine(error.into())
    }
}

pub fn show_position(position: LogPosition) -> String {
    format!("{:016x}.{}", position.epoch, position.sequence)
}

impl FromStr for Since {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let cursor = || {
            let (epoch, sequence) = text.split_once('.')?;
            Some(Self::Cursor(LogPosition {
                epoch: u64::from_str_radix(epoch, 16).ok()?,
                sequence: sequence.parse().ok()?,
            }))
        };
        let time = || text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
        match text {
            "oldest" => Ok(Self::Oldest),
            "now" => Ok(Self::Now),
            _ => cursor().or_else(|| time().map(|time| Self::Time(time.into()))).ok_or(()),
        }
    }
}

pub(super) fn object_change(entry: &LogEntry) -> Result<Option<ObjectChange>, MetaError> {
    Ok(if let Change::Object(change) = Change::from_stored(&entry.value)? { Some(change) } else { None })
}

impl Events {
    /// The next changes and the position after them. With none at hand, it waits up to `patience` for one.
    pub async fn changes(
        &self,
        bucket: &BucketName,
        since: Since,
        patience: Duration,
    ) -> Result<(Vec<Value>, LogPosition, bool), FeedError> {
        let (mut position, mut items) = (self.position_of(since).await?, Vec::new());
        let deadline = tokio::time::Instant::now() + patience;
        for _ in 0..PAGES_PER_CALL {
            let entries = self.meta.read_log_unbroken(position, BACKGROUND_STEP).await?.ok_or(FeedError::Gap)?;
            for entry in &entries {
                position = entry.position;
                let own = object_change(entry)?.filter(|change| change.bucket_name == *bucket);
                items.extend(own.and_then(|change| self.describe(&change, position)));
            }
            let growth = tokio::time::timeout_at(
                deadline,
                self.stopping.run_until_cancelled(self.meta.wait_for_log(Some(position))),
            );
            if !items.is_empty() || (entries.len() < BACKGROUND_STEP && !matches!(growth.await, Ok(Some(())))) {
                break;
            }
        }
        Ok((items, position, position != self.meta.log_bounds().1))
    }

    fn describe(&self, change: &ObjectChange, position: LogPosition) -> Option<Value> {
        let ObjectChange { event, key, version, time, .. } = change;
        Some(json!({
            "cursor": show_position(position),
            "time": milliseconds(*time),
            "event": event.name()?,
            "key": key.as_str(),
            "versionId": version.id.to_string(),
            "size": version.etag.map(|_| version.size),
            "etag": version.etag.map(|etag| etag.to_string().trim_matches('"').to_owned()),
            "class": version.etag.map(|_| version.class.name()),
            "sequencer": self.sequencer(position.sequence),
        }))
    }

    async fn position_of(&self, since: Since) -> Result<LogPosition, FeedError> {
        self.meta.refresh_log().await?;
        let (trimmed, head) = self.meta.log_bounds();
        match since {
            Since::Oldest => Ok(trimmed),
            Since::Now => Ok(head),
            Since::Cursor(cursor) if cursor.epoch != head.epoch || cursor.sequence > head.sequence => {
                Err(FeedError::Foreign)
            }
            Since::Cursor(cursor) => Ok(cursor),
            Since::Time(time) => {
                let mut position = self.last_before(Time(time.0.saturating_sub(DISORDER_MILLISECONDS))).await?;
                'pages: while position.sequence < head.sequence {
                    for entry in self.meta.read_log(Some(position), BACKGROUND_STEP).await? {
                        if object_change(&entry)?.is_some_and(|change| change.time >= time) {
                            break 'pages;
                        }
                        position = entry.position;
                    }
                    position.sequence = position.sequence.max(self.meta.log_bounds().0.sequence);
                }
                let marks = self.meta.get(MARKS.into()).await?.map(|row| row.record::<Marks>()).transpose()?;
                if marks.is_some_and(|marks| time < marks.whole_from && marks.whole_from > Time(0)) {
                    Err(FeedError::Gap)
                } else {
                    Ok(position)
                }
            }
        }
    }

    /// About the last position up to which all changes are older than `time`, found by bisection.
    pub(super) async fn last_before(&self, time: Time) -> Result<LogPosition, MetaError> {
        let (mut low, mut high) = self.meta.log_bounds();
        while low.sequence < high.sequence {
            let middle = LogPosition { sequence: low.sequence.midpoint(high.sequence), ..low };
            match self.time_after(middle).await? {
                Some(found) if found < time => low.sequence = middle.sequence + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// Of the first change to an object after `position`. Other entries have no time.
    pub(super) async fn time_after(&self, mut position: LogPosition) -> Result<Option<Time>, MetaError> {
        for limit in std::iter::once(4).chain(std::iter::repeat(BACKGROUND_STEP)) {
            let entries = self.meta.read_log(Some(position), limit).await?;
            for entry in &entries {
                if let Some(change) = object_change(entry)? {
                    return Ok(Some(change.time));
                }
                position = entry.position;
            }
            if entries.is_empty() {
                break;
            }
        }
        Ok(None)
    }
}
