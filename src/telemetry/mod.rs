//! The log, the journal of requests, and their traces.

mod journal;
mod latencies;
pub mod log;
mod metrics;
pub mod otlp;
mod outbox;
mod request;
mod trace;
mod traffic;

pub use self::journal::{BOUNDS, Journal, Tally};
pub use self::latencies::Latencies;
pub use self::metrics::{label, write_family};
pub use self::outbox::{Entry, Outbox};
pub use self::request::{Refusal, Request, Stage, note};
pub use self::traffic::OTHER_APIS;

/// What the log may show of a path or a key. A presigned query is a credential, also when a client has escaped it into
/// the path.
pub fn without_credentials(path: &str) -> &str {
    let query = || ["?", "%3F", "%3f"].into_iter().filter_map(|mark| path.find(mark)).min();
    path.contains("Signature").then(query).flatten().map_or(path, |at| &path[..at])
}
