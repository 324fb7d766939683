//! The log, with one line for each event on standard error.

use std::io::{self, IsTerminal, Write, stderr};
use std::sync::Arc;

use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use super::{Entry, Outbox};
use crate::config::{Feed, LogSettings};

pub struct Log(reload::Handle<Targets, Registry>);

impl Log {
    pub fn set_level(&self, level: Level) {
        // It fails only if the log is switched off.
        let _ = self.0.reload(filter(level));
    }
}

/// Below warnings, libraries tell of their own workings and can quote a request.
fn filter(level: Level) -> Targets {
    Targets::new().with_default(LevelFilter::WARN.min(level.into())).with_target("stowd", level)
}

/// Warnings and errors also go to those of the outboxes that are for the log.
pub fn start(settings: LogSettings, outboxes: &[Arc<Outbox>]) -> Log {
    let (filter, handle) = reload::Layer::new(filter(settings.level));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
    let lines = if settings.json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(stderr().is_terminal()).boxed()
    };
    let mut layers = Vec::from_iter(settings.enabled.then(|| lines.with_filter(filter).boxed()));
    for outbox in outboxes.iter().filter(|outbox| outbox.settings.feed == Feed::Log) {
        let outbox = outbox.clone();
        let posted = tracing_subscriber::fmt::layer().with_writer(move || Posting(outbox.clone()));
        layers.push(posted.json().flatten_event(true).with_filter(LevelFilter::WARN).boxed());
    }
    if !layers.is_empty() {
        tracing_subscriber::registry().with(layers).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
    }
    Log(handle)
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
