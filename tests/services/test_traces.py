"""OpenTelemetry traces, as a stand-in for a collector decodes them with the protocol's own definitions."""

import json
import re
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import programs, wire
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.identities import Caller
from harness.sdk import refused
from harness.stand_in import stand_in
from harness.waiting import wait_until

TRACE, SPAN = "5e0c63257de34c92bc4f7a1d03b6e8f1", "27ab4c9d01e5f683"


@pytest.fixture
def collector():
    def answer(request):
        if (status := collector.status) == 200:
            export = ExportTraceServiceRequest.FromString(request.body)
            export.DiscardUnknownFields()
            assert export.ByteSize() == len(request.body)
            (collector.origin,) = export.resource_spans
            collector.spans.extend(span for scope in collector.origin.scope_spans for span in scope.spans)
        return status, collector.reply

    with stand_in(answer) as collector:
        collector.status, collector.reply, collector.spans = 200, b"", []
        yield collector


def tracing(url, **more):
    return {"logger": {"traces": {"enabled": True, "endpoint": url, **more}}}


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def requests(collector):
    return [span for span in collector.spans if span.kind == Span.SPAN_KIND_SERVER]


def metric(server, name):
    text = wire.send_signed(server, "GET", "/_stowd/metrics").body.decode()
    return int(re.search(rf'^stowd_logger_{name}{{logger="logger.traces"}} (\d+)$', text, re.M)[1])


def test_a_request_is_a_span_with_its_stages_below_it(launch, collector):
    config = tracing(collector.url, serviceName="photos", headers={"X-Key": {"env": "KEY"}})
    server = launch(config=config, environment={"KEY": "hidden"})
    bucket, before = Bucket.create(server), time.time_ns()
    request_id = bucket.put("k", noise(MIB))["ResponseMetadata"]["RequestId"]
    after = time.time_ns()
    assert server.is_ready()
    assert wire.send(server, "GET", bucket.presign("get_object", "absent")).status == 404
    server.blob_files().pop().unlink()
    with refused(500, "InternalError"):
        bucket.read("k")
    server.stop()

    _, put, absent, failed = requests(collector)
    assert [span.name for span in requests(collector)] == ["CreateBucket", "PutObject", "GetObject", "GetObject"]
    assert attributes(put) == {
        "http.request.method": "PUT",
        "http.response.status_code": 200,
        "http.request.body.size": MIB,
        "http.response.body.size": 0,
        "url.path": f"/{bucket.name}/k",
        "client.address": "127.0.0.1",
        "aws.request_id": request_id,
        "aws.s3.bucket": bucket.name,
        "enduser.id": "arn:aws:iam::000000000001:root",
    }
    assert before < put.start_time_unix_nano < put.end_time_unix_nano < after
    stages = [span for span in collector.spans if span.parent_span_id == put.span_id]
    assert list(dict.fromkeys(span.name for span in stages)) == [
        "authenticate",
        "authorize",
        "upload",
        "lookup",
        "commit",
    ]
    times = [time for span in stages for time in (span.start_time_unix_nano, span.end_time_unix_nano)]
    assert [put.start_time_unix_nano, *times, put.end_time_unix_nano] == sorted(
        [put.start_time_unix_nano, *times, put.end_time_unix_nano]
    )
    assert {(span.trace_id, span.kind) for span in stages} == {(put.trace_id, Span.SPAN_KIND_INTERNAL)}
    assert {(len(span.trace_id), len(span.span_id)) for span in collector.spans} == {(16, 8)}
    assert len({span.span_id for span in collector.spans}) == len(collector.spans)
    assert len({span.trace_id for span in requests(collector) if not span.parent_span_id}) == 4

    assert (absent.status.code, attributes(absent)["stowd.error.code"]) == (Status.STATUS_CODE_UNSET, "NoSuchKey")
    assert (failed.status.code, failed.status.message) == (Status.STATUS_CODE_ERROR, "InternalError")
    assert attributes(collector.origin.resource)["service.name"] == "photos"
    assert {(each.path, each.headers["X-Key"]) for each in collector.requests} == {("/v1/traces", "hidden")}
    assert not any(b"Signature" in each.body for each in collector.requests)
    assert "hidden" not in server.log()


