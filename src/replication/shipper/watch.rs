//! A shipper's watch on its target. Nothing is sent to one that is down, and one that has lost its data gets it again.

use tokio::time::Instant;

use super::{Done, Shipper};
use crate::engine::replica::records::Witness;
use crate::engine::{Result, Time};
use crate::meta::Batch;
use crate::replication::foreign;
use crate::replication::limits::{PROBE_PAUSE, RECREATE_AFTER};
use crate::replication::probe::{self, Probe};

pub struct Watch {
    is_up: Option<bool>,
    /// When the next probe is due. `None` while one is under way.
    next: Option<Instant>,
    /// Whether the one after that is due at once.
    is_hurried: bool,
    /// Whether something has failed since the last probe began.
    has_doubt: bool,
    /// When the last probe that succeeded began.
    confirmed: Time,
    no_bucket_since: Option<Instant>,
}

impl Default for Watch {
    fn default() -> Self {
        let next = Some(Instant::now());
        Self { is_up: None, next, is_hurried: false, has_doubt: false, confirmed: Time(0), no_bucket_since: None }
    }
}

impl Watch {
    pub fn is_clear(&self) -> bool {
        self.is_up == Some(true) && !self.has_doubt
    }

    pub fn is_down(&self) -> bool {
        self.is_up == Some(false)
    }

    pub fn confirmed(&self) -> Time {
        self.confirmed
    }

    pub fn due(&self) -> Option<Instant> {
        self.next
    }

    pub fn hurry(&mut self) {
        match &mut self.next {
            Some(next) => *next = Instant::now(),
            None => self.is_hurried = true,
        }
    }

    pub fn doubt(&mut self) {
        self.has_doubt = true;
        self.hurry();
    }
}

impl Shipper {
    pub(super) fn start_probe(&mut self) {
        if self.watch.next.take_if(|next| *next <= Instant::now()).is_none() {
            return;
        }
        let (route, began, was_up) = (self.route(), self.engine.now(), self.watch.is_clear());
        let recreates = self.watch.no_bucket_since.take_if(|since| since.elapsed() >= RECREATE_AFTER).is_some();
        self.tasks.spawn(async move {
            let route = match route {
                Ok(route) => route,
                Err(failure) => return Done::Probe(began, Probe::Unfit(failure)),
            };
            if recreates && let Err(error) = probe::recreate(&route).await {
                tracing::warn!(remote = route.link.target, bucket = %route.link.bucket, %error, "cannot make the bucket again");
            }
            Done::Probe(began, probe::probe(&route, was_up).await)
        });
    }

    pub(super) async fn end_probe(&mut self, began: Time, probe: Probe) -> Result<()> {
        let (bucket, link) = self.post.current.lock().clone();
        let known = *self.post.witness.lock();
        let (bucket, remote, watch) = (&bucket.name, &link.target, &mut self.watch);
        let is_hurried = std::mem::take(&mut watch.is_hurried);
        watch.next = Some(if is_hurried { Instant::now() } else { Instant::now() + PROBE_PAUSE });
        watch.has_doubt &= is_hurried;
        let is_up = matches!(probe, Probe::Ready { .. });
        let was_up = watch.is_up.replace(is_up);
        self.post.health.lock().report.is_up = Some(is_up);
        // A group makes its own buckets.
        let has_lost_bucket = matches!(probe, Probe::NoBucket(_)) && known.is_some() && !link.is_inner;
        watch.no_bucket_since = has_lost_bucket.then(|| watch.no_bucket_since.unwrap_or_else(Instant::now));
        match probe {
            Probe::Ready { witness, has_lost } => {
                watch.confirmed = began;
                if was_up == Some(false) {
                    tracing::info!(%bucket, remote, "replication goes on");
                    self.sweeps.demand();
                }
                let is_same_run =
                    matches!((known, witness), (Some(Witness::Stowd(old)), Witness::Stowd(new)) if old.run == new.run);
                let mut batch = Batch::freeing_space();
                batch.put(self.id.witness_row(), &witness);
                if has_lost {
                    tracing::warn!(%bucket, remote, "the target has lost replicas, and gets them again");
                    self.state.is_resync = true;
                    self.start_walk(batch).await?;
                    *self.post.witness.lock() = Some(witness);
                    if let (Witness::Foreign, Ok(route)) = (witness, self.route())
                        && let Err(failure) = foreign::forget_copies(&route).await
                    {
                        self.post.health.lock().report.last_error = Some((self.engine.now(), failure.to_string()));
                    }
                } else if !is_same_run && known != Some(witness) {
                    self.save(batch).await?;
                    *self.post.witness.lock() = Some(witness);
                }
            }
            Probe::NoBucket(failure) | Probe::Unfit(failure) => {
                self.queue.forget_waiting();
                self.sweeps.demand();
                self.post.health.lock().report.last_error = Some((self.engine.now(), failure.to_string()));
                if was_up != Some(false) {
                    tracing::warn!(%bucket, remote, %failure, "replication waits for its target");
                    self.save(Batch::freeing_space()).await?;
                }
            }
        }
        Ok(())
    }
}
