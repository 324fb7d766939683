//! The journal's requests as they end, for `mc admin trace`. It holds no header, query or body, so neither do they.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::request::Request;
use crate::admin::Parts;
use crate::engine::ByteStream;
use crate::iam::{Code, Error, Result};
use crate::telemetry;

/// After the first four, the kinds of calls that no request here is of. `mc` names them all, on or off.
#[rustfmt::skip]
pub const PARAMETERS: &[&str] = &[
    "s3", "internal", "err", "threshold", "all", "storage", "os", "scanner", "decommission", "healing",
    "batch-replication", "batch-keyrotation", "batch-expire", "rebalance", "replication-resync", "bootstrap", "ftp",
    "ilm", "kms", "formatting", "admin", "object", "replication", "iam", "purgeondelete", "tables-scan",
];
const TRACERS: usize = 16;
/// The journal keeps more requests than end in this time.
const POLL: Duration = Duration::from_millis(50);
/// After so many empty polls, a space finds out whether the client is still there.
const QUIET_POLLS: usize = 20;

pub struct Tracers {
    places: Arc<Semaphore>,
    stopping: CancellationToken,
}

impl Tracers {
    pub fn new(stopping: CancellationToken) -> Self {
        Self { places: Arc::new(Semaphore::new(TRACERS)), stopping }
    }

    pub fn start(&self, request: &Request, parts: &Parts) -> Result<ByteStream> {
        let (all, only_failed) = (request.flag("all")?, request.flag("err")?);
        let (s3, internal) = (all || request.flag("s3")?, all || request.flag("internal")? || request.flag("admin")?);
        if !s3 && !internal {
            return Err(Code::NotImplemented.saying("Tracing these calls is not supported; use --call s3 or internal."));
        }
        let threshold = request.get("threshold").unwrap_or("0s").parse::<SignedDuration>();
        let threshold =
            threshold.map_err(|_| Error::invalid("threshold must be a duration, such as 5ms."))?.unsigned_abs();
        let is_wanted = move |it: &telemetry::Request| {
            (if is_s3(it) { s3 } else { internal }) && it.duration >= threshold && (!only_failed || it.status >= 400)
        };
        let place = self.places.clone().try_acquire_owned();
        let place = place
            .map_err(|_| Code::LimitExceeded.saying(format_args!("The server has its limit of {TRACERS} traces.")))?;

        let (journal, node) = (parts.journal.clone(), parts.address.to_string());
        let last = journal.since(0, false).last().map_or(0, |&(number, _)| number);
        let lines = stream::unfold((journal, node, last, place), move |(journal, node, mut last, place)| async move {
            let mut text = String::new();
            for _ in 0..QUIET_POLLS {
                tokio::time::sleep(POLL).await;
                for (number, ended) in journal.since(last, false) {
                    last = number;
                    text.extend(is_wanted(&ended).then(|| format!("{}\n", describe(&ended, &node))));
                }
                if !text.is_empty() {
                    break;
                }
            }
            Some((Ok(if text.is_empty() { " ".into() } else { text.into() }), (journal, node, last, place)))
        });
        Ok(lines.take_until(self.stopping.clone().cancelled_owned()).boxed())
    }
}

fn is_s3(request: &telemetry::Request) -> bool {
    !["/_stowd/", "/minio/"].iter().any(|start| request.path.starts_with(start)) && request.path != "/"
        || request.api == "ListBuckets"
}

fn describe(request: &telemetry::Request, node: &str) -> Value {
    let (kind, family) = if is_s3(request) { (4, "s3") } else { (8, "admin") };
    let (time, id) = (request.duration.as_nanos(), format!("{:016X}", request.id));
    let path = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy();
    json!({
        "type": kind,
        "nodename": node,
        "funcname": format!("{family}.{}", request.api),
        "time": request.time,
        "path": path,
        "dur": time,
        "bytes": request.received.saturating_add(request.sent),
        "http": {
            "request": {
                "time": request.time,
                "proto": "HTTP/1.1",
                "method": request.method.as_str(),
                "path": request.path,
                "headers": {"Host": [node]},
                "client": request.source,
            },
            "response": {"time": request.ended(), "headers": {"X-Amz-Request-Id": [id]}, "statuscode": request.status},
            "stats": {
                "inputbytes": request.received, "outputbytes": request.sent, "latency": time, "timetofirstbyte": time,
            },
        },
    })
}