def test_a_callers_traceparent_decides_whatever_the_ratio(launch, collector):
    server = launch(config=tracing(f"{collector.url}/own/path", sampleRatio=0))
    parents = {
        "sampled": f"00-{TRACE}-{SPAN}-01",
        "later": f"01-{TRACE}-{SPAN}-03-more",
        "not": f"00-{TRACE}-{SPAN}-00",
    }
    for name, parent in parents.items():
        wire.send(server, "GET", f"/{name}", headers={"traceparent": parent, "tracestate": "vendor=1"})
    wire.send(server, "GET", "/without")
    server.stop()
    assert [attributes(span)["url.path"] for span in requests(collector)] == ["/sampled", "/later"]
    places = {(span.trace_id.hex(), span.parent_span_id.hex(), span.trace_state) for span in requests(collector)}
    assert places == {(TRACE, SPAN, "vendor=1")}
    assert {each.path for each in collector.requests} == {"/own/path"}


def test_a_malformed_traceparent_starts_a_new_trace(launch, collector):
    server = launch(config=tracing(collector.url))
    malformed = [f"ff-{TRACE}-{SPAN}-01", f"00-{'0' * 32}-{SPAN}-01", f"00-{TRACE}-{'0' * 16}-01", f"00-{TRACE}-{SPAN}"]
    malformed += [f"00-{TRACE.upper()}-{SPAN}-01", f"00-{TRACE}-{SPAN}-01-more", f"00-{TRACE[1:]}-{SPAN}-01", "é", ""]
    for parent in [*malformed, f"00-{TRACE}-{SPAN}-00"]:
        wire.send(server, "GET", "/", headers={"traceparent": parent, "tracestate": "a=1"})
    server.stop()
    assert len({span.trace_id for span in requests(collector)} - {bytes.fromhex(TRACE)}) == len(malformed)
    assert [(span.parent_span_id, span.trace_state) for span in requests(collector)] == [(b"", "")] * len(malformed)


def test_the_ratio_picks_about_that_share(launch, collector):
    server = launch(config=tracing(collector.url, sampleRatio=0.25))
    for _ in range(800):
        wire.send(server, "GET", "/")
    server.stop()
    assert 130 < len(requests(collector)) < 270


def test_traces_wait_for_a_collector_that_is_down_and_drops_are_counted(launch, collector):
    server = launch(config=tracing(collector.url, sampleRatio=0))

    def send(count):
        for _ in range(count):
            wire.send(server, "GET", "/", headers={"traceparent": f"00-{TRACE}-{SPAN}-01"})

    collector.status = 503
    send(5)
    wait_until(lambda: (metric(server, "up"), metric(server, "backlog")) == (0, 5), "they wait")
    collector.status = 200
    wait_until(lambda: metric(server, "sent_total") == 5, "they are delivered")
    assert (len(requests(collector)), metric(server, "up"), metric(server, "dropped_total")) == (5, 1, 0)

    collector.status = 401
    send(3)
    wait_until(lambda: metric(server, "dropped_total") == 3, "the refused ones are counted")
    collector.status = 200
    collector.reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    send(1)
    wait_until(lambda: metric(server, "dropped_total") == 4, "the rejected one is counted")
    assert "logger.traces has lost 4" in Caller(server).command("status").stdout


@pytest.mark.parametrize(
    ("version", "block", "succeeds", "said"),
    [
        ("34", {"enabled": True}, False, "logger.traces.endpoint"),
        ("34", {"enabled": True, "endpoint": "grpc://127.0.0.1:4317"}, False, "http://"),
        ("34", {"sampleRatio": 1.5}, False, "logger.traces.sampleRatio"),
        ("34", {"protocol": "grpc"}, False, "logger.traces.protocol"),
        ("34", {"headers": {"no name": "a"}}, False, "the name of a header"),
        ("34", {"headers": {"Content-Encoding": "gzip"}}, False, "the name of a header"),
        ("33", {"enabled": True}, True, "logger.traces"),
    ],
)
def test_a_wrong_block_is_named(tmp_path, version, block, succeeds, said):
    (tmp_path / "stowd.json").write_text(json.dumps({"version": version, "logger": {"traces": block}}))
    command = [programs.stowd_binary(), "config", "check", "stowd.json"]
    assert said in programs.run(command, programs.bare_environment(tmp_path), succeeds=succeeds).stderr
