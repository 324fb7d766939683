//! What the connections of a run share, and the request that each operation makes.

use std::sync::atomic::AtomicU64;

use anyhow::Result;
use http::Method;
use tokio_util::sync::CancellationToken;

use super::content::Content;
use super::keys::Key;
use super::listing::ListingCheck;
use super::tally::Operation;
use super::{Plan, Target};
use crate::client::Request;

/// Hashing more than this in place would show in the latencies of the other connections.
const MAX_INLINE_HASH_BYTES: u64 = 128 << 10;

pub struct Job {
    pub plan: Plan,
    pub stop: CancellationToken,
    target: Target,
    pub content: Content,
    pub listing: ListingCheck,
    pub next_preloaded: AtomicU64,
    pub next_timed: AtomicU64,
    /// Requests that succeeded in the current phase, for the progress bar.
    pub done: AtomicU64,
}

impl Job {
    pub fn new(target: Target, content: Content, plan: Plan, stop: CancellationToken) -> Self {
        let listing = ListingCheck::new(&target.prefix, plan.preloaded());
        let [next_preloaded, next_timed, done] = Default::default();
        // A child, so that a run which stops itself is not taken for one that was interrupted.
        Self { plan, stop: stop.child_token(), target, content, listing, next_preloaded, next_timed, done }
    }

    pub async fn request(&self, operation: Operation, key: Key) -> Result<Request> {
        Ok(match operation {
            Operation::Get => self.target.object_request(Method::GET, key),
            Operation::Head => self.target.object_request(Method::HEAD, key),
            Operation::Delete => self.target.object_request(Method::DELETE, key),
            Operation::List => {
                let request = self.target.list_request(self.listing.prefix());
                match key.index().checked_sub(1).map(Key::Preloaded) {
                    Some(previous) => request.query("start-after", &format!("{}{previous}", self.target.prefix)),
                    None => request,
                }
            }
            Operation::Put => {
                let request = self.target.object_request(Method::PUT, key);
                let payload = self.content.payload(key.index());
                if !self.plan.signed_payload {
                    request.unsigned_payload(payload)
                } else if self.plan.size <= MAX_INLINE_HASH_BYTES {
                    request.signed_payload(payload)
                } else {
                    tokio::task::spawn_blocking(|| request.signed_payload(payload)).await?
                }
            }
        })
    }
}
