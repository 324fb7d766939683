//! Sends the waiting batches in groups, and finds out what became of a group whose reply was lost.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::database::{Line, Pool};
use super::group::{Group, Prepared, Ticket};
use super::log::Log;
use crate::limits::{COMMIT_QUEUE, DATABASE_DOUBT};
use crate::meta::{MetaError, Outcome};

const RETRY: Duration = Duration::from_millis(100);

type Reply = oneshot::Sender<Result<Outcome, MetaError>>;

pub struct Job {
    pub batch: Box<Prepared>,
    /// The lease under which it was submitted.
    pub gateway: i64,
    pub reply: Reply,
}

/// Sends one group at a time, each with a higher serial, so that a late one is never applied after the next.
pub struct Lane {
    pub line: Line,
    pub id: i64,
    pub serial: i64,
}

/// Returns once the queue is closed, and all in it has been answered.
pub async fn serve(mut queue: mpsc::Receiver<Job>, lanes: Arc<Pool<Lane>>, log: Arc<Log>) {
    let (mut waiting, sending) = (VecDeque::new(), TaskTracker::new());
    loop {
        if waiting.is_empty() {
            let Some(first) = queue.recv().await else { break };
            waiting.push_back(first);
        }
        let mut lane = lanes.take().await;
        let room = COMMIT_QUEUE.saturating_sub(waiting.len());
        waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
        let (mut group, mut replies, lease) = (Group::default(), Vec::new(), waiting[0].gateway);
        for Job { batch, gateway, reply } in std::mem::take(&mut waiting) {
            match if gateway == lease { group.add(batch) } else { Err(batch) } {
                Ok(()) => replies.push(reply),
                Err(batch) => waiting.push_back(Job { batch, gateway, reply }),
            }
        }
        let log = log.clone();
        sending.spawn(async move {
            let outcomes = lane.get().commit(&mut group, lease).await;
            for (at, reply) in replies.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|known| known.as_ref().map_or(Outcome::Unknown, |all| all[at]));
                let _ = reply.send(outcome.map_err(Clone::clone));
            }
            if group.logs() {
                log.hurry();
            }
        });
    }
    sending.close();
    sending.wait().await;
}

impl Lane {
    /// `None` if the database stayed out of reach for too long to say. An error means that nothing was written.
    async fn commit(&mut self, group: &mut Group, gateway: i64) -> Result<Option<Vec<Outcome>>, MetaError> {
        self.serial += 1;
        let (ticket, mut deadline) = (Ticket { gateway, lane: self.id, serial: self.serial }, None);
        loop {
            let failure = match group.send(&mut self.line, ticket).await {
                Ok(Some(outcomes)) => return Ok(Some(outcomes)),
                Ok(None) => return Err(MetaError::Unavailable("this gateway has lost its lease".into())),
                Err(failure) if !failure.is_in_doubt && deadline.is_none() => return Err(failure.error),
                Err(failure) => failure,
            };
            let deadline = *deadline.get_or_insert(Instant::now() + DATABASE_DOUBT);
            sleep(RETRY).await;
            if !failure.may_pass() || Instant::now() >= deadline {
                tracing::warn!(cause = ?failure.error, "cannot find out whether a commit was stored");
                return Ok(None);
            }
        }
    }
}
