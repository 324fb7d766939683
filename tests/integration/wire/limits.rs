//! Every size has a bound, and so does the number of connections.

use serde_json::json;
use stowd::limits::{
    CHUNK_LINE_BYTES, PUT_BYTES, REQUEST_HEAD_BYTES, REQUEST_HEADERS, SMALL_BODY_BYTES, XML_BYTES, XML_DEPTH,
    XML_ELEMENTS,
};

use crate::harness::{Mode, Request, Stowd, eventually};

#[test]
fn head_is_limited_in_bytes_and_in_lines() {
    let server = Stowd::start();
    let padded = |bytes| Request::get("/bucket").signed(Mode::Signed).header("padding", "x".repeat(bytes));
    server.send(&padded(REQUEST_HEAD_BYTES - 1024)).assert_status(200);
    server.send(&padded(REQUEST_HEAD_BYTES)).assert_status(431);
    server.send(&padded(100 * REQUEST_HEAD_BYTES)).assert_status(431);
    server.send(&(0..REQUEST_HEADERS).fold(padded(0), |request, _| request.append("a", "b"))).assert_status(431);
}

#[test]
fn document_is_limited_in_size_whether_declared_or_not() {
    let (server, outcome) = (Stowd::start(), "400 MaxMessageLengthExceeded");
    let declared = Request::put("/bucket?tagging", "").header("content-length", XML_BYTES + 1);
    server.send(&declared.signed(Mode::Unsigned)).assert_outcome(outcome);
    let streamed = Request::put("/bucket?tagging", vec![b' '; XML_BYTES + 1]).header("transfer-encoding", "chunked");
    server.send(&streamed.signed(Mode::Unsigned)).assert_outcome(outcome);
}

#[test]
fn document_is_limited_in_depth_and_in_elements() {
    let server = Stowd::start();
    let nested = |levels| "<a>".repeat(levels) + &"</a>".repeat(levels);
    for inside in [nested(XML_DEPTH), nested(100_000), "<a/>".repeat(XML_ELEMENTS)] {
        let response =
            server.call(Request::put("/bucket?acl", format!("<AccessControlPolicy>{inside}</AccessControlPolicy>")));
        assert!(response.assert_outcome("400 MalformedXML").element("Message").contains("the limits are"));
    }
}

#[test]
fn endless_or_absurd_chunk_line_is_refused_without_waiting_for_more() {
    let server = Stowd::start();
    for line in ["0".repeat(CHUNK_LINE_BYTES + 1), "f".repeat(17) + "\r\n", "-1\r\n".into(), "\r\n".into()] {
        let request = Request::put("/bucket/key", "body").signed(Mode::UnsignedTrailer);
        let response = server.send(&request.header("content-length", 1 << 20).body(&line));
        assert_eq!(response.outcome(), "400 InvalidRequest", "{line}");
    }
}

#[test]
fn declared_size_over_five_gibibytes_is_refused_at_once() {
    let server = Stowd::start();
    let put = || Request::put("/bucket/key", "");
    for (name, mode) in [("content-length", Mode::Unsigned), ("x-amz-decoded-content-length", Mode::Chunks)] {
        for size in [PUT_BYTES + 1, u64::MAX / 2] {
            server.send(&put().header(name, size).signed(mode)).assert_outcome("400 EntityTooLarge");
        }
    }
    server.connect().begin(&put().header("content-length", PUT_BYTES).signed(Mode::Unsigned));
}

#[test]
fn upload_without_a_length_is_refused() {
    Stowd::start().call(Request::new("PUT", "/bucket/key")).assert_outcome("411 MissingContentLength");
}

#[test]
fn connection_past_the_cap_is_told_to_slow_down_until_a_place_is_free() {
    let server = Stowd::with(json!({"limits": {"maxConnections": 2}}));
    let list = Request::get("/bucket").signed(Mode::Signed);
    let mut held = vec![server.connect(), server.connect()];
    let refusal = server.send(&list).assert_outcome("503 SlowDown");
    assert_eq!(refusal.header("retry-after"), Some("1"));
    server.send(&Request::get("/_stowd/health/ready")).assert_status(200);
    held[0].exchange(&list).assert_status(200);
    held.pop();
    eventually("a new connection is served", || (server.send(&list).status == 200).then_some(()));
}

#[test]
fn transfer_past_the_cap_is_told_to_slow_down_and_small_ones_go_on() {
    let (server, large) = (Stowd::with(json!({"limits": {"maxTransfers": 1}})), vec![0; SMALL_BODY_BYTES + 1]);
    server.put("/bucket/large", &large);
    let (upload, mut held) = (Request::put("/bucket/held", &large).signed(Mode::Unsigned), server.connect());
    held.begin(&upload);
    for request in [upload, Request::get("/bucket/large").signed(Mode::Signed)] {
        assert!(server.send(&request).assert_outcome("503 SlowDown").element("Message").contains("limit of 1 "));
    }
    server.put("/bucket/small", &large[1..]);
    assert_eq!(server.get("/bucket/small"), large[1..]);
    held.write(&large);
    held.read().assert_status(200);
    assert_eq!(server.get("/bucket/large"), large);
}

#[test]
fn a_form_that_has_not_said_who_sent_it_takes_no_transfer() {
    let (server, large) = (Stowd::with(json!({"limits": {"maxTransfers": 1}})), vec![0; SMALL_BODY_BYTES + 1]);
    let form = Request::new("POST", "/bucket").header("content-type", "multipart/form-data; boundary=b").body(&large);
    let mut held = server.connect();
    held.begin(&form);
    server.put("/bucket/large", &large);
    held.write(&large);
    held.read().assert_outcome("400 MalformedPOSTRequest");
}
