//! Measures how fast the default pool and the index write, read and delete objects, with no network in the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::records::BodyId;
use super::{Engine, Error, Result};
use crate::limits::{KIB, SPEEDTEST_BYTES, SPEEDTEST_OBJECTS};
use crate::telemetry::Latencies;

/// About what a connection hands over at once.
const CHUNK_BYTES: usize = 256 * KIB;
/// A test writes at most this part of the free space, which parity can double.
const FREE_SPACE_DIVISOR: u64 = 4;
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Load {
    pub size: u64,
    pub concurrency: u64,
    /// Of each operation's phase.
    pub duration: Duration,
}

pub struct Speed {
    pub operation: &'static str,
    pub bytes_each: u64,
    pub elapsed: Duration,
    pub latencies: Latencies,
}

#[derive(Clone, Copy)]
enum Operation {
    Put,
    Get,
    Delete,
}

struct Trial {
    engine: Arc<Engine>,
    load: Load,
    most_objects: usize,
    noise: Bytes,
    written: Mutex<Vec<BodyId>>,
    /// Set once the caller has gone, or an operation has failed.
    stop: CancellationToken,
}

impl Engine {
    /// `None` if one is running already. Dropping the future stops the test, and its objects are deleted all the same.
    pub async fn speedtest(self: &Arc<Self>, load: Load) -> Result<Option<Vec<Speed>>> {
        let Ok(turn) = self.speedtest.clone().try_lock_owned() else { return Ok(None) };
        let free = self.storage.default_capacity().map_or(u64::MAX, |capacity| capacity.free);
        let (budget, at_once) = (SPEEDTEST_BYTES.min(free / FREE_SPACE_DIVISOR), load.size * load.concurrency);
        if at_once > budget {
            return Err(Error::InvalidRequest(format!(
                "size times concurrency is {at_once} bytes, and a speed test may write {budget} here. Lower one of them."
            )));
        }
        let most_objects = usize::try_from(budget / load.size.max(1)).unwrap_or(usize::MAX).min(SPEEDTEST_OBJECTS);
        let (mut noise, stop) = (vec![0; CHUNK_BYTES], CancellationToken::new());
        self.entropy.fill(&mut noise);
        let _on_drop = stop.clone().drop_guard();
        let trial =
            Trial { engine: self.clone(), load, most_objects, noise: noise.into(), written: Mutex::default(), stop };
        let (engine, (reply, speeds)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let measured = Arc::new(trial).run().await;
            let cleared = engine.clear_probes(true).await;
            // Given back before the answer, so that the caller can start the next test at once.
            let turn = cleared.is_err().then_some(turn);
            let _ = reply.send(measured.and_then(|speeds| cleared.map(|()| speeds)));
            while turn.is_some() && engine.clear_probes(true).await.is_err() {
                sleep(RETRY).await;
            }
        });
        speeds.await.unwrap_or(Err(Error::Unavailable)).map(Some)
    }
}

impl Trial {
    async fn run(self: Arc<Self>) -> Result<Vec<Speed>> {
        let mut speeds = Vec::new();
        let size = self.load.size;
        for (operation, name, bytes_each) in
            [(Operation::Put, "put", size), (Operation::Get, "get", size), (Operation::Delete, "delete", 0)]
        {
            let started = Instant::now();
            let latencies = self.phase(operation, started + self.load.duration).await?;
            speeds.push(Speed { operation: name, bytes_each, elapsed: started.elapsed(), latencies });
        }
        Ok(speeds)
    }

    /// No operation is cut short, so none can commit after the objects were cleared.
    async fn phase(self: &Arc<Self>, operation: Operation, deadline: Instant) -> Result<Latencies> {
        let (next, latencies) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Latencies::default())));
        let work = |_| {
            let (trial, next, latencies) = (self.clone(), next.clone(), latencies.clone());
            async move {
                while !trial.stop.is_cancelled() && Instant::now() < deadline {
                    let started = Instant::now();
                    if !trial
                        .perform(operation, next.fetch_add(1, Relaxed))
                        .await
                        .inspect_err(|_| trial.stop.cancel())?
                    {
                        break;
                    }
                    latencies.lock().add(started.elapsed());
                    // A read from memory never waits, and would keep its thread from requests.
                    tokio::task::yield_now().await;
                }
                Ok::<_, Error>(())
            }
        };
        let (mut workers, mut outcome) = ((0..self.load.concurrency).map(work).collect::<JoinSet<_>>(), Ok(()));
        while let Some(ended) = workers.join_next().await {
            outcome = outcome.and(ended.unwrap_or_else(|panic| Err(panic.into())));
        }
        outcome.map(|()| latencies.lock().clone())
    }

    /// Returns false, with nothing done, if the phase has no operation with this number.
    async fn perform(&self, operation: Operation, number: usize) -> Result<bool> {
        let id = {
            let written = self.written.lock();
            let at = if let Operation::Get = operation { number % written.len().max(1) } else { number };
            written.get(at).copied()
        };
        match (operation, id) {
            (Operation::Put, _) if number < self.most_objects => {
                let size = self.load.size;
                let chunk =
                    |start| self.noise.slice(..usize::try_from(size - start).unwrap_or(usize::MAX).min(CHUNK_BYTES));
                let chunks: Vec<_> = (0..size).step_by(CHUNK_BYTES).map(|start| Ok(chunk(start))).collect();
                let id = self.engine.put_probe(stream::iter(chunks), size).await?;
                self.written.lock().push(id);
            }
            (Operation::Get, Some(id)) => self.engine.get_probe(id).await?,
            (Operation::Delete, Some(id)) => self.engine.delete_probe(id).await?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
