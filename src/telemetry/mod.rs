//! The log: one line for each event on standard error, as text or as JSON.

mod metrics;

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::metrics::write_family;
use crate::config::LogSettings;

pub fn start_log(settings: LogSettings) {
    if !settings.enabled {
        return;
    }
    // Below warnings, libraries tell of their own workings and can quote a request.
    let filter =
        Targets::new().with_default(LevelFilter::WARN.min(settings.level.into())).with_target("stowd", settings.level);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
    let lines = if settings.json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(stderr().is_terminal()).boxed()
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
}

/// What the log may show of a path or a key. A presigned query is a credential, also when a client has escaped it into
/// the path.
pub fn without_credentials(path: &str) -> &str {
    let query = || ["?", "%3F", "%3f"].into_iter().filter_map(|mark| path.find(mark)).min();
    path.contains("Signature").then(query).flatten().map_or(path, |at| &path[..at])
}
