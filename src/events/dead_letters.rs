//! What an operator can do for a target: look at its dead letters, send them again, discard them, and test it.
//!
//! Each of these has a connection of its own, and leaves the courier alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Events;
use super::link::{Link, wave};
use super::rows::{self, Letter};
use super::status::Target;
use super::targets::Verdict;
use crate::engine::records::{Cursor, Event, ObjectChange, Summary};
use crate::engine::{BucketId, BucketName, Error, ObjectKey, Result};
use crate::limits::EVENTS_PER_WAVE;
use crate::meta::{Batch, Key, Row, Scan};

/// What became of one page of dead letters.
#[derive(Default)]
pub struct Retried {
    pub delivered: usize,
    pub rejected: usize,
    /// Where the next page starts, if there may be one.
    pub next: Option<Key>,
}

impl Events {
    /// `name` is `ID:KIND` or an ARN.
    async fn target(&self, name: &str) -> Result<Arc<Target>> {
        let short = self.target_of(name).or_else(|| Some(name.strip_prefix(&self.arn_of(""))?.into()));
        let target = self.all_targets().await?.into_iter().find(|it| it.name == short.as_deref().unwrap_or(name));
        target.ok_or_else(|| Error::InvalidRequest(format!("There is no notification target {name}.")))
    }

    async fn dead_rows(&self, target: &Target, after: &[u8], limit: usize) -> Result<Vec<Row>> {
        Ok(self.meta.scan(Scan::prefix(rows::dead_letters(&target.name), limit).after(after)).await?)
    }

    /// Oldest first, each with the position to go on from.
    pub async fn dead_letters(&self, name: &str, after: &[u8], limit: usize) -> Result<Vec<(Key, Letter)>> {
        let rows = self.dead_rows(&*self.target(name).await?, after, limit).await?;
        rows.iter().map(|row| Ok((row.key.to_vec(), row.record()?))).collect()
    }

    /// Those that are rejected again stay. A failure ends the page, and keeps what was achieved.
    pub async fn retry_dead_letters(&self, name: &str, after: &[u8]) -> Result<Retried> {
        let target = &*self.target(name).await?;
        let rows = self.dead_rows(target, after, EVENTS_PER_WAVE).await?;
        let letters = rows.iter().map(Row::record).collect::<Result<Vec<Letter>, _>>()?;
        // The page ends before an object comes up for the second time, so that it is one wave and keeps the order.
        let count = wave(letters.iter().enumerate(), usize::MAX)
            .into_iter()
            .enumerate()
            .take_while(|(nth, place)| nth == place)
            .count();
        let Some(last) = rows[..count].last() else { return Ok(Retried::default()) };
        let verdicts =
            Link::new(target.settings.clone()).send(self, &letters[..count].iter().collect::<Vec<_>>()).await;

        let (mut retried, mut batch, mut failure) = (Retried::default(), Batch::freeing_space(), None);
        for ((row, letter), verdict) in rows.iter().zip(letters).zip(verdicts) {
            match verdict {
                Verdict::Acknowledged => {
                    batch.take(row);
                    batch.add(rows::dead_count(&target.name), -1);
                    retried.delivered += 1;
                }
                Verdict::Rejected(reason) => {
                    batch.check_row(row);
                    batch.put(row.key.to_vec(), &Letter { reason: Some(reason), ..letter });
                    retried.rejected += 1;
                }
                Verdict::Failed(reason) => failure = Some(reason),
            }
        }
        if !self.engine.commit(batch).await? {
            return Err(Error::Contended);
        }
        retried.next = Some(last.key.to_vec());
        failure.map_or(Ok(retried), |reason| Err(target.failed(&reason)))
    }

    /// Removes a page of dead letters, and returns how many and where the next page starts.
    pub async fn discard_dead_letters(&self, name: &str, after: &[u8], limit: usize) -> Result<(usize, Option<Key>)> {
        let target = &*self.target(name).await?;
        let (rows, mut batch) = (self.dead_rows(target, after, limit).await?, Batch::freeing_space());
        for row in &rows {
            batch.take(row);
            batch.add(rows::dead_count(&target.name), -1);
        }
        let is_done = rows.is_empty() || self.engine.commit(batch).await?;
        is_done.then(|| (rows.len(), rows.last().map(|row| row.key.to_vec()))).ok_or(Error::Contended)
    }

    /// Has the courier pass over every event that waits now.
    pub async fn discard_backlog(&self, name: &str) -> Result<()> {
        let target = self.target(name).await?;
        if self.meta.is_shared() {
            // The row is read before the head, so that it never moves back.
            let (row, mut batch) = (rows::discarded(&target.name), Batch::freeing_space());
            batch.check(row.clone(), self.meta.get(row.clone()).await?.map(|row| row.revision));
            self.meta.refresh_log().await?;
            batch.put(row, &Cursor(self.meta.log_bounds().1));
            self.engine.commit(batch).await?.then_some(()).ok_or(Error::Contended)?;
        } else {
            target.discarded_through.store(self.meta.log_bounds().1.sequence, Relaxed);
        }
        tracing::warn!(queue = target.name, "an operator has discarded a target's backlog");
        Ok(())
    }

    /// Sends `s3:TestEvent` about an object that does not exist, and waits for the target to acknowledge it.
    pub async fn send_test(&self, name: &str) -> Result<()> {
        let (target, time) = (&*self.target(name).await?, self.engine.now());
        let change = ObjectChange {
            event: Event::Put,
            bucket: BucketId::default(),
            bucket_name: BucketName::new("stowd-test")?,
            key: ObjectKey::new("test-event".into())?,
            version: Summary::placeholder(time),
            time,
            detail: None,
            owes: None,
        };
        let sequence = self.meta.log_bounds().1.sequence;
        let letter = Letter { change, sequence, name: "s3:TestEvent".into(), rule: "test".into(), reason: None };
        match Link::new(target.settings.clone()).send(self, &[&letter]).await.pop() {
            Some(Verdict::Rejected(reason) | Verdict::Failed(reason)) => Err(target.failed(&reason)),
            _ => Ok(()),
        }
    }
}

impl Target {
    fn failed(&self, reason: &str) -> Error {
        Error::StoreUnavailable(format!("The target {} did not take an event: {reason}.", self.name))
    }
}
