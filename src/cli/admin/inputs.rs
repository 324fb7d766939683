//! What the admin commands read besides their arguments: files, standard input, and the time.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use crate::ambient::{Clock, System};

/// `-` is standard input.
pub fn read(path: &Path) -> Result<String> {
    let text = if path == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// A moment in RFC 3339's form, or the start of a day in UTC.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let parsed = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    parsed.map_err(|_| "expected a time such as 2030-01-31T12:00:00Z, or a day such as 2030-01-31")
}

/// The moment that lies this far ahead.
pub fn from_now(text: &str) -> Result<Timestamp, &'static str> {
    let span = match text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()) {
        Some(days) => Some(SignedDuration::from_hours(24 * i64::from(days))),
        None => text.parse().ok(),
    };
    let later = span.filter(|span| span.is_positive()).and_then(|span| System.now().checked_add(span).ok());
    later.ok_or("expected a time above zero, such as 90m, 12h or 30d")
}
