//! The log, with one line for each event on standard error, and the journal of requests.

mod journal;
mod metrics;
mod outbox;
mod request;

use std::io::{self, IsTerminal, Write, stderr};
use std::sync::Arc;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::journal::Journal;
pub use self::metrics::write_family;
pub use self::outbox::{Entry, Outbox};
pub use self::request::{Refusal, Request, Stage, note};
use crate::config::LogSettings;

/// Warnings and errors also go to those of the outboxes that are not for the audit log.
pub fn start_log(settings: LogSettings, outboxes: &[Arc<Outbox>]) {
    // Below warnings, libraries tell of their own workings and can quote a request.
    let filter =
        Targets::new().with_default(LevelFilter::WARN.min(settings.level.into())).with_target("stowd", settings.level);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
    let lines = if settings.json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(stderr().is_terminal()).boxed()
    };
    let mut layers = Vec::from_iter(settings.enabled.then(|| lines.with_filter(filter).boxed()));
    for outbox in outboxes.iter().filter(|outbox| !outbox.settings.is_audit) {
        let outbox = outbox.clone();
        let posted = tracing_subscriber::fmt::layer().with_writer(move || Posting(outbox.clone()));
        layers.push(posted.json().flatten_event(true).with_filter(LevelFilter::WARN).boxed());
    }
    if !layers.is_empty() {
        tracing_subscriber::registry().with(layers).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
    }
}

/// The formatter writes each event in one call.
struct Posting(Arc<Outbox>);

impl Write for Posting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.offer(Entry::Line(line.to_vec().into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the log may show of a path or a key. A presigned query is a credential, also when a client has escaped it into
/// the path.
pub fn without_credentials(path: &str) -> &str {
    let query = || ["?", "%3F", "%3f"].into_iter().filter_map(|mark| path.find(mark)).min();
    path.contains("Signature").then(query).flatten().map_or(path, |at| &path[..at])
}
