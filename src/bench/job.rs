//! What the connections of a run share, and the request that each operation makes.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use http::header::RANGE;
use http::{HeaderName, HeaderValue, Method};
use tokio_util::sync::CancellationToken;

use super::content::Content;
use super::deletion::{self, Entry};
use super::keys::Key;
use super::listing::{ListingCheck, PAGE_KEYS};
use super::tally::Operation;
use super::{Plan, Target, bodies};
use crate::client::Request;

pub const ENCRYPTION: HeaderName = HeaderName::from_static("x-amz-server-side-encryption");

/// One request, or one multipart upload.
pub struct Step {
    pub operation: Operation,
    /// For a listing or a bulk delete, the first of its page.
    pub key: Key,
    /// What a read asks for, if not the whole object.
    pub range: Option<Range<u64>>,
}

impl Step {
    pub fn new(operation: Operation, key: Key) -> Self {
        Self { operation, key, range: None }
    }
}

pub struct Job {
    pub plan: Plan,
    pub stop: CancellationToken,
    pub target: Target,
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

    /// The preloaded objects of the page that starts at `first`.
    pub fn page(&self, first: Key) -> Range<u64> {
        first.index()..self.plan.preloaded().min(first.index() + PAGE_KEYS)
    }

    /// The request that makes an object, or that starts its upload.
    pub fn write_request(&self, method: Method, key: Key) -> Request {
        let request = self.target.object_request(method, key);
        if !self.plan.encrypt {
            return request;
        }
        request.header(ENCRYPTION, HeaderValue::from_static("AES256"))
    }

    pub async fn request(&self, step: &Step) -> Result<Request> {
        let key = step.key;
        Ok(match step.operation {
            Operation::Get => {
                let request = self.target.object_request(Method::GET, key);
                match &step.range {
                    Some(range) => {
                        request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1).try_into()?)
                    }
                    None => request,
                }
            }
            Operation::BulkDelete => {
                let keys = self.page(key).map(|index| format!("{}{}", self.target.prefix, Key::Preloaded(index)));
                deletion::request(&self.target, &keys.map(|key| Entry { key, version_id: None }).collect::<Vec<_>>())?
            }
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
                let payload = self.content.payload(key.index(), 0..self.plan.size);
                bodies::attach(self.write_request(Method::PUT, key), payload, self.plan.proof).await?
            }
        })
    }
}
