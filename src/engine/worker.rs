//! The shape of all background work, and the loop that keeps it going.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{Error, Result};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const ITEMS_IN_A_ROW: usize = 4;

/// Both methods can be cancelled at any point, like the process itself, so progress belongs in the index.
#[async_trait]
pub trait Worker: Send {
    fn name(&self) -> &'static str;

    /// Does a bounded piece of work. Returns whether more is ready.
    async fn step(&mut self) -> Result<bool>;

    /// Returns when there may be work again.
    async fn wait(&mut self);
}

/// For the item at this place in a long loop. A small read of an embedded index never waits, so a loop of them would
/// keep its thread from requests for milliseconds.
pub async fn share_thread(place: usize) {
    if place % ITEMS_IN_A_ROW == ITEMS_IN_A_ROW - 1 {
        tokio::task::yield_now().await;
    }
}

/// Runs the worker until `stop`. A step that fails or panics is logged and tried again, ever more slowly.
pub async fn supervise(mut worker: Box<dyn Worker>, stop: CancellationToken) {
    let work = async {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let step = AssertUnwindSafe(worker.step()).catch_unwind().await;
            match step.unwrap_or_else(|_| Err(Error::Internal("panic".into()))) {
                Ok(has_more) => {
                    backoff = FIRST_BACKOFF;
                    if !has_more {
                        worker.wait().await;
                    }
                }
                Err(error) => {
                    // A server that stops can close the index just before it ends its workers.
                    if !matches!(error, Error::Unavailable) || backoff > FIRST_BACKOFF {
                        tracing::error!(worker = worker.name(), %error, retry_in = ?backoff, "background work failed");
                    }
                    tokio::time::sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(backoff * 2);
                }
            }
        }
    };
    stop.run_until_cancelled(work).await;
}
