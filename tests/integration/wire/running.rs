//! Starting, being probed, and stopping.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Mode, Request, Signer, Stowd, pattern};

#[test]
fn health_routes_need_no_credentials() {
    let server = Stowd::start();
    for method in ["GET", "HEAD"] {
        server.send(&Request::new(method, "/_stowd/health/live")).assert_status(200);
        server.send(&Request::new(method, "/_stowd/health/ready")).assert_status(200);
        server.send(&Request::new(method, "/_stowd/health/other")).assert_status(404);
    }
}

#[test]
fn shutdown_closes_idle_connections_and_lets_an_upload_finish() {
    let (mut server, body) = (Stowd::start(), pattern(300_000));
    let (mut idle, mut upload) = (server.connect(), server.connect());
    idle.exchange(&Request::get("/_stowd/health/ready")).assert_status(200);
    upload.begin(&Request::put("/bucket/key", &body).signed(Mode::Signed));
    upload.write(&body[..100_000]);

    server.terminate();
    assert_eq!(idle.read_until_closed(), b"");
    upload.write(&body[100_000..]);
    upload.read().assert_status(200);
    assert!(server.await_exit().success());
    server.start_again();
    assert!(server.get("/bucket/key") == body);
}

#[test]
fn shutdown_cuts_an_upload_that_outlasts_the_grace_period() {
    let mut server = Stowd::with(json!({"limits": {"shutdownGrace": "100ms"}}));
    let mut upload = server.connect();
    upload.begin(&Request::put("/bucket/key", "never sent").signed(Mode::Signed));
    server.terminate();
    assert!(server.await_exit().success());
    server.start_again();
    server.call(Request::get("/bucket/key")).assert_outcome("404 NoSuchKey");
}

fn printed(server: &Stowd, variable: &str) -> String {
    let start = format!("export {variable}=");
    server.stdout().lines().find_map(|line| line.strip_prefix(&start)).unwrap().into()
}

#[test]
fn generated_credential_is_private_shown_once_and_kept() {
    let [mut server, other] = [(); 2].map(|()| Stowd::with(json!({"credential": null})));
    let [access_key, secret_key] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| printed(&server, name));
    assert_ne!(secret_key, printed(&other, "AWS_SECRET_ACCESS_KEY"));
    assert_eq!(fs::metadata(server.folder.path("data/credentials.env")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!server.log().contains(&secret_key));

    server.terminate();
    server.await_exit();
    server.start_again();
    let signer = Signer { access_key: &access_key, secret_key: &secret_key, ..Signer::root() };
    server.send(&signer.sign(Mode::Signed, Request::get("/bucket"))).assert_status(200);
    assert!(!(server.stdout() + &server.log()).contains(&secret_key));
}
