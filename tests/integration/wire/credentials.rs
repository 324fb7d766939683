//! Who is let in, and what the others are told.

use std::time::Duration;

use sha2::{Digest, Sha256};
use stowd::s3::OPERATIONS;

use crate::harness::{Mode, Request, Signer, Stowd};

const MINUTE: Duration = Duration::from_secs(60);

fn every_operation() -> impl Iterator<Item = (&'static str, Request)> {
    OPERATIONS.iter().map(|operation| {
        let mut target = operation.path().to_lowercase();
        target.extend(operation.selector.map(|selector| format!("?{selector}")));
        let mut request = Request::new(operation.method, &target);
        if operation.is_copy {
            request = request.header("x-amz-copy-source", "bucket/key");
        }
        if operation.name == "PostObject" {
            let field = |name| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\nkey\r\n");
            let form = request.header("content-type", "multipart/form-data; boundary=edge");
            return (operation.name, form.body(field("key") + &field("file") + "--edge--\r\n"));
        }
        (operation.name, if matches!(operation.method, "PUT" | "POST") { request.body("new") } else { request })
    })
}

#[track_caller]
fn assert_all_forbidden(code: &str, variants: impl Fn(Request) -> Vec<Request>) {
    let server = Stowd::start();
    server.put("/bucket/key", "old");
    for (name, request) in every_operation() {
        let expected = if request.method == "HEAD" { "403".into() } else { format!("403 {code}") };
        for (index, request) in variants(request).iter().enumerate() {
            assert_eq!(server.send(request).outcome(), expected, "{name}, variant {index}");
        }
    }
    assert_eq!(server.get("/bucket/key"), b"old");
}

#[test]
fn every_operation_refuses_a_wrong_secret_in_every_mode() {
    let signer = Signer { secret_key: "not-the-secret", ..Signer::root() };
    assert_all_forbidden("SignatureDoesNotMatch", |request| {
        Mode::ALL.map(|mode| signer.sign(mode, request.clone())).into()
    });
}

#[test]
fn every_operation_refuses_an_unknown_access_key_in_every_mode() {
    let signer = Signer { access_key: "stranger", ..Signer::root() };
    assert_all_forbidden("InvalidAccessKeyId", |request| {
        Mode::ALL.map(|mode| signer.sign(mode, request.clone())).into()
    });
}

#[test]
fn every_operation_refuses_a_request_without_credentials() {
    assert_all_forbidden("AccessDenied", |request| vec![request.clone(), request.header("authorization", "")]);
}

#[test]
fn every_operation_lets_root_in_with_either_version() {
    let server = Stowd::start();
    server.put("/bucket/other", "keeps the bucket from being deleted");
    for (name, request) in every_operation() {
        for mode in [Mode::Signed, Mode::Presigned, Mode::V2, Mode::V2Presigned] {
            let response = server.send(&request.clone().signed(mode));
            assert!(response.status != 403 && response.status < 500, "{name}, {mode:?}: {}", response.outcome());
        }
    }
}

#[test]
fn refusal_tells_nothing_about_the_object() {
    let server = Stowd::start();
    server.put("/bucket/here", "secret");
    for (name, value) in [("if-none-match", "*"), ("if-match", "\"0\""), ("range", "bytes=99-")] {
        let [present, absent] = ["/bucket/here", "/bucket/gone"].map(|path| {
            let response = server.send(&Request::get(path).header(name, value)).assert_outcome("403 AccessDenied");
            (response.body.len(), response.headers.into_iter().map(|(name, _)| name).collect::<Vec<_>>())
        });
        assert_eq!(present, absent, "{name}");
    }
}

#[test]
fn two_sets_of_credentials_are_refused() {
    let server = Stowd::start();
    for (first, second) in [
        (Mode::Presigned, Mode::Signed),
        (Mode::Presigned, Mode::V2),
        (Mode::V2Presigned, Mode::Signed),
        (Mode::V2Presigned, Mode::V2),
        (Mode::V2Presigned, Mode::Presigned),
    ] {
        let response = server.send(&Request::get("/bucket").signed(first).signed(second));
        assert_eq!(response.outcome(), "400 InvalidArgument", "{first:?} and {second:?}");
    }
    let twice = Request::get("/bucket").signed(Mode::Signed).append("authorization", "AWS other:c2ln");
    server.send(&twice).assert_outcome("400 InvalidArgument");
}

