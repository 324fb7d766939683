//! A `Meta` and a `Blobs` whose calls are counted as steps, any one of which can be made to fail.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use parking_lot::Mutex;
use stowd::blobs::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};
use stowd::meta::{Batch, Dumped, Key, LogEntry, LogPosition, Meta, MetaError, Outcome, Read, Row, Survey};
use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The call is carried out, but a commit ends `Unknown`, and any other call fails.
    Applied,
    /// A commit ends `Unknown`, and is not carried out.
    Lost,
    /// The same, but it is applied when the log is next read, so after its sender has looked at what it left.
    Late,
    Io,
    Full,
    /// This call and all later ones fail.
    Crash,
}

/// The steps of one or more stores.
#[derive(Default)]
pub struct Steps(Mutex<Plan>);

#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The fault, and how many steps are to pass before it.
    ahead: Option<(Fault, usize)>,
    pub has_struck: bool,
    pub has_struck_commit: bool,
}

impl Steps {
    pub fn fail(&self, step: usize, fault: Fault) {
        *self.0.lock() = Plan { ahead: Some((fault, step)), ..Plan::default() };
    }

    /// From now on all steps succeed.
    pub fn calm(&self) -> Plan {
        std::mem::take(&mut self.0.lock())
    }

    /// For what a test does on the side.
    pub async fn uncounted<T>(&self, work: impl Future<Output = T>) -> T {
        let (plan, output) = (self.calm(), work.await);
        *self.0.lock() = plan;
        output
    }

    fn next(&self) -> Option<Fault> {
        let plan = &mut *self.0.lock();
        let (fault, ahead) = plan.ahead?;
        plan.ahead = ahead.checked_sub(1).or((fault == Fault::Crash).then_some(0)).map(|ahead| (fault, ahead));
        plan.has_struck |= ahead == 0;
        (ahead == 0).then_some(fault)
    }

    fn of_commit(&self) -> Option<Fault> {
        self.next().inspect(|_| self.0.lock().has_struck_commit = true)
    }

    fn of_read(&self) -> Result<(), MetaError> {
        // A full drive can still be read.
        self.next().filter(|&fault| fault != Fault::Full).map_or(Ok(()), |fault| Err(meta_error(fault)))
    }

    async fn of_blob<T>(&self, call: impl Future<Output = Result<T, BlobError>>) -> Result<T, BlobError> {
        match self.next() {
            None => return call.await,
            Some(Fault::Full) => return Err(BlobError::Full),
            Some(Fault::Applied) => drop(call.await?),
            Some(_) => {}
        }
        Err(BlobError::Io { name: BlobName { run: 0, serial: 0 }, source: io::Error::other("injected") })
    }
}

fn meta_error(fault: Fault) -> MetaError {
    match fault {
        Fault::Full => MetaError::Full,
        Fault::Io => MetaError::Failed(Arc::new(io::Error::other("injected"))),
        _ => MetaError::Unavailable("injected".into()),
    }
}

pub struct Faulty {
    inner: Arc<dyn Meta>,
    steps: Arc<Steps>,
    for_next_commit: Mutex<Option<Fault>>,
    late: Mutex<Option<Batch>>,
    commits: AtomicUsize,
}

impl Faulty {
    pub fn new(inner: Arc<dyn Meta>, steps: Arc<Steps>) -> Self {
        Self { inner, steps, for_next_commit: Mutex::default(), late: Mutex::default(), commits: AtomicUsize::new(0) }
    }

    pub fn spoil_next_commit(&self, fault: Fault) {
        *self.for_next_commit.lock() = Some(fault);
    }

    pub fn commits(&self) -> usize {
        self.commits.load(Relaxed)
    }
}

#[async_trait]
impl Meta for Faulty {
    async fn commit(&self, batch: Batch) -> Result<Outcome, MetaError> {
        self.commits.fetch_add(1, Relaxed);
        let fault = self.for_next_commit.lock().take();
        match fault.or_else(|| self.steps.of_commit()) {
            None => return self.inner.commit(batch).await,
            Some(Fault::Applied) => drop(self.inner.commit(batch).await?),
            Some(Fault::Lost) => {}
            Some(Fault::Late) => *self.late.lock() = Some(batch),
            Some(fault) => return Err(meta_error(fault)),
        }
        Ok(Outcome::Unknown)
    }

    async fn read_log(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError> {
        self.steps.of_read()?;
        let late = self.late.lock().take();
        if let Some(batch) = late {
            self.inner.commit(batch).await?;
        }
        self.inner.read_log(after, limit).await
    }

    async fn read(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        self.steps.of_read()?;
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

    async fn dump(&self, items: mpsc::Sender<Dumped>) -> Result<(), MetaError> {
        self.steps.of_read()?;
        self.inner.dump(items).await
    }

    async fn survey(&self, tables: Vec<u8>, counters: Vec<Key>, rows: mpsc::Sender<Row>) -> Result<Survey, MetaError> {
        self.inner.survey(tables, counters, rows).await
    }

    fn inline_limit(&self) -> usize {
        self.inner.inline_limit()
    }
}

/// A store of blobs, or one of its writers or readers.
pub struct FaultyBlobs<T>(pub T, pub Arc<Steps>);

#[async_trait]
impl<B: Blobs> Blobs for FaultyBlobs<B> {
    fn check_room(&self, expected_size: u64) -> Result<(), BlobError> {
        self.0.check_room(expected_size)
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        Ok(Box::new(FaultyBlobs(self.1.of_blob(self.0.create(name)).await?, self.1.clone())))
    }

    async fn put(&self, name: BlobName, bytes: Buffer) -> Result<(), BlobError> {
        self.1.of_blob(self.0.put(name, bytes)).await
    }

    async fn open(&self, name: BlobName, size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        Ok(Box::new(FaultyBlobs(self.1.of_blob(self.0.open(name, size)).await?, self.1.clone())))
    }

    async fn names(&self) -> Result<Vec<BlobName>, BlobError> {
        self.0.names().await
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        self.1.of_blob(self.0.delete(names)).await
    }
}

#[async_trait]
impl BlobWriter for FaultyBlobs<Box<dyn BlobWriter>> {
    async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        self.1.of_blob(self.0.append(bytes)).await
    }

    async fn finish(self: Box<Self>) -> Result<(), BlobError> {
        self.1.of_blob(self.0.finish()).await
    }
}

#[async_trait]
impl BlobReader for FaultyBlobs<Box<dyn BlobReader>> {
    async fn read_at(&mut self, offset: u64, buffer: Buffer) -> Result<Buffer, BlobError> {
        self.1.of_blob(self.0.read_at(offset, buffer)).await
    }
}
