//! `Meta` inside this process, on fjall or sled.
//!
//! One thread commits, in groups that share a sync. Another keeps house: the label, the ballast and compaction.
//! On a pool of drives, [`mirrors`] does the same for several copies.

mod clutter;
mod committer;
mod fjall_store;
mod group;
mod housekeeping;
mod journal;
mod layout;
mod mirrors;
mod open;
mod sled_store;
mod stalls;
mod view;

use std::convert::identity;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::committer::{Job, Message};
use self::layout::State;
use self::mirrors::Mirrors;
use self::stalls::Stalls;
use self::view::View;
use super::copy::Origin;
use super::{
    Batch, Dumped, KEY_RANGES, Key, LOG_BYTES, LogEntry, LogPosition, Meta, MetaError, Outcome, Read, Row, Survey,
};
use crate::blobs::drive::Space;

/// Distinct keys, each with its new value or `None` to delete it.
type Writes = Vec<(Key, Option<Bytes>)>;

/// What an engine has to provide: a consistent view, and atomic, durable writes.
trait Store: Send + Sync {
    /// Shows every `apply` that has returned, and no part of one that is not yet durable.
    fn view(&self) -> Box<dyn View + '_>;

    /// Applies all writes or none. After an error the store takes no more writes.
    fn apply(&self, writes: Writes) -> Result<(), MetaError>;

    /// Whether `view` can have to wait for a sync.
    fn views_wait(&self) -> bool;

    /// Its folder, if `apply` waits for every view to be dropped.
    fn folder_if_views_block(&self) -> Option<PathBuf> {
        None
    }

    fn inline_limit(&self) -> usize;

    /// Free bytes that the engine needs to flush and compact.
    fn headroom(&self) -> u64;

    /// Gives back the space of deleted rows, if it is time. Fails if the engine has stopped working.
    fn tidy(&self, space: &Space) -> Result<(), MetaError>;

    /// Runs after the last `apply`.
    fn close(&self) -> Result<(), MetaError>;
}

enum Index {
    Single { store: Arc<dyn Store>, stalls: Arc<Stalls> },
    Mirrored { mirrors: Arc<Mirrors>, inline_limit: usize },
}

pub struct Embedded {
    index: Index,
    state: watch::Receiver<State>,
    queue: mpsc::Sender<Message>,
    failed: CancellationToken,
    closed: CancellationToken,
}

impl Embedded {
    pub fn store_id(&self) -> Uuid {
        Uuid::from_bytes(self.state.borrow().store)
    }

    pub fn format(&self) -> u32 {
        self.state.borrow().format
    }

    /// Returns when a failed write or sync has left the engine unusable. Only a new process can open it again.
    pub async fn failed(&self) {
        self.failed.cancelled().await;
    }

    /// Commits what is queued, and leaves the drive so that the next start has nothing to recover.
    pub async fn close(&self) {
        let _ = self.queue.send(Message::Close).await;
        self.closed.cancelled().await;
    }

    async fn submit(&self, batch: Batch, trims_log_through: u64) -> Result<Outcome, MetaError> {
        let (reply, outcome) = oneshot::channel();
        let job = Job { batch, trims_log_through, reply };
        self.queue.send(Message::Commit(job)).await.map_err(|_| MetaError::Closed)?;
        outcome.await.unwrap_or(Ok(Outcome::Unknown))
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn View) -> Result<T, MetaError> + Send + Sync + 'static,
    ) -> Result<T, MetaError> {
        match &self.index {
            Index::Single { store, .. } => on_store(store.clone(), work).await,
            Index::Mirrored { mirrors, .. } => mirrors.read(work).await,
        }
    }

    /// For a read that takes longer than a mirror is given.
    fn any_store(&self) -> Result<Arc<dyn Store>, MetaError> {
        Ok(match &self.index {
            Index::Single { store, .. } => store.clone(),
            Index::Mirrored { mirrors, .. } => mirrors.first()?.store(),
        })
    }

    fn sequence(&self, position: Option<LogPosition>) -> Result<u64, MetaError> {
        let state = self.state.borrow();
        match position {
            Some(position) if position.epoch != state.epoch => Err(MetaError::ForeignEpoch),
            _ => Ok(position.map_or(0, |position| position.sequence).max(state.log_trimmed)),
        }
    }
}

async fn on_store<T: Send + 'static>(
    store: Arc<dyn Store>,
    work: impl FnOnce(&dyn View) -> Result<T, MetaError> + Send + 'static,
) -> Result<T, MetaError> {
    tokio::task::spawn_blocking(move || work(&*store.view())).await.map_err(MetaError::failed)?
}

/// Each range is one of first bytes.
fn send_rows<T>(
    view: &dyn View,
    ranges: impl IntoIterator<Item = (u8, u8)>,
    rows: &mpsc::Sender<T>,
    wrap: fn(Row) -> T,
) -> Result<(), MetaError> {
    for (start, end) in ranges {
        for row in view.range(&[start], &[end]) {
            let (key, stored) = row?;
            rows.blocking_send(wrap(layout::row(key, stored)?)).map_err(|_| MetaError::unread())?;
        }
    }
    Ok(())
}

