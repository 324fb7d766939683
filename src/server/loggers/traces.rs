//! Delivers traced requests to an OpenTelemetry collector, many in one POST.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{Poster, RETRY};
use crate::outbound::OutboundError;
use crate::telemetry::{Entry, otlp};

/// With every stage and the longest paths, that is less than the 20 MiB that a collector takes.
const REQUESTS_PER_EXPORT: usize = 512;
/// Lets requests gather.
const PAUSE: Duration = Duration::from_millis(200);
/// The protocol forbids trying again after any other status.
const PASSING: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

pub(super) async fn export(mut poster: Poster, service: String, mut entries: mpsc::Receiver<Entry>) {
    poster.headers.insert(CONTENT_TYPE, HeaderValue::from_static(otlp::CONTENT_TYPE));
    if poster.url.path() == "/" {
        poster.url.set_path(otlp::PATH);
    }
    let mut batch = Vec::new();
    while let count @ 1.. = entries.recv_many(&mut batch, REQUESTS_PER_EXPORT).await {
        let requests = batch.iter().filter_map(|entry| match entry {
            Entry::Request(request) => Some(&**request),
            Entry::Line(_) => None,
        });
        let body = otlp::encode(requests, &service, &poster.server);
        batch.clear();
        // The collector does not say which spans it rejected, so each counts as a request.
        let dropped = deliver(&poster, body).await.unwrap_or(u64::MAX).min(count as u64);
        poster.outbox.dropped.fetch_add(dropped, Relaxed);
        poster.outbox.sent.fetch_add(count as u64 - dropped, Relaxed);
        if entries.len() < REQUESTS_PER_EXPORT {
            sleep(PAUSE).await;
        }
    }
}

/// The number of spans that were rejected, or `None` if the whole export was.
async fn deliver(Poster { outbox, client, url, headers, .. }: &Poster, body: Bytes) -> Option<u64> {
    loop {
        let error = match client.post_bytes(url, headers.clone(), body.clone()).await {
            Ok(answer) => {
                outbox.is_down.store(false, Relaxed);
                return Some(otlp::rejected_spans(&answer));
            }
            Err(error) => error,
        };
        if !outbox.is_down.swap(true, Relaxed) {
            tracing::warn!(logger = outbox.settings.name, %error, "the collector takes no traces");
        }
        match error {
            OutboundError::Status(status) if !PASSING.contains(&status) => return None,
            OutboundError::TooLarge => return None,
            _ => sleep(RETRY).await,
        }
    }
}
