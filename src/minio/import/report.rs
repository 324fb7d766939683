//! What an import could not carry, and how far it is.

use std::fmt::Display;

use parking_lot::Mutex;
use serde::Serialize;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    pub what: String,
    pub why: String,
    /// Whether data is missing or differs. Otherwise it is a setting or a detail.
    #[serde(rename = "failed")]
    pub is_failure: bool,
}

#[derive(Default)]
pub struct Report(Mutex<Vec<Remark>>);

pub trait Progress {
    /// Versions that are done with, and bytes that have been sent.
    fn advance(&self, versions: u64, bytes: u64);
}

impl Report {
    pub(super) fn note(&self, what: impl Display, why: impl Display) {
        self.0.lock().push(Remark { what: what.to_string(), why: format!("{why:#}"), is_failure: false });
    }

    pub(super) fn fail(&self, what: impl Display, why: impl Display) {
        self.0.lock().push(Remark { what: what.to_string(), why: format!("{why:#}"), is_failure: true });
    }

    /// Each once. Of several failures of one thing, the first says why.
    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = self.0.lock().clone();
        remarks.sort_by(|a, b| (b.is_failure, &a.what).cmp(&(a.is_failure, &b.what)));
        remarks.dedup_by(|a, b| a.what == b.what && ((a.is_failure && b.is_failure) || a.why == b.why));
        remarks
    }
}
