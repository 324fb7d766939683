//! What an import could not carry, and how far it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use parking_lot::Mutex;
use serde::Serialize;

#[derive(Serialize)]
pub struct Remark {
    pub what: String,
    pub why: String,
    /// Whether data is missing or differs. Otherwise it is a setting or a detail.
    #[serde(rename = "failed")]
    pub is_failure: bool,
}

#[derive(Default)]
pub struct Report {
    /// The first cause for each thing.
    failures: Mutex<BTreeMap<String, String>>,
    notes: Mutex<BTreeSet<(String, String)>>,
}

pub trait Progress {
    /// Versions that are done with, and bytes that have been sent.
    fn advance(&self, versions: u64, bytes: u64);
}

impl Report {
    pub(super) fn note(&self, what: impl Display, why: impl Display) {
        self.notes.lock().insert((what.to_string(), format!("{why:#}")));
    }

    pub(super) fn fail(&self, what: impl Display, why: impl Display) {
        self.failures.lock().entry(what.to_string()).or_insert_with(|| format!("{why:#}"));
    }

    pub fn into_remarks(self) -> Vec<Remark> {
        let failures = self.failures.into_inner().into_iter().map(|(what, why)| Remark { what, why, is_failure: true });
        let notes = self.notes.into_inner().into_iter().map(|(what, why)| Remark { what, why, is_failure: false });
        failures.chain(notes).collect()
    }
}
