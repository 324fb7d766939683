//! The admin route of the speed test.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value, json};

use crate::admin::Parts;
use crate::admin::api::{Answer, engine_error};
use crate::admin::call::Call;
use crate::engine::{Load, Speed};
use crate::iam::{Code, Error, Result};
use crate::limits::{SPEEDTEST_CONCURRENCY, SPEEDTEST_SECONDS, SPEEDTEST_SIZE};

pub fn run<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let load = Load {
            size: number(call, "size", 1 << 20, 0..=SPEEDTEST_SIZE)?,
            concurrency: number(call, "concurrency", 16, 1..=SPEEDTEST_CONCURRENCY)?,
            duration: Duration::from_secs(number(call, "seconds", 5, 1..=SPEEDTEST_SECONDS)?),
        };
        let speeds = parts.engine.speedtest(load).await.map_err(engine_error)?;
        let busy = || Code::ConcurrentModification.saying("A speed test is running already. Wait for its end.");
        Ok(json!({"items": speeds.ok_or_else(busy)?.iter().map(describe).collect::<Value>()}))
    })
}

fn number(call: &Call, name: &str, default: u64, range: RangeInclusive<u64>) -> Result<u64> {
    let given = call.params.get(name).map_or(Some(default), |text| text.parse().ok());
    given.filter(|number| range.contains(number)).ok_or_else(|| {
        Error::invalid(format_args!("{name} must be a whole number from {} to {}.", range.start(), range.end()))
    })
}

fn describe(Speed { operation, bytes_each, elapsed, latencies }: &Speed) -> Value {
    let rate = latencies.count() as f64 / elapsed.as_secs_f64();
    let bytes = u128::from(latencies.count() * bytes_each) * 1_000_000 / elapsed.as_micros().max(1);
    json!({
        "operation": operation, "requestsPerSecond": (rate * 100.0).round() / 100.0,
        "bytesPerSecond": u64::try_from(bytes).unwrap_or(u64::MAX),
        "medianMs": latencies.milliseconds_at(0.5), "p99Ms": latencies.milliseconds_at(0.99),
    })
}
