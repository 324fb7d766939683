//! The committer of a mirrored index. It never touches a drive itself, so a drive that hangs cannot take it along.

use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::super::committer::{Job, Message};
use super::super::group::{Group, Reply};
use super::super::layout::{self, LAST_KEYS, LogGroup, State};
use super::Mirrors;
use crate::limits::{COMMIT_QUEUE, DRIVE_PATIENCE, GROUP_BYTES};
use crate::meta::{Batch, MetaError, Outcome, Record};

impl Mirrors {
    /// Returns once the queue is closed and empty.
    pub(super) async fn commit_all(&self, mut queue: mpsc::Receiver<Message>, state: watch::Sender<State>) {
        while let Some(first) = queue.recv().await {
            let (mut jobs, mut bytes, mut next) = (Vec::new(), 0, Some(first));
            while let Some(message) = next {
                match message {
                    Message::Close => queue.close(),
                    Message::Commit(job) => {
                        bytes += job.batch.size();
                        jobs.push(job);
                    }
                }
                next = (bytes < GROUP_BYTES && jobs.len() < COMMIT_QUEUE).then(|| queue.try_recv().ok()).flatten();
            }
            let split = |Job { batch, trims_log_through, reply }| ((batch, trims_log_through), reply);
            let (batches, replies): (Vec<_>, Vec<_>) = jobs.into_iter().map(split).unzip();
            let outcomes = self.commit_group(batches, &state).await;
            for (index, reply) in replies.into_iter().enumerate() {
                let _ = reply.send(outcomes.as_ref().map_err(Clone::clone).and_then(|all| all[index].clone()));
            }
        }
    }

    async fn commit_group(
        &self,
        batches: Vec<(Batch, u64)>,
        published: &watch::Sender<State>,
    ) -> Result<Vec<Reply>, MetaError> {
        if batches.is_empty() || !self.is_secure().await {
            return Err(MetaError::Degraded);
        }

        let has_room = self.sound().iter().all(|mirror| mirror.drive.space.recent().above_floor > 0);
        let is_alone = self.sound().len() == 1;
        let grouped = self.read(move |view| {
            // After a group that was not acknowledged, the mirrors are ahead of what was published.
            let mut group = Group::new(view, layout::state(view)?);
            let mut replies = Vec::with_capacity(batches.len());
            for (batch, trims_log_through) in &batches {
                replies.push(match batch.frees_space || has_room {
                    true => group.add(batch.clone(), *trims_log_through),
                    false => Err(MetaError::Full),
                });
                if let Some(Err(error @ MetaError::Failed(_))) = replies.last().filter(|_| !is_alone) {
                    return Err(error.clone());
                }
            }
            Ok((replies, group.finish()))
        });
        let (mut replies, group) = grouped.await?;
        let Some((state, mut writes)) = group else { return Ok(replies) };

        let keys = LogGroup(writes.iter().map(|(key, _)| key.clone().into()).collect());
        writes.push((LAST_KEYS.to_vec(), Some(keys.to_stored())));
        let learner = self.writing.lock().await;
        let mirrors = self.sound();
        let applied = join_all(mirrors.iter().chain(&*learner).map(|mirror| mirror.apply(writes.clone())));
        self.hot_rows.keep_out(writes.iter().map(|(key, _)| key.clone()).collect(), applied).await;
        drop((learner, mirrors));
        if self.is_secure().await {
            self.set.note_group(state.group);
            published.send_replace(state);
        } else {
            let committed = replies.iter_mut().filter(|reply| matches!(reply, Ok(Outcome::Committed(_))));
            committed.for_each(|reply| *reply = Ok(Outcome::Unknown));
        }
        Ok(replies)
    }

    /// Whether what the sound mirrors have would survive one more lost drive. It waits a while for a new mirror.
    async fn is_secure(&self) -> bool {
        let mut gains = self.on_gain.subscribe();
        loop {
            match self.settle().await {
                Some(mirrors) if mirrors >= self.wanted().min(2) => return true,
                Some(_) => self.on_loss.notify_one(),
                None => return false,
            }
            if timeout(DRIVE_PATIENCE, gains.changed()).await.is_err() {
                return false;
            }
        }
    }
}
