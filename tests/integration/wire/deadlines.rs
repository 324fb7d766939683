//! A client that goes quiet loses its connection. Each test shortens one deadline, so only that one can end it.

use serde_json::json;

use crate::harness::{Mode, Request, Stowd, eventually, pattern};

fn with_short(deadline: &str) -> Stowd {
    Stowd::with(json!({"limits": {deadline: "500ms"}}))
}

#[test]
fn silent_connection_is_closed() {
    assert_eq!(with_short("headerTimeout").connect().read_until_closed(), b"");
}

#[test]
fn trickled_head_is_cut_off_on_a_used_connection_too() {
    let server = with_short("headerTimeout");
    let mut connection = server.connect();
    connection.exchange(&Request::get("/_stowd/health/live")).assert_status(200);
    connection.write(b"GET / HTTP/1.1\r\nslow: ");
    eventually("the server hangs up", || connection.try_write(b"x").err());
    assert_eq!(connection.read_until_closed(), b"");
}

#[test]
fn idle_connection_is_closed() {
    let server = with_short("idleTimeout");
    let mut connection = server.connect();
    connection.exchange(&Request::get("/_stowd/health/live")).assert_status(200);
    assert_eq!(connection.read_until_closed(), b"");
}

#[test]
fn upload_in_progress_outlasts_the_head_and_idle_deadlines() {
    let server = Stowd::with(json!({"limits": {"headerTimeout": "500ms", "idleTimeout": "500ms"}}));
    let request = Request::put("/bucket/key", "body").signed(Mode::Signed);
    let mut upload = server.connect();
    upload.begin(&request);
    // A later connection that has timed out shows that the deadlines have passed.
    server.connect().read_until_closed();
    upload.write(b"body");
    upload.read().assert_status(200);
}

#[test]
fn stalled_upload_times_out_and_stores_nothing() {
    let server = with_short("stallTimeout");
    let bytes = Request::put("/bucket/key", pattern(200_000)).signed(Mode::Unsigned).bytes();
    let mut connection = server.connect();
    connection.write(&bytes[..150_000]);
    connection.read().assert_outcome("400 RequestTimeout");
    assert_eq!(connection.read_until_closed(), b"");
    server.call(Request::get("/bucket/key")).assert_outcome("404 NoSuchKey");
}

#[test]
fn stalled_download_is_cut_off() {
    let (mut server, size) = (Stowd::start(), 32 << 20);
    server.put("/bucket/key", pattern(size));
    server.terminate();
    server.await_exit();
    server.folder.configure(json!({"limits": {"stallTimeout": "500ms"}}));
    server.start_again();

    let mut connection = server.connect();
    connection.write(&Request::get("/bucket/key").signed(Mode::Signed).bytes());
    connection.read_head().assert_status(200);
    // Reading would end the stall, but a write fails once the server has closed its side.
    eventually("the server hangs up", || connection.try_write(b"\r\n").err());
    assert!(connection.read_until_closed().len() < size);
}
