//! Runs the background work that only one gateway may do: always on an embedded index, and while leading on a shared one.

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::engine::{self, Worker};

/// Makes workers that know nothing but what the index says.
pub type Duties = Box<dyn Fn() -> Vec<Box<dyn Worker>> + Send>;

/// This gateway leads while `turns` is odd. The workers end when this future is dropped.
pub async fn perform(duties: Duties, turns: Option<watch::Receiver<u64>>) {
    let start = move || -> JoinSet<()> {
        duties().into_iter().map(|worker| engine::supervise(worker, CancellationToken::new())).collect()
    };
    let Some(mut turns) = turns else {
        let _workers = start();
        return std::future::pending().await;
    };
    while turns.wait_for(|turns| turns % 2 == 1).await.is_ok() {
        tracing::info!("this gateway leads, and does the background work");
        let mut workers = start();
        let _ = turns.changed().await;
        workers.shutdown().await;
        tracing::warn!("this gateway has lost the lead");
    }
}
