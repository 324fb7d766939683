//! One drive of a pool, from when it is found until it is taken out. A drive that comes back is a new `Online`.
//!
//! All work on the drive goes through here, so that a hung drive is noticed, ties up few threads, and holds up its
//! callers only until it is taken out.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Epoch;
use crate::blobs::drive::{Drive, Folder, Space};
use crate::limits::THREADS_PER_DRIVE;

pub struct Online {
    pub number: u32,
    pub id: Uuid,
    pub path: PathBuf,
    pub files: Arc<Folder>,
    pub space: Arc<Space>,
    /// The epoch and the group in its label.
    pub(super) labelled: Mutex<Option<(Epoch, u64)>>,
    /// Holds the drive's lock.
    drive: Mutex<Option<Drive>>,
    out: CancellationToken,
    why_out: OnceLock<String>,
    /// For blobs, and for the index, which must not wait behind them.
    lanes: [Arc<Semaphore>; 2],
    running: Arc<Mutex<Running>>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct Running {
    tickets: u64,
    started: BTreeMap<u64, Instant>,
}

struct Ticket(Arc<Mutex<Running>>, u64);

impl Ticket {
    fn take(running: Arc<Mutex<Running>>) -> Self {
        let mut state = running.lock();
        state.tickets += 1;
        let ticket = state.tickets;
        state.started.insert(ticket, Instant::now());
        drop(state);
        Self(running, ticket)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.lock().started.remove(&self.1);
    }
}

impl Online {
    pub(super) fn new(drive: Drive, number: u32, id: Uuid, changed: watch::Sender<()>) -> Arc<Self> {
        Arc::new(Self {
            number,
            id,
            path: drive.root().into(),
            files: drive.files(),
            space: drive.space().clone(),
            labelled: Mutex::default(),
            drive: Mutex::new(Some(drive)),
            out: CancellationToken::new(),
            why_out: OnceLock::new(),
            lanes: [(); 2].map(|()| Arc::new(Semaphore::new(THREADS_PER_DRIVE / 2))),
            running: Arc::default(),
            changed,
        })
    }

    /// An error here may be one bad sector, so it leaves the drive in.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.watched(&self.lanes[0], work).await?
    }

    /// An error here takes the drive out, unless it is a lack of room or of something that the process ran out of.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.read(work).await.inspect_err(|error| self.blame(error))
    }

    /// For the index and the label. Fails only if the drive is out.
    pub async fn promptly<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        self.watched(&self.lanes[1], work).await
    }

    /// For work that can take long on a sound drive. Fails only if the drive is out.
    pub async fn at_length<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        self.while_in(async { Ok(tokio::task::spawn_blocking(work).await?) }).await
    }

    async fn watched<T: Send + 'static>(
        &self,
        lane: &Arc<Semaphore>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.while_in(async {
            let (permit, running) = (lane.clone().acquire_owned().await, self.running.clone());
            let task = tokio::task::spawn_blocking(move || {
                let _held = (permit, Ticket::take(running));
                work()
            });
            Ok(task.await?)
        })
        .await
    }

    async fn while_in<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.out.run_until_cancelled(work).await.unwrap_or_else(|| Err(io::Error::other("the drive is out")))
    }

    pub fn blame(&self, error: &io::Error) {
        let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        if !is_full && !matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) {
            self.take_out(error.to_string());
        }
    }

    pub fn take_out(&self, why: String) {
        if self.why_out.set(why).is_ok() {
            tracing::error!(drive = %self.path.display(), why = self.why_out(), "a drive was taken out");
            self.release();
        }
    }

    pub(super) fn release(&self) {
        self.out.cancel();
        self.drive.lock().take();
        self.space.close();
        self.changed.send_replace(());
    }

    pub fn is_in(&self) -> bool {
        !self.out.is_cancelled()
    }

    pub fn why_out(&self) -> Option<&str> {
        self.why_out.get().map(String::as_str)
    }

    /// How long the oldest piece of work that is still under way has taken.
    pub(super) fn busy_for(&self) -> Option<Duration> {
        self.running.lock().started.values().next().map(Instant::elapsed)
    }
}
