//! What was measured. Each connection keeps its own tally, so recording takes no lock.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

/// Enough to show a pattern without flooding the terminal.
const MAX_ERROR_SAMPLES: usize = 5;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Operation {
    Put,
    Get,
    Head,
    List,
    Delete,
    BulkDelete,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "PUT",
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::List => "LIST",
            Self::Delete | Self::BulkDelete => "DELETE",
        }
    }
}

pub struct Series {
    /// Of the requests that succeeded.
    pub micros: Histogram<u64>,
    pub bytes: u64,
    pub errors: u64,
}

#[derive(Default)]
pub struct Tally {
    pub series: BTreeMap<Operation, Series>,
    pub error_samples: Vec<String>,
}

impl Default for Series {
    fn default() -> Self {
        Self { micros: Histogram::new(3).expect("three digits are a valid precision"), bytes: 0, errors: 0 }
    }
}

impl Series {
    pub fn add(&mut self, other: &Self) {
        self.micros += &other.micros;
        self.bytes += other.bytes;
        self.errors += other.errors;
    }
}

impl Tally {
    pub fn succeed(&mut self, operation: Operation, latency: Duration, bytes: u64) {
        let series = self.series.entry(operation).or_default();
        series.micros += u64::from(u32::try_from(latency.as_micros()).unwrap_or(u32::MAX));
        series.bytes += bytes;
    }

    pub fn fail(&mut self, operation: Operation, error: &anyhow::Error) {
        self.series.entry(operation).or_default().errors += 1;
        self.sample(format!("{error:#}"));
    }

    pub fn add(&mut self, other: Self) {
        for (operation, series) in other.series {
            self.series.entry(operation).or_default().add(&series);
        }
        other.error_samples.into_iter().for_each(|message| self.sample(message));
    }

    fn sample(&mut self, message: String) {
        if self.error_samples.len() < MAX_ERROR_SAMPLES && !self.error_samples.contains(&message) {
            self.error_samples.push(message);
        }
    }
}
