//! The one thread that writes. It turns all waiting batches into one numbered group with one sync.
//!
//! No batch is answered before its group is durable.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::group::{Group, Reply};
use super::layout::State;
use super::{Store, Writes};
use crate::blobs::drive::Space;
use crate::limits::{COMMIT_QUEUE, GROUP_BYTES};
use crate::meta::{Batch, MetaError, Outcome};

pub enum Message {
    Commit(Job),
    Close,
}

pub struct Job {
    pub batch: Batch,
    pub trims_log_through: u64,
    pub reply: oneshot::Sender<Reply>,
}

pub struct Committer {
    pub store: Arc<dyn Store>,
    pub space: Arc<Space>,
    pub state: watch::Sender<State>,
    pub failed: CancellationToken,
}

impl Committer {
    /// Returns once the queue is closed and empty.
    pub fn run(&self, mut queue: mpsc::Receiver<Message>) {
        while let Some(first) = queue.blocking_recv() {
            let has_room = self.has_room();
            let view = self.store.view();
            let mut group = Group::new(&*view, *self.state.borrow());
            let mut replies = Vec::new();
            let mut next = Some(first);
            while let Some(message) = next {
                match message {
                    Message::Close => queue.close(),
                    Message::Commit(job) if self.failed.is_cancelled() => {
                        replies.push((job.reply, Err(MetaError::Closed)))
                    }
                    Message::Commit(job) if !has_room && !job.batch.frees_space => {
                        replies.push((job.reply, Err(MetaError::Full)));
                    }
                    Message::Commit(job) => replies.push((job.reply, group.add(job.batch, job.trims_log_through))),
                }
                next = (group.bytes < GROUP_BYTES && replies.len() < COMMIT_QUEUE)
                    .then(|| queue.try_recv().ok())
                    .flatten();
            }
            let finished = group.finish();
            drop(view);
            let is_durable = finished.is_none_or(|(state, writes)| self.apply(state, writes));
            for (reply, outcome) in replies {
                let _ = reply.send(match outcome {
                    Ok(Outcome::Committed(_)) if !is_durable => Ok(Outcome::Unknown),
                    outcome => outcome,
                });
            }
        }
    }

    fn has_room(&self) -> bool {
        // If the drive cannot say, the write itself will report why.
        let has_room = self.space.has_room(0).unwrap_or(true);
        if !has_room && let Err(error) = self.space.shed_ballast_if_tight() {
            tracing::warn!(%error, "cannot free the ballast");
        }
        has_room
    }

    fn apply(&self, state: State, writes: Writes) -> bool {
        let result = self.store.apply(writes);
        match &result {
            Ok(()) => drop(self.state.send_replace(state)),
            Err(error) => {
                tracing::error!(%error, group = state.group, "cannot commit");
                self.failed.cancel();
            }
        }
        result.is_ok()
    }
}
