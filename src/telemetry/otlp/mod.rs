//! Traced requests in OpenTelemetry's protocol: a span for each, with one below it for each stage.

mod messages;

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use self::messages::{
    AnyValue, ExportRequest, ExportResponse, INTERNAL, KeyValue, Resource, ResourceSpans, SERVER, STATUS_ERROR, Scope,
    ScopeSpans, Span, Status, Value,
};
use super::Request;
use super::trace::Trace;

pub const CONTENT_TYPE: &str = "application/x-protobuf";
pub const PATH: &str = "/v1/traces";

/// The body of an export.
pub fn encode<'r>(requests: impl Iterator<Item = &'r Request>, service: &str, server: &str) -> Bytes {
    let attributes = vec![
        text("service.name", service),
        text("service.version", env!("CARGO_PKG_VERSION")),
        text("service.instance.id", server),
    ];
    let spans = requests.filter_map(|request| Some(spans(request, request.trace.as_ref()?))).flatten().collect();
    let scope_spans = vec![ScopeSpans { scope: Some(Scope { name: "stowd".into() }), spans }];
    let resource_spans = vec![ResourceSpans { resource: Some(Resource { attributes }), scope_spans }];
    ExportRequest { resource_spans }.encode_to_vec().into()
}

/// How many spans the collector's answer says that it did not take.
pub fn rejected_spans(answer: &[u8]) -> u64 {
    let partial = ExportResponse::decode(answer).ok().and_then(|answer| answer.partial_success);
    partial.map_or(0, |partial| partial.rejected_spans.max(0).cast_unsigned())
}

fn spans(request: &Request, trace: &Trace) -> Vec<Span> {
    let time = |offset: Duration| {
        let start = request.time.as_nanosecond().max(0).cast_unsigned();
        u64::try_from(start + offset.min(request.duration).as_nanos()).unwrap_or(u64::MAX)
    };
    let id = |number: u64| trace.span.wrapping_add(number).to_be_bytes().to_vec();
    let span = |number, name: &str, during: &Range<Duration>| Span {
        trace_id: trace.id.into(),
        span_id: id(number),
        trace_state: trace.state.clone(),
        parent_span_id: id(0),
        name: name.into(),
        kind: INTERNAL,
        start_time_unix_nano: time(during.start),
        end_time_unix_nano: time(during.end),
        ..Span::default()
    };
    // By OpenTelemetry's conventions, a refusal is no error of the server's.
    let code = request.refusal.as_ref().map(|refusal| refusal.code.clone());
    let whole = Span {
        parent_span_id: trace.parent.map(Vec::from).unwrap_or_default(),
        kind: SERVER,
        attributes: attributes(request, trace),
        status: (request.status >= 500).then(|| Status { message: code.unwrap_or_default(), code: STATUS_ERROR }),
        ..span(0, request.api, &(Duration::ZERO..request.duration))
    };
    let stages = (1..).zip(&trace.stages).map(|(number, (stage, during))| span(number, stage.name(), during));
    [whole].into_iter().chain(stages).collect()
}

fn attributes(request: &Request, trace: &Trace) -> Vec<KeyValue> {
    let mut all = vec![
        text("http.request.method", request.method.as_str()),
        number("http.response.status_code", request.status.into()),
        number("http.request.body.size", request.received),
        number("http.response.body.size", request.sent),
        text("url.path", &request.path),
        text("client.address", &request.source.to_string()),
        text("aws.request_id", &format!("{:016X}", request.id)),
    ];
    let bucket = request.subjects.iter().find(|(name, _)| *name == "bucket");
    all.extend(bucket.map(|(_, bucket)| text("aws.s3.bucket", bucket)));
    all.extend(request.caller.as_ref().map(|(_, arn)| text("enduser.id", arn)));
    all.extend(request.refusal.as_ref().map(|refusal| text("stowd.error.code", &refusal.code)));
    all.extend((trace.omitted_stages > 0).then(|| number("stowd.omitted_stages", trace.omitted_stages.into())));
    all
}

fn text(key: &str, value: &str) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(Value::Text(value.into())) }) }
}

fn number(key: &str, value: u64) -> KeyValue {
    let value = Value::Number(value.try_into().unwrap_or(i64::MAX));
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }) }
}
