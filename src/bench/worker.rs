//! The requests of one connection, sent one after another. A latency runs from signing a request to checking the last
//! byte of its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::header::CONTENT_LENGTH;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Workload;
use super::job::Job;
use super::keys::Key;
use super::listing::{MAX_PAGE_BYTES, PAGE_KEYS};
use super::tally::{Operation, Tally};
use crate::client::Connection;

/// Keeps a server that is down from turning the run into a busy loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

pub struct Worker {
    job: Arc<Job>,
    connection: Connection,
    random: SmallRng,
    /// The last object that this connection wrote and has not deleted.
    written: Option<Key>,
    buffer: Vec<u8>,
    pub tally: Tally,
}

impl Worker {
    pub fn new(job: Arc<Job>, connection: Connection, seed: u64) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        Self { job, connection, random, written: None, buffer: Vec::new(), tally: Tally::default() }
    }

    /// Writes its share of the objects that the run will read.
    pub async fn preload(mut self) -> Result<Self> {
        loop {
            let index = self.job.next_preloaded.fetch_add(1, Relaxed);
            if index >= self.job.plan.preloaded() || self.job.stop.is_cancelled() {
                return Ok(self);
            }
            let key = Key::Preloaded(index);
            self.perform(Operation::Put, key).await.with_context(|| format!("cannot write {key}"))?;
            // A server may keep what it writes out of its cache, and the run is to measure a warm one.
            if self.job.plan.workload == Workload::Get {
                self.perform(Operation::Get, key).await.with_context(|| format!("cannot read {key}"))?;
            }
            self.job.done.fetch_add(1, Relaxed);
        }
    }

    pub async fn connect(mut self) -> Result<Self> {
        self.connection.open().await?;
        Ok(self)
    }

    pub async fn measure(mut self, until: Instant) -> Result<Self> {
        while Instant::now() < until && !self.job.stop.is_cancelled() {
            let (operation, key) = self.choose();
            match self.perform(operation, key).await {
                Ok((latency, bytes)) => {
                    self.tally.succeed(operation, latency, bytes);
                    self.job.done.fetch_add(1, Relaxed);
                    if operation == Operation::Put {
                        self.written = Some(key);
                    }
                }
                Err(error) => {
                    self.tally.fail(operation, &error.context(format!("{} {key}", operation.name())));
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        Ok(self)
    }

    /// Reads back its last write, so that a server cannot earn a PUT rate by dropping the data.
    pub async fn read_back(mut self) -> Result<Self> {
        if let Some(key) = self.written.filter(|_| !self.job.stop.is_cancelled())
            && let Err(error) = self.perform(Operation::Get, key).await
        {
            self.tally.fail(Operation::Put, &error.context(format!("reading back {key}")));
        }
        Ok(self)
    }

    /// The next request. A listing's key is the first of its page.
    fn choose(&mut self) -> (Operation, Key) {
        let plan = &self.job.plan;
        let operation = match plan.workload {
            Workload::Put => Operation::Put,
            Workload::Get => Operation::Get,
            Workload::Head => Operation::Head,
            Workload::List => Operation::List,
            Workload::Mixed => match self.random.random_range(0..100) {
                0..60 => Operation::Get,
                60..75 => Operation::Head,
                75..80 => Operation::List,
                80..85 if let Some(key) = self.written.take() => return (Operation::Delete, key),
                _ => Operation::Put,
            },
        };
        let key = match operation {
            Operation::Put => {
                Key::Timed(self.job.next_timed.fetch_add(1, Relaxed) % plan.overwritten().unwrap_or(u64::MAX))
            }
            Operation::List => Key::Preloaded(self.random.random_range(0..=plan.preloaded().saturating_sub(PAGE_KEYS))),
            _ => Key::Preloaded(self.random.random_range(0..plan.preloaded())),
        };
        (operation, key)
    }

    /// Returns the latency, and how many bytes of body moved.
    async fn perform(&mut self, operation: Operation, key: Key) -> Result<(Duration, u64)> {
        let request = self.job.request(operation, key).await?;
        let (job, size) = (&self.job, self.job.plan.size);
        let started = Instant::now();
        let mut reply = self.connection.send(&request).await?;
        let bytes = match operation {
            Operation::Get => {
                let mut check = job.content.check(key.index());
                while let Some(chunk) = reply.chunk().await? {
                    check.feed(&chunk)?;
                }
                check.finish()?;
                size
            }
            Operation::Head => {
                let length = reply.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok());
                let length = length.unwrap_or("missing");
                ensure!(length.parse() == Ok(size), "the size is {length}, not {size}");
                0
            }
            Operation::List => {
                reply.read_into(&mut self.buffer, MAX_PAGE_BYTES).await?;
                job.listing.verify(&self.buffer, key.index()..job.plan.preloaded().min(key.index() + PAGE_KEYS))?;
                self.buffer.len() as u64
            }
            Operation::Put | Operation::Delete => {
                reply.read_into(&mut self.buffer, MAX_PAGE_BYTES).await?;
                if operation == Operation::Put { size } else { 0 }
            }
        };
        Ok((started.elapsed(), bytes))
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::ambient::System;
    use crate::bench::{Content, Plan, Target};
    use crate::client::mock::{Mock, answer};

    async fn worker(answers: impl Into<Vec<String>>) -> Worker {
        let duration = Duration::ZERO;
        let plan =
            Plan { workload: Workload::Put, size: 16, connections: 1, duration, objects: None, signed_payload: false };
        let job = Job::new(Target::new(None, &System), Content::new(16, &System), plan, CancellationToken::new());
        Worker::new(Arc::new(job), Mock::start(answers).await.client.connection(), 0)
    }

    #[tokio::test]
    async fn status_200_with_the_wrong_answer_is_an_error() {
        for (operation, body, message) in [
            (Operation::Get, "sixteen  letters", "differs from what was written"),
            (Operation::Get, "", "ended after 0 of 16 bytes"),
            (Operation::Head, "", "the size is 0, not 16"),
            (Operation::List, "<Key>stranger</Key>", "more than 0 keys"),
        ] {
            let error = worker([answer("200 OK", body)]).await.perform(operation, Key::Preloaded(0)).await.unwrap_err();
            assert!(error.to_string().contains(message), "{error}");
        }
    }

    #[tokio::test]
    async fn write_that_the_server_dropped_is_an_error() {
        let mut worker = worker([answer("404 Not Found", "")]).await;
        worker.written = Some(Key::Timed(0));
        assert_eq!(worker.read_back().await.unwrap().tally.series[&Operation::Put].errors, 1);
    }
}
