//! Every signing mode delivers the bytes that were sent.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::{Mode, Request, Signer, Stowd, crc32, escape, pattern};

const FRAME: usize = 64 * 1024;

#[test]
fn every_mode_stores_bodies_around_a_frame() {
    let server = Stowd::start();
    for (index, mode) in Mode::ALL.into_iter().enumerate() {
        for size in [0, 1, FRAME - 1, FRAME, FRAME + 1, 2 * FRAME + 1] {
            let (path, body) = (format!("/bucket/{index}-{size}"), pattern(size));
            let stored = server.send(&Request::put(&path, &body).signed(mode));
            assert_eq!(stored.outcome(), "200", "{mode:?}, {size} bytes");
            if mode.has_trailer() {
                assert_eq!(stored.header("x-amz-checksum-crc32"), Some(&*crc32(&body)), "{mode:?}, {size} bytes");
            }
            assert!(server.send(&Request::get(&path).signed(mode)).body == body, "{mode:?}, {size} bytes");
        }
    }
}

#[test]
fn chunks_of_any_size_give_the_same_object() {
    let server = Stowd::start();
    for mode in Mode::ALL.into_iter().filter(|mode| mode.is_framed()) {
        for (chunk_bytes, size) in [(1, 40), (8191, 3 * FRAME), (FRAME + 1, 3 * FRAME), (usize::MAX, 9 * FRAME + 1)] {
            let request = Signer { chunk_bytes, ..Signer::root() }.sign(mode, Request::put("/bucket/k", pattern(size)));
            server.send(&request).assert_status(200);
            assert!(server.get("/bucket/k") == pattern(size), "{mode:?}, chunks of {chunk_bytes}");
        }
    }
}

#[test]
fn framing_split_at_every_byte_gives_the_same_object() {
    let server = Stowd::start();
    for mode in Mode::ALL {
        let (path, body) = (format!("/bucket/{mode:?}"), b"\r\n0\r\n\r\n5;chunk-signature=\r\n");
        let request = Request::put(&path, body).header("transfer-encoding", "chunked");
        let request = Signer { chunk_bytes: 7, ..Signer::root() }.sign(mode, request);
        let mut connection = server.connect();
        request.head().chunks(1).for_each(|byte| connection.write(byte));
        // TCP may join writes, but each HTTP chunk reaches the decoder by itself.
        for byte in request.pieces.concat() {
            connection.write(&[b'1', b'\r', b'\n', byte, b'\r', b'\n']);
        }
        connection.write(b"0\r\n\r\n");
        connection.read().assert_status(200);
        assert_eq!(server.get(&path), body, "{mode:?}");
    }
}

#[test]
fn transport_token_is_not_stored_with_the_encoding() {
    let server = Stowd::start();
    for (sent, stored) in [("gzip,aws-chunked", Some("gzip")), ("aws-chunked, br", Some("br")), ("aws-chunked", None)] {
        let request = Request::put("/bucket/k", "plain").header("content-encoding", sent);
        server.send(&request.signed(Mode::UnsignedTrailer)).assert_status(200);
        let object = server.call(Request::get("/bucket/k"));
        assert_eq!((object.header("content-encoding"), &object.body[..]), (stored, &b"plain"[..]));
    }
}

#[test]
fn odd_keys_queries_and_headers_verify_as_aws_signs_them() {
    let server = Stowd::start();
    let text = "[ -~é日😀]{0,12}";
    let cases = (
        "[ -~é日😀\t\n]{1,24}",
        vec(("x-[ -`{-~é]{0,4}", text), 0..4),
        btree_map("[a-z0-9_.-]{1,6}", vec("[ -~é]{0,6}([ \t]{1,3}[!-~])?", 1..3), 0..3),
        prop::sample::select(vec![Mode::Signed, Mode::ChunksAndTrailer, Mode::Presigned]),
    );
    let config = Config { cases: 96, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&cases, |(key, query, metadata, mode)| {
        let path = format!("/bucket/{}", escape(&key).replace("%2F", "/"));
        let mut request = Request::put(&path, &key);
        for (name, value) in &query {
            request = request.parameter(name, value);
        }
        for (name, values) in &metadata {
            request =
                values.iter().fold(request, |request, value| request.append(&format!("x-amz-meta-{name}"), value));
        }
        prop_assert_eq!(server.send(&request.signed(mode)).outcome(), "200");
        let object = server.call(Request::get(&path));
        prop_assert_eq!(&object.body, key.as_bytes());
        for (name, values) in &metadata {
            let joined = values.iter().map(|value| value.trim()).collect::<Vec<_>>().join(",");
            prop_assert_eq!(object.header(&format!("x-amz-meta-{name}")), Some(&*joined));
        }
        Ok(())
    });
    result.unwrap();
}
