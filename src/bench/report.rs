//! A run's results, as a table for people and as JSON for scripts.

use std::fmt;
use std::time::Duration;

use indicatif::HumanBytes;
use serde::Serialize;

use super::tally::{Series, Tally};
use super::{Plan, Proof, Workload};

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    workload: Workload,
    object_bytes: u64,
    /// Absent when every write has a new key.
    objects: Option<u64>,
    connections: u16,
    signed_payload: bool,
    trailing_checksum: bool,
    encrypted: bool,
    part_bytes: Option<u64>,
    range_bytes: Option<u64>,
    seconds: f64,
    pub total: Figures,
    operations: Vec<Figures>,
    pub error_samples: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    operation: &'static str,
    /// Those that succeeded; the rates and latencies are theirs.
    pub requests: u64,
    pub errors: u64,
    requests_per_second: f64,
    bytes_per_second: f64,
    latency_ms: Latency,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub(super) fn new(plan: &Plan, tally: Tally, elapsed: Duration) -> Self {
        let seconds = elapsed.as_secs_f64();
        let mut total = Series::default();
        tally.series.values().for_each(|series| total.add(series));
        Self {
            workload: plan.workload,
            object_bytes: plan.size,
            objects: if plan.workload == Workload::Put { plan.overwritten() } else { Some(plan.preloaded()) },
            connections: plan.connections,
            signed_payload: plan.proof == Proof::Signature,
            trailing_checksum: plan.proof == Proof::Trailer,
            encrypted: plan.encrypt,
            part_bytes: plan.part_size,
            range_bytes: plan.range,
            seconds,
            total: Figures::new("total", &total, seconds),
            operations: tally.series.iter().map(|(kind, series)| Figures::new(kind.name(), series, seconds)).collect(),
            error_samples: tally.error_samples,
        }
    }
}

impl Figures {
    fn new(operation: &'static str, series: &Series, seconds: f64) -> Self {
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| series.micros.value_at_quantile(quantile) as f64 / 1000.0);
        Self {
            operation,
            requests: series.micros.len(),
            errors: series.errors,
            requests_per_second: series.micros.len() as f64 / seconds,
            bytes_per_second: series.bytes as f64 / seconds,
            latency_ms: Latency { p50, p90, p99, p999, max },
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects = self.objects.map_or("New".to_owned(), |count| count.to_string());
        let payloads = if self.signed_payload { "signed" } else { "unsigned" };
        let (size, connections, seconds) = (HumanBytes(self.object_bytes), self.connections, self.seconds);
        write!(out, "{objects} objects of {size}, {connections} connections, {payloads} payloads, ")?;
        let notes = [
            self.trailing_checksum.then(|| "trailing checksums".to_owned()),
            self.encrypted.then(|| "SSE-S3".to_owned()),
            self.part_bytes.map(|bytes| format!("parts of {}", HumanBytes(bytes))),
            self.range_bytes.map(|bytes| format!("ranges of {}", HumanBytes(bytes))),
        ];
        notes.into_iter().flatten().try_for_each(|note| write!(out, "{note}, "))?;
        writeln!(out, "{seconds:.1} s\n")?;
        write!(out, "{:6}", "")?;
        for title in ["requests", "errors", "req/s", "MiB/s", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms"] {
            write!(out, " {title:>9}")?;
        }
        for row in self.operations.iter().chain((self.operations.len() != 1).then_some(&self.total)) {
            write!(out, "\n{:6} {:9} {:9}", row.operation, row.requests, row.errors)?;
            write!(out, " {:9.1} {:9.1}", row.requests_per_second, row.bytes_per_second / MIB)?;
            let Latency { p50, p90, p99, p999, max } = row.latency_ms;
            for latency in [p50, p90, p99, p999, max] {
                write!(out, " {latency:9.2}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bench::tally::Operation;

    #[test]
    fn connections_add_up_and_failures_count_toward_no_rate() {
        let (mut reader, mut writer) = (Tally::default(), Tally::default());
        (1..=99).for_each(|step| reader.succeed(Operation::Get, Duration::from_micros(step * 10), 10));
        writer.succeed(Operation::Put, Duration::from_millis(2), 10);
        writer.fail(Operation::Put, &anyhow::anyhow!("refused"));
        reader.add(writer);
        let (plan, duration) = (Plan::plain(Workload::Mixed, 10), Duration::from_secs(2));

        let report = serde_json::to_value(Report::new(&plan, reader, duration)).unwrap();

        let latency = json!({"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 2.0, "max": 2.0});
        let total = json!({"operation": "total", "requests": 100, "errors": 1, "requestsPerSecond": 50.0,
            "bytesPerSecond": 500.0, "latencyMs": latency});
        assert_eq!(report["total"], total);
        assert_eq!(report["errorSamples"], json!(["refused"]));
    }
}
