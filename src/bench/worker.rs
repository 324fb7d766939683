//! The requests of one connection, sent one after another. A latency runs from signing a request to checking the last
//! byte of its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::job::{ENCRYPTION, Job, Step};
use super::keys::Key;
use super::listing::{MAX_PAGE_BYTES, PAGE_KEYS};
use super::tally::{Operation, Tally};
use super::{Workload, deletion, multipart};
use crate::client::{Connection, Error};

/// Keeps a server that is down from turning the run into a busy loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

pub struct Worker {
    job: Arc<Job>,
    connection: Connection,
    random: SmallRng,
    /// The last object that this connection wrote and has not deleted.
    written: Option<Key>,
    /// An object of its last bulk delete.
    deleted: Option<Key>,
    buffer: Vec<u8>,
    pub tally: Tally,
}

impl Worker {
    pub fn new(job: Arc<Job>, connection: Connection, seed: u64) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        Self { job, connection, random, written: None, deleted: None, buffer: Vec::new(), tally: Tally::default() }
    }

    /// Writes its share of the objects that the run will read.
    pub async fn preload(mut self) -> Result<Self> {
        loop {
            let index = self.job.next_preloaded.fetch_add(1, Relaxed);
            if index >= self.job.plan.preloaded() || self.job.stop.is_cancelled() {
                return Ok(self);
            }
            let key = Key::Preloaded(index);
            self.perform(&Step::new(Operation::Put, key)).await.with_context(|| format!("cannot write {key}"))?;
            // A server may keep what it writes out of its cache, and the run is to measure a warm one.
            if matches!(self.job.plan.workload, Workload::Get | Workload::Mixed) && !self.job.plan.once {
                self.perform(&Step::new(Operation::Get, key)).await.with_context(|| format!("cannot read {key}"))?;
            }
            self.job.done.fetch_add(1, Relaxed);
        }
    }

    pub async fn connect(mut self) -> Result<Self> {
        self.connection.open().await?;
        Ok(self)
    }

    pub async fn measure(mut self, until: Instant) -> Result<Self> {
        while Instant::now() < until
            && !self.job.stop.is_cancelled()
            && let Some(step) = self.choose()
        {
            let Step { operation, key, .. } = step;
            match self.perform(&step).await {
                Ok((latency, bytes)) => {
                    self.tally.succeed(operation, latency, bytes);
                    self.job.done.fetch_add(1, Relaxed);
                    match operation {
                        Operation::Put => self.written = Some(key),
                        Operation::BulkDelete => self.deleted = Some(key),
                        _ => {}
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

    /// Looks at its last write or bulk delete, so that a server cannot earn a rate by dropping them.
    pub async fn read_back(mut self) -> Result<Self> {
        if let Some(key) = self.written.filter(|_| !self.job.stop.is_cancelled())
            && let Err(error) = self.perform(&Step::new(Operation::Get, key)).await
        {
            self.tally.fail(Operation::Put, &error.context(format!("reading back {key}")));
        }
        if let Some(key) = self.deleted.filter(|_| !self.job.stop.is_cancelled()) {
            let answer = self.perform(&Step::new(Operation::Head, key)).await;
            let error = answer.err().unwrap_or_else(|| anyhow!("it is still there"));
            if !matches!(error.downcast_ref(), Some(Error::Refused(it)) if it.status == StatusCode::NOT_FOUND) {
                self.tally.fail(Operation::BulkDelete, &error.context(format!("looking for the deleted {key}")));
            }
        }
        Ok(self)
    }

    /// The next request, unless the run has used up its objects.
    fn choose(&mut self) -> Option<Step> {
        let plan = &self.job.plan;
        let operation = match plan.workload {
            Workload::Put => Operation::Put,
            Workload::Get => Operation::Get,
            Workload::Head => Operation::Head,
            Workload::List => Operation::List,
            Workload::Delete => Operation::BulkDelete,
            Workload::Mixed => match self.random.random_range(0..100) {
                0..60 => Operation::Get,
                60..75 => Operation::Head,
                75..80 => Operation::List,
                80..85 if let Some(key) = self.written.take() => return Some(Step::new(Operation::Delete, key)),
                _ => Operation::Put,
            },
        };
        let take = |count| self.job.next_timed.fetch_add(count, Relaxed);
        let unused = |count| Some(take(count)).filter(|&index| index < plan.preloaded()).map(Key::Preloaded);
        let key = match operation {
            Operation::Put => Key::Timed(take(1) % plan.overwritten().unwrap_or(u64::MAX)),
            Operation::List => Key::Preloaded(self.random.random_range(0..=plan.preloaded().saturating_sub(PAGE_KEYS))),
            Operation::BulkDelete => unused(PAGE_KEYS)?,
            _ if plan.once => unused(1)?,
            _ => Key::Preloaded(self.random.random_range(0..plan.preloaded())),
        };
        let range = plan.range.map(|length| {
            let start = self.random.random_range(0..=plan.size - length);
            start..start + length
        });
        Some(Step { operation, key, range })
    }

    /// Returns the latency, and how many bytes of body moved.
    async fn perform(&mut self, step: &Step) -> Result<(Duration, u64)> {
        let (job, size, &Step { operation, key, .. }) = (&self.job, self.job.plan.size, step);
        if let (Operation::Put, Some(part_size)) = (operation, job.plan.part_size) {
            let started = Instant::now();
            Box::pin(multipart::upload(job, &mut self.connection, key, part_size)).await?;
            return Ok((started.elapsed(), size));
        }
        let request = job.request(step).await?;
        let started = Instant::now();
        let mut reply = self.connection.send(&request).await?;
        let bytes = match operation {
            Operation::Get => {
                ensure!(!job.plan.encrypt || reply.headers().contains_key(ENCRYPTION), "the object is not encrypted");
                let range = step.range.clone().unwrap_or(0..size);
                let mut check = job.content.check(key.index(), range.clone());
                while let Some(chunk) = reply.chunk().await? {
                    check.feed(&chunk)?;
                }
                check.finish()?;
                range.end - range.start
            }
            Operation::BulkDelete => {
                reply.read_into(&mut self.buffer, MAX_PAGE_BYTES).await?;
                deletion::check(&self.buffer)?;
                0
            }
            Operation::Head => {
                let length = reply.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok());
                let length = length.unwrap_or("missing");
                ensure!(length.parse() == Ok(size), "the size is {length}, not {size}");
                0
            }
            Operation::List => {
                reply.read_into(&mut self.buffer, MAX_PAGE_BYTES).await?;
                job.listing.verify(&self.buffer, job.page(key))?;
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
        let plan = Plan::plain(Workload::Put, 16);
        let job = Job::new(Target::new(None, &System), Content::new(&System), plan, CancellationToken::new());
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
            let step = Step::new(operation, Key::Preloaded(0));
            let error = worker([answer("200 OK", body)]).await.perform(&step).await.unwrap_err();
            assert!(error.to_string().contains(message), "{error}");
        }
    }

    #[tokio::test]
    async fn write_that_the_server_dropped_is_an_error() {
        let mut worker = worker([answer("404 Not Found", "")]).await;
        worker.written = Some(Key::Timed(0));
        assert_eq!(worker.read_back().await.unwrap().tally.series[&Operation::Put].errors, 1);
    }

    #[tokio::test]
    async fn deleted_object_must_be_gone() {
        for (status, is_gone) in [("404 Not Found", true), ("200 OK", false), ("403 Forbidden", false)] {
            let mut worker = worker([answer(status, "")]).await;
            worker.deleted = Some(Key::Preloaded(0));
            assert_eq!(worker.read_back().await.unwrap().tally.series.is_empty(), is_gone, "{status}");
        }
    }
}