fn dump(view: &dyn View, items: &mpsc::Sender<Dumped>) -> Result<(), MetaError> {
    let send = |item| items.blocking_send(item).map_err(|_| MetaError::unread());
    let State { store, format, epoch, log_trimmed, .. } = layout::state(view)?;
    let trimmed = LogPosition { epoch, sequence: log_trimmed };
    send(Dumped::Origin(Origin { store: Uuid::from_bytes(store), format, trimmed }))?;
    send_rows(view, KEY_RANGES, items, Dumped::Row)?;
    for row in view.range(&layout::log_key(log_trimmed + 1), &layout::log_key(u64::MAX)) {
        let (key, value) = row?;
        let mut kept = layout::log_entries(&key, &value)?.filter(|&(sequence, _)| sequence > log_trimmed);
        kept.try_for_each(|(_, entry)| send(Dumped::Entry(entry)))?;
    }
    Ok(())
}

#[async_trait]
impl Meta for Embedded {
    async fn read(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        let is_small = reads.len() <= 8 && !reads.iter().any(|read| matches!(read, Read::Scan(_) | Read::Counters(_)));
        match &self.index {
            Index::Single { store, stalls } if is_small && !store.views_wait() => {
                if !stalls.are_common() {
                    return stalls.time(|| store.view().answer(reads));
                }
                let stalls = stalls.clone();
                on_store(store.clone(), move |view| stalls.time(|| view.answer(reads))).await
            }
            Index::Single { store, .. } => on_store(store.clone(), move |view| view.answer(reads)).await,
            Index::Mirrored { mirrors, .. } => mirrors.answer(reads).await,
        }
    }

    async fn commit(&self, batch: Batch) -> Result<Outcome, MetaError> {
        self.submit(batch, 0).await
    }

    async fn read_log(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError> {
        let after = self.sequence(after)?;
        // One mirror can show a group before all have it, and nothing may act on it yet.
        let State { epoch, log_head, .. } = *self.state.borrow();
        if after >= log_head {
            return Ok(Vec::new());
        }
        self.off_thread(move |view| {
            let mut entries = Vec::new();
            for row in view.range(&layout::log_key(after + 1), &layout::log_key(log_head + 1)) {
                let (key, value) = row?;
                let later = layout::log_entries(&key, &value)?.filter(|&(sequence, _)| sequence > after);
                entries.extend(
                    later.map(|(sequence, value)| LogEntry { position: LogPosition { epoch, sequence }, value }),
                );
                if entries.len() >= limit {
                    break;
                }
            }
            entries.truncate(limit);
            Ok(entries)
        })
        .await
    }

    fn log_bounds(&self) -> (LogPosition, LogPosition) {
        let State { epoch, log_trimmed, log_head, .. } = *self.state.borrow();
        (LogPosition { epoch, sequence: log_trimmed }, LogPosition { epoch, sequence: log_head })
    }

    async fn wait_for_log(&self, after: Option<LogPosition>) {
        let Ok(after) = self.sequence(after) else { return };
        if self.state.clone().wait_for(|state| state.log_head > after).await.is_err() {
            // The index is closed, so the log will never grow.
            std::future::pending::<()>().await;
        }
    }

    async fn trim_log(&self, through: LogPosition) -> Result<(), MetaError> {
        let through = self.sequence(Some(through))?;
        let trim = self.off_thread(move |view| {
            let State { log_trimmed: from, log_head, .. } = layout::state(view)?;
            let (through, mut batch) = (through.min(log_head).max(from), Batch::freeing_space());
            batch.add(LOG_BYTES.into(), -layout::log_bytes(view, from, through)?);
            for row in view.range(&layout::log_key(from + 1), &layout::log_key(through + 1)) {
                batch.delete(row?.0.to_vec());
            }
            Ok((batch, through))
        });
        let (batch, through) = trim.await?;
        self.submit(batch, through).await.map(drop)
    }

    async fn export(&self, rows: mpsc::Sender<Row>) -> Result<(), MetaError> {
        on_store(self.any_store()?, move |view| send_rows(view, KEY_RANGES, &rows, identity)).await
    }

    async fn dump(&self, items: mpsc::Sender<Dumped>) -> Result<(), MetaError> {
        let _paused = match &self.index {
            Index::Mirrored { mirrors, .. } if self.spool_for_dumps().is_some() => Some(mirrors.pause_commits().await),
            _ => None,
        };
        on_store(self.any_store()?, move |view| dump(view, &items)).await
    }

    fn spool_for_dumps(&self) -> Option<PathBuf> {
        self.any_store().ok()?.folder_if_views_block()
    }

    async fn survey(&self, tables: Vec<u8>, counters: Vec<Key>, rows: mpsc::Sender<Row>) -> Result<Survey, MetaError> {
        on_store(self.any_store()?, move |view| {
            send_rows(view, tables.into_iter().map(|table| (table, table + 1)), &rows, identity)?;
            let counters = view.answer(counters.into_iter().map(Read::Counter).collect())?;
            Ok(Survey {
                counts: counters.iter().map(|rows| rows.first().map_or(Ok(0), Row::count)).collect::<Result<_, _>>()?,
                log_bytes: layout::log_bytes(view, layout::state(view)?.log_trimmed, u64::MAX)?,
            })
        })
        .await
    }

    fn is_inherited(&self) -> bool {
        self.state.borrow().keeps_counts.is_none()
    }

    fn inline_limit(&self) -> usize {
        match &self.index {
            Index::Single { store, .. } => store.inline_limit(),
            Index::Mirrored { inline_limit, .. } => *inline_limit,
        }
    }

    async fn scrub(&self) {
        if let Index::Mirrored { mirrors, .. } = &self.index {
            mirrors.verify().await;
        }
    }
}
