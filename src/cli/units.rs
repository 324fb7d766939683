//! Sizes and durations as people type them.

use std::time::Duration;

use jiff::SignedDuration;

pub use crate::config::values::size;

/// Far beyond any use, and far below what overflows a deadline.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// A time above zero. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok()),
    };
    parsed
        .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
        .ok_or("expected a time above zero and at most a year, such as 500ms, 10s or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(["0", "4KiB", "64 mib", "2kB"].map(size), [Ok(0), Ok(4096), Ok(64 << 20), Ok(2000)]);
    }

    #[test]
    fn durations_take_units_or_count_seconds() {
        assert_eq!(["1.5", "250ms", "2m"].map(duration), [1500, 250, 120_000].map(|ms| Ok(Duration::from_millis(ms))));
    }

    #[test]
    fn nonsense_and_overflow_are_refused() {
        for text in ["", "-1", "KiB", "4 parsecs", "99999999999999GiB", "nan", "1e18"] {
            assert!(size(text).is_err() && duration(text).is_err(), "{text}");
        }
        assert!(duration("0s").is_err());
    }
}
