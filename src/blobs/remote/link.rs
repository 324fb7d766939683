//! Calls to one store, and what is known of its health.
//!
//! A slow call and a hung one look alike, so a call that is kept waiting goes on only while the store answers probes.
//! After an outage, calls wait briefly for one shared probe instead of each finding out for itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use object_store::list::PaginatedListOptions;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::service::Store;
use super::transport::Failure;
use crate::blobs::BlobError;
use crate::limits::{REMOTE_PROBE, REMOTE_RECOVERY_WAIT, REMOTE_SILENCE};
use crate::outbound::OutboundError;

const TIMEOUT: Failure = Failure::Unreachable(OutboundError::Timeout);

pub struct Link {
    pub store: Box<dyn Store>,
    pub pool: String,
    /// A prefix that the pool's keys may list, and under which it has no object.
    probed_prefix: String,
    health: watch::Sender<Health>,
    /// Counts signs of life, so that a busy store is not probed.
    answers: AtomicU64,
}

#[derive(Default)]
struct Health {
    is_down: bool,
    is_probing: bool,
    probes_done: u64,
    /// What the last probe met.
    failure: Option<Failure>,
}

impl Link {
    pub fn new(pool: &str, store: Box<dyn Store>, prefix: &str) -> Arc<Self> {
        let (pool, probed_prefix) = (pool.to_owned(), format!("{prefix}probe/"));
        Arc::new(Self { store, pool, probed_prefix, health: watch::Sender::default(), answers: AtomicU64::new(0) })
    }

    /// Makes a call, which may take up to `limit` if the store is alive.
    pub async fn call<T>(
        self: &Arc<Self>,
        limit: Duration,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Failure> {
        self.admit().await?;
        let outcome = self.go_on(limit, call).await;
        if let Some(failure) = outcome.as_ref().err().filter(|failure| failure.is_outage()) {
            self.health.send_modify(|health| self.went_down(health, failure));
        }
        outcome
    }

    /// Waits for more of an answer. A break here is no outage: stores hang up on readers that are slow.
    pub async fn go_on<T>(
        self: &Arc<Self>,
        limit: Duration,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Failure> {
        self.while_alive(within(limit, call)).await?.inspect(|_| _ = self.answers.fetch_add(1, Relaxed))
    }

    /// Fails quickly if the store has failed and does not show that it is back.
    pub async fn admit(self: &Arc<Self>) -> Result<(), Failure> {
        if self.is_down() {
            let _ = timeout(REMOTE_RECOVERY_WAIT, self.check()).await;
        }
        if self.is_down() { Err(Failure::Down) } else { Ok(()) }
    }

    /// Waits for something that depends on the store, unless the store falls silent.
    pub async fn while_alive<T>(self: &Arc<Self>, work: impl Future<Output = T>) -> Result<T, Failure> {
        let outage = async {
            loop {
                let answers = self.answers.load(Relaxed);
                sleep(REMOTE_SILENCE).await;
                if self.answers.load(Relaxed) == answers && self.check().await.is_err() && self.is_down() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            value = work => Ok(value),
            () = outage => Err(Failure::Down),
        }
    }

    /// The outcome of the probe that is under way, or else of a new one.
    pub async fn check(self: &Arc<Self>) -> Result<(), Failure> {
        let (mut done, mut is_first) = (0, false);
        self.health.send_modify(|health| {
            done = health.probes_done;
            is_first = !std::mem::replace(&mut health.is_probing, true);
        });
        if is_first {
            tokio::spawn(self.clone().probe());
        }
        let mut changes = self.health.subscribe();
        let health = changes.wait_for(|health| health.probes_done > done).await.map_err(|_| Failure::Down)?;
        health.failure.clone().map_or(Ok(()), Err)
    }

    async fn probe(self: Arc<Self>) {
        let options = PaginatedListOptions { max_keys: Some(1), ..<_>::default() };
        let failure = within(REMOTE_PROBE, self.store.list_paginated(Some(&self.probed_prefix), options)).await.err();
        self.health.send_modify(|health| {
            if let Some(failure) = failure.as_ref().filter(|failure| failure.is_outage()) {
                self.went_down(health, failure);
            } else {
                self.answers.fetch_add(1, Relaxed);
                if std::mem::take(&mut health.is_down) {
                    tracing::info!(pool = self.pool, "the remote store answers again");
                }
            }
            (health.is_probing, health.probes_done, health.failure) = (false, health.probes_done + 1, failure);
        });
    }

    fn is_down(&self) -> bool {
        self.health.borrow().is_down
    }

    fn went_down(&self, health: &mut Health, cause: &Failure) {
        if !std::mem::replace(&mut health.is_down, true) {
            tracing::warn!(pool = self.pool, %cause, "the remote store is down");
        }
    }

    /// What a client is told. The cause goes to the log, where an outage has already put its own.
    pub fn unavailable(&self, cause: &Failure) -> BlobError {
        if !cause.is_outage() {
            tracing::warn!(pool = self.pool, %cause, "a call to the remote store failed");
        }
        let what = match cause {
            Failure::Refused { status: StatusCode::INSUFFICIENT_STORAGE, .. } => return BlobError::Full,
            Failure::Unreachable(_) | Failure::Down => "cannot be reached",
            Failure::Refused { status, .. } if status.is_client_error() => "refuses this server's requests",
            Failure::Refused { .. } | Failure::Unusable(_) => "is failing",
        };
        BlobError::Unavailable(format!("The remote store of the pool {} {what}.", self.pool))
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = object_store::Result<T>>) -> Result<T, Failure> {
    timeout(limit, call).await.map_err(|_| TIMEOUT)?.map_err(|error| Failure::from(&error))
}
