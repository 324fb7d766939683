//! Who speaks when on a connection, and in what state it is left.

use crate::harness::{Mode, Request, Stowd, pattern};

#[test]
fn expected_body_is_asked_for_and_the_connection_reused() {
    let server = Stowd::start();
    let (mut connection, request) = (server.connect(), Request::put("/bucket/key", "body").signed(Mode::Signed));
    connection.begin(&request);
    connection.write(b"body");
    connection.read().assert_status(200);
    assert_eq!(connection.exchange(&Request::get("/bucket/key").signed(Mode::Signed)).body, b"body");
}

#[test]
fn doomed_upload_is_refused_before_its_body() {
    let server = Stowd::start();
    server.put("/bucket/key", "old");
    let put = |path| Request::put(path, "new").header("expect", "100-continue");
    for (request, outcome) in [
        (put("/bucket/key"), "403 AccessDenied"),
        (put("/absent/key").signed(Mode::Signed), "404 NoSuchBucket"),
        (put("/bucket/key").header("if-none-match", "*").signed(Mode::Signed), "412 PreconditionFailed"),
        (put("/bucket/key").header("content-md5", "?").signed(Mode::Signed), "400 InvalidDigest"),
        (put("/bucket/key?partNumber=1&uploadId=none").signed(Mode::Chunks), "404 NoSuchUpload"),
    ] {
        let mut connection = server.connect();
        connection.write(&request.head());
        assert_eq!(connection.read().assert_outcome(outcome).header("connection"), Some("close"));
        assert_eq!(connection.read_until_closed(), b"");
    }
}

#[test]
fn empty_upload_that_expects_is_stored_and_closed_cleanly() {
    let server = Stowd::start();
    let mut connection = server.connect();
    let request = Request::put("/bucket/key", "").header("expect", "100-continue").signed(Mode::Signed);
    assert_eq!(connection.exchange(&request).assert_status(200).header("connection"), Some("close"));
    assert_eq!(connection.read_until_closed(), b"");
    assert_eq!(server.get("/bucket/key"), b"");
}

#[test]
fn refusal_reaches_a_client_that_is_still_sending_megabytes() {
    let (server, body) = (Stowd::start(), pattern(24 << 20));
    server.send(&Request::put("/bucket/key", &body)).assert_outcome("403 AccessDenied");
    server.send(&Request::put("/absent/key", &body).signed(Mode::Unsigned)).assert_outcome("404 NoSuchBucket");
    server.send(&Request::put("/_stowd/health/live", &body)).assert_outcome("400 MaxMessageLengthExceeded");
}

#[test]
fn unread_body_is_never_taken_for_a_request() {
    let server = Stowd::start();
    server.put("/bucket/key", "old");
    let inner = Request::new("DELETE", "/bucket/key").signed(Mode::Signed).bytes();
    for outer in [Request::put("/bucket/key", &inner), Request::get("/_stowd/health/live").body(&inner)] {
        let mut connection = server.connect();
        connection.exchange(&outer);
        connection.end_writing();
        assert_eq!(connection.read_until_closed(), b"");
    }
    assert_eq!(server.get("/bucket/key"), b"old");
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let server = Stowd::start();
    let mut connection = server.connect();
    let requests = [
        Request::put("/bucket/key", "body").signed(Mode::TwoFramings),
        Request::get("/bucket/absent").signed(Mode::Signed),
        Request::get("/bucket/key").signed(Mode::Signed),
    ];
    connection.write(&requests.map(|request| request.bytes()).concat());
    connection.read().assert_status(200);
    connection.read().assert_outcome("404 NoSuchKey");
    assert_eq!(connection.read().body, b"body");
}
