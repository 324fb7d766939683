//! Many durations in a few kilobytes, from which any quantile can be read to within 4%.

use std::time::Duration;

use hdrhistogram::Histogram;

/// Longer ones count as this.
const LONGEST_MICROSECONDS: u64 = 3_600_000_000;

#[derive(Clone)]
pub struct Latencies(Histogram<u32>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(LONGEST_MICROSECONDS, 1).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn add(&mut self, duration: Duration) {
        self.0.saturating_record(duration.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// `None` if there are none.
    pub fn milliseconds_at(&self, quantile: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.median_equivalent(self.0.value_at_quantile(quantile)) as f64 / 1000.0)
    }
}
