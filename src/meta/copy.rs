//! Makes one index equal to another, by writing only what differs.
//!
//! So a copy that was interrupted goes on where it was, even if the source has been used since, and a run that finds
//! nothing to write proves that the two are the same.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{Batch, KEY_RANGES, Key, LogPosition, Meta, Outcome, Row, Scan};
use crate::limits::{BACKGROUND_STEP, GROUP_BYTES};

/// Rows of bodies are large.
const ROWS_PER_SCAN: usize = 256;

/// What a copy of a store keeps, so that it is the same store: its pools and its readers' cursors stay valid.
#[derive(Clone, Copy)]
pub struct Origin {
    pub store: Uuid,
    pub format: u32,
    /// The last entry that the source has let go.
    pub trimmed: LogPosition,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub rows: u64,
    pub bytes: u64,
    pub log_entries: u64,
    /// The rows and entries that the target did not have as the source has them.
    pub differences: u64,
}

pub struct Copy<'c> {
    pub source: &'c (dyn Meta + 'static),
    /// Without one, the source is only counted. Its log must reach at least to [`Origin::trimmed`].
    pub target: Option<&'c (dyn Meta + 'static)>,
    /// Rows with this prefix are left alone.
    pub except: &'c [u8],
    /// Whether differences are mended, or only counted.
    pub writes: bool,
    pub on_progress: &'c dyn Fn(Progress),
}

/// The target's rows in order. It holds no snapshot, which on sled would keep writes out.
struct Pages<'p> {
    meta: Option<&'p (dyn Meta + 'static)>,
    /// What is left of [`KEY_RANGES`].
    ranges: VecDeque<(Key, Key)>,
    rows: VecDeque<Row>,
}

impl<'p> Pages<'p> {
    fn of(meta: Option<&'p (dyn Meta + 'static)>) -> Self {
        Self { meta, ranges: KEY_RANGES.map(|(start, end)| (vec![start], vec![end])).into(), rows: VecDeque::new() }
    }

    /// The next row, unless it lies beyond `last`.
    async fn next_through(&mut self, last: &[u8]) -> Result<Option<Row>> {
        while let (true, Some(meta), Some((start, end))) = (self.rows.is_empty(), self.meta, self.ranges.front_mut()) {
            let scan = Scan { start: start.clone(), end: end.clone(), limit: ROWS_PER_SCAN, rollup: None };
            self.rows = meta.scan(scan).await?.into();
            match self.rows.back() {
                Some(row) => *start = [&row.key[..], &[0]].concat(),
                None => drop(self.ranges.pop_front()),
            }
        }
        Ok(self.rows.pop_front_if(|row| *row.key <= *last))
    }
}

/// Deletes the rows that an earlier try has left in a copy.
pub async fn clear(meta: &(dyn Meta + 'static)) -> Result<()> {
    let nothing = Copy { source: meta, target: Some(meta), except: &[0], writes: true, on_progress: &|_| {} };
    nothing.surplus(Progress::default(), (Pages::of(Some(meta)), Batch::default())).await.map(drop)
}

impl Copy<'_> {
    pub async fn run(&self) -> Result<Progress> {
        let (sender, receiver) = mpsc::channel(ROWS_PER_SCAN);
        let exported = async { Ok(self.source.export(sender).await?) };
        let ((), (progress, last_batch)) = tokio::try_join!(exported, self.rows(receiver))?;
        // Only now is it known that the source has no more rows.
        let progress = self.surplus(progress, last_batch).await?;
        self.log(progress).await
    }

    async fn rows(&self, mut source: mpsc::Receiver<Row>) -> Result<(Progress, (Pages<'_>, Batch))> {
        let mut target = Pages::of(self.target);
        let (mut progress, mut batch, mut bytes) = (Progress::default(), Batch::default(), 0);
        while let Some(row) = source.recv().await {
            let mut is_same = false;
            while let Some(had) = target.next_through(&row.key).await? {
                if had.key == row.key {
                    is_same = (had.link, had.value) == (row.link.clone(), row.value.clone());
                } else if !had.key.starts_with(self.except) {
                    batch.delete(had.key.to_vec());
                    self.commit_if(batch.writes.len() >= BACKGROUND_STEP, &mut batch, &mut progress).await?;
                }
            }
            if row.key.starts_with(self.except) {
                continue;
            }
            progress.rows += 1;
            progress.bytes += (row.key.len() + row.value.len()) as u64;
            if !is_same {
                bytes = if batch.writes.is_empty() { 0 } else { bytes } + row.value.len();
                batch.put_raw(row.key.to_vec(), row.link, row.value);
            }
            let is_due = batch.writes.len() >= BACKGROUND_STEP || bytes >= GROUP_BYTES;
            self.commit_if(is_due, &mut batch, &mut progress).await?;
        }
        Ok((progress, (target, batch)))
    }

    async fn surplus(&self, mut progress: Progress, (mut target, mut batch): (Pages<'_>, Batch)) -> Result<Progress> {
        while let Some(had) = target.next_through(&[u8::MAX]).await? {
            if !had.key.starts_with(self.except) {
                batch.delete(had.key.to_vec());
            }
            self.commit_if(batch.writes.len() >= BACKGROUND_STEP, &mut batch, &mut progress).await?;
        }
        self.commit_if(true, &mut batch, &mut progress).await.map(|()| progress)
    }

    async fn log(&self, mut progress: Progress) -> Result<Progress> {
        self.source.refresh_log().await?;
        let (mut position, head) = self.source.log_bounds();
        while let entries @ [.., last] = &self.source.read_log(Some(position), BACKGROUND_STEP).await?[..] {
            let had = match self.target {
                Some(target) => target.read_log(Some(position), entries.len()).await?,
                None => Vec::new(),
            };
            ensure!(entries.starts_with(&had), "the target has another history of this store; use an empty one");
            let log = entries[had.len()..].iter().map(|entry| entry.value.clone()).collect();
            (position, progress.log_entries) = (last.position, progress.log_entries + entries.len() as u64);
            self.commit_if(true, &mut Batch { log, ..Batch::default() }, &mut progress).await?;
        }
        if let Some(target) = self.target {
            target.refresh_log().await?;
            ensure!(target.log_bounds().1 == head, "the target has another history of this store; use an empty one");
        }
        Ok(progress)
    }

    async fn commit_if(&self, is_due: bool, batch: &mut Batch, progress: &mut Progress) -> Result<()> {
        let count = batch.writes.len() + batch.log.len();
        if is_due && count > 0 {
            let batch = std::mem::take(batch);
            progress.differences += count as u64;
            if let Some(target) = self.target.filter(|_| self.writes) {
                let outcome = target.commit(batch).await?;
                ensure!(matches!(outcome, Outcome::Committed(_)), "the target did not confirm a write");
            }
        }
        if is_due || progress.rows.is_multiple_of(BACKGROUND_STEP as u64) {
            (self.on_progress)(*progress);
        }
        Ok(())
    }
}
