//! What the log has, and what it must never have.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::{Mode, Request, Response, SECRET_KEY, Stowd};

fn with_debug_log(format: &str) -> Stowd {
    Stowd::with(json!({"logger": {"console": {"level": "debug", "format": format}}}))
}

fn id_of(response: &Response) -> &str {
    response.header("x-amz-request-id").unwrap()
}

#[test]
fn request_id_ties_a_response_to_its_log_line() {
    let server = with_debug_log("json");
    let responses = [
        server.call(Request::put("/bucket/key", "body")),
        server.call(Request::get("/bucket/absent")),
        server.send(&Request::get("/bucket")),
    ];
    for (response, operation) in responses.iter().zip(["PutObject", "GetObject", "ListObjects"]) {
        let line: Value = serde_json::from_str(&server.await_log(id_of(response))).unwrap();
        let expected = [json!(id_of(response)), json!(operation), json!(response.status)];
        assert_eq!(["request_id", "operation", "status"].map(|field| line[field].clone()), expected);
    }
    assert_eq!(responses[1].element("RequestId"), id_of(&responses[1]));
    assert_eq!(responses.iter().map(id_of).collect::<HashSet<_>>().len(), responses.len());
}

#[test]
fn connection_past_the_cap_is_logged_under_its_request_id() {
    let server = Stowd::with(json!({"limits": {"maxConnections": 1}, "logger": {"console": {"level": "debug"}}}));
    let _held = server.connect();
    let refusal = server.send(&Request::get("/bucket")).assert_status(503);
    assert!(server.await_log(id_of(&refusal)).contains("SlowDown"));
}

#[test]
fn secrets_and_signatures_are_in_no_output() {
    for format in ["text", "json"] {
        let mut server = with_debug_log(format);
        let mut markers = vec![SECRET_KEY.to_owned(), "marker-token".into()];
        for mode in [Mode::Signed, Mode::Presigned, Mode::V2, Mode::V2Presigned] {
            let request = Request::put("/bucket/key", "body").signed(mode);
            let credentials = request.value("authorization").unwrap_or(&request.target);
            let signature = credentials.rsplit_once(if mode == Mode::V2 { ":" } else { "Signature=" }).unwrap().1;
            markers.push(signature.split('&').next().unwrap().into());
            for variant in [
                request.clone(),
                Request { method: "DELETE", ..request.clone() },
                // As from a program that escapes a presigned URL as though all of it were the path.
                Request { target: request.target.replace('?', "%3F"), ..request.clone() },
                request.clone().header("x-amz-security-token", "marker-token"),
                request.clone().header("not a name", "unreadable"),
                request.clone().parameter("unknown", ""),
            ] {
                assert!(!String::from_utf8_lossy(&server.send(&variant).body).contains(SECRET_KEY));
            }
        }
        server.terminate();
        server.await_exit();
        let output = server.stdout() + &server.log();
        assert!(output.contains("SignatureDoesNotMatch"), "requests were not logged: {output}");
        for marker in markers {
            assert!(!output.contains(&marker), "{marker} is in {output}");
        }
    }
}
