//! How a host, a path and a query find their bucket, key and operation.

use serde_json::json;

use crate::harness::{Mode, Request, Signer, Stowd};

fn copy_of(source: &str) -> Request {
    Request::put("/bucket/copy", "").header("x-amz-copy-source", source)
}

#[test]
fn keys_that_look_like_paths_are_distinct() {
    let server = Stowd::start();
    let long = "k".repeat(1024);
    let keys = [".", "..", "../bucket/a", "/x", "a", "a/", "a/../b", "a/./b", "a//b", "a/b", "b", &long, "logs/", "x"];
    for key in keys {
        server.put(&format!("/bucket/{key}"), key);
    }
    assert_eq!(server.call(Request::get("/bucket?list-type=2")).elements("Key"), keys);
    for key in keys {
        assert_eq!(server.get(&format!("/bucket/{key}")), key.as_bytes());
        server.call(copy_of(&format!("/bucket/{key}"))).assert_status(200);
        assert_eq!(server.get("/bucket/copy"), key.as_bytes());
    }
    server.call(Request::put(&format!("/bucket/{long}k"), "")).assert_outcome("400 KeyTooLongError");
}

#[test]
fn keys_and_copy_sources_are_decoded_exactly_once() {
    let server = Stowd::start();
    let spellings = [
        ("a%20b", "a b"),
        ("a%252Fb", "a%2Fb"),
        ("a+b", "a+b"),
        ("a%2fb", "a/b"),
        ("a%3FversionId=1", "a?versionId=1"),
        ("b%az", "b%az"),
        ("%C3%A9", "é"),
    ];
    for (sent, key) in spellings {
        server.put(&format!("/bucket/{sent}"), key);
    }
    assert_eq!(server.call(Request::get("/bucket")).elements("Key"), spellings.map(|(_, key)| key));
    for (sent, key) in spellings {
        server.call(copy_of(&format!("bucket/{sent}"))).assert_status(200);
        assert_eq!(server.get("/bucket/copy"), key.as_bytes());
    }
    server.call(Request::put("/bucket/%FF", "")).assert_outcome("400 InvalidURI");
    server.call(copy_of("bucket/%FF")).assert_outcome("400 InvalidURI");
}

#[test]
fn unknown_subresource_is_never_taken_for_the_plain_operation() {
    let server = Stowd::start();
    server.put("/bucket/key", "old");
    for method in ["PUT", "DELETE", "GET", "POST"] {
        for target in
            ["/bucket/key?unknown-subresource", "/bucket/key?torrent=", "/bucket?unknown", "/bucket/key?acl&tagging"]
        {
            let response = server.call(Request::new(method, target).body("new"));
            assert_eq!(response.outcome(), "501 NotImplemented", "{method} {target}");
        }
    }
    assert_eq!(server.get("/bucket/key"), b"old");
}

#[test]
fn wrong_region_is_told_the_right_one() {
    let server = Stowd::with(json!({"region": "eu-west-3"}));
    for path in ["/bucket", "/bucket/key", "/absent"] {
        let refusal = server.call(Request::get(path)).assert_outcome("400 AuthorizationHeaderMalformed");
        assert_eq!(refusal.element("Region"), "eu-west-3");
        let refusal = server.call(Request::new("HEAD", path)).assert_status(400);
        assert_eq!(refusal.header("x-amz-bucket-region"), Some("eu-west-3"));
    }
    server.call(Request::get("/")).assert_status(200);
    server.call(Request::get("/bucket?location")).assert_status(200);
    let signer = Signer { region: "eu-west-3", ..Signer::root() };
    server.send(&signer.sign(Mode::Signed, Request::get("/bucket"))).assert_status(200);
}

#[test]
fn virtual_hosts_find_a_bucket_with_dots() {
    let server = Stowd::with(json!({"domains": ["Store.test"]}));
    server.put("/my.photos", "");
    // On a bucket's host, even the path of a health route is a key.
    server.put("/my.photos/_stowd/health/live", "an object");
    for endpoint in ["store.test", "s3.store.test:9000", "s3.us-east-1.store.test", "s3-us-east-1.store.test"] {
        let by_host = Request::get("/_stowd/health/live").header("host", format!("my.photos.{endpoint}"));
        assert_eq!(server.call(by_host).body, b"an object", "{endpoint}");
        let by_path = Request::get("/my.photos/_stowd/health/live").header("host", endpoint);
        assert_eq!(server.call(by_path).body, b"an object", "{endpoint}");
    }
    let mut v2 = Request::get("/my.photos/_stowd/health/live").signed(Mode::V2).header("host", "my.photos.store.test");
    v2.target = "/_stowd/health/live".into();
    assert_eq!(server.send(&v2).body, b"an object");
}
