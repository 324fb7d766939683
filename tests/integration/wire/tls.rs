//! Certificates from files, and handshakes that never end.

use std::fs;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use serde_json::{Value, json};

use crate::harness::{Connection, Launch, Mode, Request, Stowd, eventually, pattern};

type Pair = CertifiedKey<KeyPair>;

fn new_pair() -> Pair {
    generate_simple_self_signed(["localhost".into()]).unwrap()
}

fn install(folder: &Launch, pair: &Pair) {
    fs::write(folder.path("tls.crt"), pair.cert.pem()).unwrap();
    fs::write(folder.path("tls.key"), pair.signing_key.serialize_pem()).unwrap();
}

fn start(limits: Value) -> (Stowd, Pair) {
    let logger = json!({"console": {"level": "debug"}});
    let launch = Launch::new(json!({"tls": {"cert": "tls.crt", "key": "tls.key"}, "limits": limits, "logger": logger}));
    let pair = new_pair();
    install(&launch, &pair);
    (launch.start(), pair)
}

fn connect(server: &Stowd, pair: &Pair) -> Option<Connection> {
    Connection::tls(server.address, pair.cert.der()).ok()
}

#[test]
fn renewed_certificate_is_served_and_open_connections_go_on() {
    let (server, old) = start(json!({}));
    let (mut before, new) = (connect(&server, &old).unwrap(), new_pair());
    install(&server.folder, &new);
    let mut after = eventually("the new certificate is served", || connect(&server, &new));
    assert!(connect(&server, &old).is_none());
    before.exchange(&Request::put("/bucket/key", pattern(200_000)).signed(Mode::TwoFramings)).assert_status(200);
    assert!(after.exchange(&Request::get("/bucket/key").signed(Mode::Signed)).body == pattern(200_000));
}

#[test]
fn bad_renewal_keeps_the_old_pair_until_a_good_one_comes() {
    let (server, old) = start(json!({}));
    let (new, key_file) = (new_pair(), server.folder.path("tls.key"));
    fs::write(server.folder.path("tls.crt"), new.cert.pem()).unwrap();
    server.await_log("does not fit the certificate");
    assert!(connect(&server, &old).is_some());

    let key = new.signing_key.serialize_pem();
    fs::write(&key_file, &key[..key.len() / 2]).unwrap();
    server.await_log("holds no unencrypted PEM private key");
    assert!(connect(&server, &old).is_some());
    assert!(!server.log().contains(key.lines().nth(1).unwrap()));

    fs::write(&key_file, key).unwrap();
    eventually("the new certificate is served", || connect(&server, &new));
}

#[test]
fn slow_handshake_is_cut_off() {
    let (server, _) = start(json!({"headerTimeout": "500ms"}));
    let mut connection = server.connect();
    // The start of a handshake record of 512 bytes.
    connection.write(&[0x16, 3, 1, 2, 0, 1]);
    assert_eq!(connection.read_until_closed(), b"");
}

#[test]
fn refusal_reaches_a_tls_client_that_is_still_sending() {
    let (server, pair) = start(json!({}));
    let request = Request::put("/bucket/key", pattern(24 << 20));
    connect(&server, &pair).unwrap().exchange(&request).assert_outcome("403 AccessDenied");
}
