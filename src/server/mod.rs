//! Runs the server that `wiring` has put together, and stops it without losing anything.

mod activity;
mod checking;
mod connection;
mod credentials;
mod duties;
mod front;
mod health;
mod inside;
mod listener;
mod loggers;
mod memory;
pub mod migration;
mod provision;
mod proxies;
mod reload;
mod restoration;
mod secrets;
mod self_signed;
mod shared_store;
mod store;
mod systemd;
mod tls;
mod visits;
mod wiring;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::checking::fsck;
pub use self::credentials::Origin;
use self::duties::Duties;
use self::front::Front;
use self::listener::Listeners;
use self::loggers::Loggers;
pub use self::provision::declared_buckets;
pub use self::reload::Launch;
pub use self::restoration::Restoration;
use self::store::{Index, Store};
use crate::admin;
use crate::config::Credential;
use crate::engine::{self, Worker};
use crate::events::Events;
use crate::remotes::Remotes;

pub struct Server {
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    pub is_tls: bool,
    /// The certificate that clients must trust, if the server made its own.
    pub ca_file: Option<PathBuf>,
    pub credential: Credential,
    pub credential_origin: Origin,
    pub config: Arc<dyn admin::Reload>,
    store: Store,
    events: Arc<Events>,
    remotes: Arc<Remotes>,
    listeners: Listeners,
    front: Arc<Front>,
    /// Those that every gateway runs.
    workers: Vec<Box<dyn Worker>>,
    duties: Duties,
    loggers: Loggers,
}

/// Why the server stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum Stopped {
    AsAsked,
    /// The index can be opened again only by a new process.
    IndexFailed,
}

impl Server {
    /// Serves until `shutdown`. Then requests under way get the grace period to finish, and the index is closed.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Stopped {
        let Self { store, events, remotes, listeners, front, workers, duties, loggers, .. } = self;
        let (connections, stop_workers) = (TaskTracker::new(), CancellationToken::new());
        for worker in workers {
            tokio::spawn(engine::supervise(worker, stop_workers.clone()));
        }
        let turns = if let Index::Shared(meta) = &store.index { Some(meta.turns()) } else { None };
        let duties = AbortOnDropHandle::new(tokio::spawn(duties::perform(duties, turns)));
        // Requests that are being proxied need it through the grace period.
        let _watching = AbortOnDropHandle::new(tokio::spawn(remotes.watch()));
        systemd::announce_ready();
        let stopped = tokio::select! {
            () = shutdown => Stopped::AsAsked,
            () = store.failed() => Stopped::IndexFailed,
            never = listeners.accept(&front, &connections) => match never {},
        };

        tracing::info!(connections = connections.len(), "stopping");
        front.stopping.cancel();
        events.stop();
        stop_workers.cancel();
        // No other gateway takes the lead before this one has left.
        let duties = Some(duties).filter(|_| matches!(store.index, Index::Shared(_)));
        connections.close();
        if tokio::time::timeout(front.limits.shutdown_grace, connections.wait()).await.is_err() {
            tracing::warn!(
                connections = connections.len(),
                "the grace period is over; cutting the requests that remain"
            );
        }
        drop(duties);
        match stopped {
            Stopped::AsAsked => store.index.close().await,
            Stopped::IndexFailed => {
                if let Err(error) = store.data.space().shed_ballast() {
                    tracing::warn!(%error, "cannot free the ballast");
                }
                // Dropping a failed engine can hang, and the drive must stay locked for as long as it may write.
                std::mem::forget(store);
            }
        }
        loggers.flush().await;
        stopped
    }
}
