//! A `Meta` whose next commit can be made to end `Unknown`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use parking_lot::Mutex;
use stowd::meta::{Batch, Key, LogEntry, LogPosition, Meta, MetaError, Outcome, Read, Row, Survey};
use tokio::sync::mpsc;

/// What really becomes of a commit that is reported as `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Applied,
    Lost,
    /// It is applied only when the log is next read, so after its sender has looked at what it left.
    Late,
}

pub struct Faulty {
    inner: Arc<dyn Meta>,
    fault: Mutex<Option<Fault>>,
    late: Mutex<Option<Batch>>,
    commits: AtomicUsize,
}

impl Faulty {
    pub fn new(inner: Arc<dyn Meta>) -> Self {
        Self { inner, fault: Mutex::default(), late: Mutex::default(), commits: AtomicUsize::new(0) }
    }

    pub fn spoil_next_commit(&self, fault: Fault) {
        *self.fault.lock() = Some(fault);
    }

    pub fn commits(&self) -> usize {
        self.commits.load(Relaxed)
    }
}

#[async_trait]
impl Meta for Faulty {
    async fn commit(&self, batch: Batch) -> Result<Outcome, MetaError> {
        self.commits.fetch_add(1, Relaxed);
        let fault = self.fault.lock().take();
        match fault {
            None => return self.inner.commit(batch).await,
            Some(Fault::Applied) => drop(self.inner.commit(batch).await?),
            Some(Fault::Lost) => {}
            Some(Fault::Late) => *self.late.lock() = Some(batch),
        }
        Ok(Outcome::Unknown)
    }

    async fn read_log(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError> {
        let late = self.late.lock().take();
        if let Some(batch) = late {
            self.inner.commit(batch).await?;
        }
        self.inner.read_log(after, limit).await
    }

    async fn read(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        self.inner.read(reads).await
    }

    fn log_bounds(&self) -> (LogPosition, LogPosition) {
        self.inner.log_bounds()
    }

    async fn wait_for_log(&self, after: Option<LogPosition>) {
        self.inner.wait_for_log(after).await;
    }

    async fn trim_log(&self, through: LogPosition) -> Result<(), MetaError> {
        self.inner.trim_log(through).await
    }

    async fn export(&self, rows: mpsc::Sender<Row>) -> Result<(), MetaError> {
        self.inner.export(rows).await
    }

    async fn survey(&self, tables: Vec<u8>, counters: Vec<Key>, rows: mpsc::Sender<Row>) -> Result<Survey, MetaError> {
        self.inner.survey(tables, counters, rows).await
    }

    fn inline_limit(&self) -> usize {
        self.inner.inline_limit()
    }
}
