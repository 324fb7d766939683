//! The admin routes that say how the server is doing.

mod attention;
mod certificate;
pub(super) mod gauges;
mod speedtest;

use serde_json::{Value, json};

use self::certificate::Validity;
use super::{ANY, Answer, Async, Route, engine_error, storage};
use crate::admin::Parts;
use crate::admin::call::{Call, date};

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    Route("server/status", "ServerInfo", ANY, &[], Async(status)),
    Route("server/traffic", "ServerInfo", ANY, &[], Async(traffic)),
    Route("server/speedtest", "OBDInfo", ANY, &["size", "concurrency", "seconds"], Async(speedtest::run)),
    Route("usage/recount", "Heal", ANY, &[], Async(storage::recount)),
];

fn status<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let capacity = parts.engine.storage().default_capacity();
        Ok(json!({
            "name": parts.inquiries.name, "version": env!("CARGO_PKG_VERSION"), "started": date(parts.engine.started()),
            "capacity": {"totalBytes": capacity.map(|it| it.total), "freeBytes": capacity.map(|it| it.free)},
            "certificateExpires": Validity::of(parts).map(|validity| date(validity.until)),
            "attention": attention::gather(parts).await.map_err(engine_error)?,
        }))
    })
}

fn traffic<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    let steps = parts.journal.traffic(parts.engine.now().timestamp()).into_iter().map(|step| {
        json!({
            "time": step.time, "requests": step.latencies.count(), "refused": step.refused, "failed": step.failed,
            "receivedBytes": step.received, "sentBytes": step.sent,
            "medianMs": step.latencies.milliseconds_at(0.5), "p99Ms": step.latencies.milliseconds_at(0.99),
        })
    });
    Box::pin(std::future::ready(Ok(json!({"seconds": steps.collect::<Value>()}))))
}