#[test]
fn malformed_credentials_are_refused_without_a_fault() {
    let server = Stowd::start();
    for mode in [Mode::Signed, Mode::V2] {
        let request = Request::get("/bucket").signed(mode);
        let whole = request.value("authorization").unwrap();
        for end in 1..whole.len() {
            let response = server.send(&request.clone().header("authorization", &whole[..end]));
            assert!(matches!(response.status, 400 | 403), "{}: {}", &whole[..end], response.outcome());
        }
    }
}

#[test]
fn unknown_payload_modes_are_refused() {
    let server = Stowd::start();
    let put = || Request::put("/bucket/key", "body");
    for payload in ["STREAMING-AWS4-ECDSA-P256-SHA256-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD", "unsigned-payload", "ab"]
    {
        let request = Signer { payload: Some(payload), ..Signer::root() }.sign(Mode::Signed, put());
        assert_eq!(server.send(&request).outcome(), "400 InvalidArgument", "{payload}");
    }
    // Only a signature in the SigV4 header can start a chain of chunk signatures.
    for mode in [Mode::Presigned, Mode::V2, Mode::V2Presigned] {
        let request = put().signed(mode).header("x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
        assert!(matches!(server.send(&request).status, 400 | 403), "{mode:?}");
    }
    server.call(Request::get("/bucket/key")).assert_outcome("404 NoSuchKey");
}

#[test]
fn clocks_may_differ_by_a_quarter_of_an_hour() {
    let (server, now) = (Stowd::start(), Signer::root().time);
    let skewed = "403 RequestTimeTooSkewed";
    for mode in [Mode::Signed, Mode::V2] {
        for (time, outcome) in [
            (now - 20 * MINUTE, skewed),
            (now - 10 * MINUTE, "200"),
            (now + 10 * MINUTE, "200"),
            (now + 20 * MINUTE, skewed),
        ] {
            let request = Signer { time, ..Signer::root() }.sign(mode, Request::get("/bucket"));
            assert_eq!(server.send(&request).outcome(), outcome, "{mode:?}, {time:?}");
        }
    }
}

#[test]
fn presigned_url_works_only_within_its_lifetime() {
    let (server, now) = (Stowd::start(), Signer::root().time);
    let fetch = |mode, time, lifetime| {
        server.send(&Signer { time, lifetime, ..Signer::root() }.sign(mode, Request::get("/bucket")))
    };
    for mode in [Mode::Presigned, Mode::V2Presigned] {
        fetch(mode, now - 60 * MINUTE, 70 * MINUTE).assert_status(200);
        let expired = fetch(mode, now - 60 * MINUTE, 59 * MINUTE).assert_outcome("403 AccessDenied");
        assert_eq!(expired.element("Message"), "Request has expired");
    }
    fetch(Mode::Presigned, now + 60 * MINUTE, MINUTE).assert_outcome("403 AccessDenied");
    fetch(Mode::Presigned, now, 7 * 24 * 60 * MINUTE).assert_status(200);
    fetch(Mode::Presigned, now, (7 * 24 * 60 + 1) * MINUTE).assert_outcome("400 AuthorizationQueryParametersError");
}

#[test]
fn mismatch_shows_what_the_server_signed() {
    let server = Stowd::start();
    let request = Request::get("/bucket/a%20b").header("accept-encoding", "identity").signed(Mode::Unsigned);
    let date = request.value("x-amz-date").unwrap().to_owned();
    let response = server.send(&request.header("accept-encoding", "gzip")).assert_outcome("403 SignatureDoesNotMatch");
    let canonical = format!(
        "GET\n/bucket/a%20b\n\naccept-encoding:gzip\nhost:localhost\nx-amz-content-sha256:UNSIGNED-PAYLOAD\n\
         x-amz-date:{date}\n\naccept-encoding;host;x-amz-content-sha256;x-amz-date\nUNSIGNED-PAYLOAD"
    );
    assert_eq!(response.element("CanonicalRequest"), canonical);
    let (day, digest) = (&date[..8], hex::encode(Sha256::digest(&canonical)));
    let string_to_sign = format!("AWS4-HMAC-SHA256\n{date}\n{day}/us-east-1/s3/aws4_request\n{digest}");
    assert_eq!(response.element("StringToSign"), string_to_sign);
}
