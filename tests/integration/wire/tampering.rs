//! A body that was changed on its way is refused, and the old object stays.

use crate::harness::Mode::{self, Chunks, ChunksAndTrailer, TwoFramings, UnsignedTrailer};
use crate::harness::{Request, Signer, Stowd, crc32, pattern};

const PATH: &str = "/bucket/kept";
const MISMATCH: &str = "403 SignatureDoesNotMatch";
const INCOMPLETE: &str = "400 IncompleteBody";
const BAD_TRAILER: &str = "400 MalformedTrailerError";
/// The pieces of a framed body: three chunks of data, then these.
const LAST_CHUNK: usize = 3;
const CHECKSUM: usize = 4;
const TRAILER_SIGNATURE: usize = 5;

/// Checks one refusal in each mode, for a body that is stored inline and one that goes to a file.
#[track_caller]
fn assert_refused(modes: &[Mode], outcome: &str, make: impl Fn(Signer, Mode, Request) -> Request) {
    let server = Stowd::start();
    server.put(PATH, "old");
    for (&mode, chunk_bytes) in modes.iter().flat_map(|mode| [(mode, 100), (mode, 40_000)]) {
        let request =
            make(Signer { chunk_bytes, ..Signer::root() }, mode, Request::put(PATH, pattern(3 * chunk_bytes)));
        let mut connection = server.connect();
        connection.write(&request.bytes());
        connection.end_writing();
        assert_eq!(connection.read().outcome(), outcome, "{mode:?}, chunks of {chunk_bytes}");
        assert_eq!(server.get(PATH), b"old", "{mode:?}, chunks of {chunk_bytes}");
    }
}

#[track_caller]
fn assert_change_refused(modes: &[Mode], outcome: &str, change: impl Fn(&mut Vec<Vec<u8>>)) {
    assert_refused(modes, outcome, |signer, mode, request| {
        let mut request = signer.sign(mode, request);
        change(&mut request.pieces);
        request
    });
}

/// Replaces one byte with a hex digit that differs from it.
fn alter(piece: &mut [u8], at: usize) {
    piece[at] = if piece[at] == b'0' { b'1' } else { b'0' };
}

#[test]
fn changed_bytes_keep_the_old_object() {
    assert_change_refused(&[Chunks, ChunksAndTrailer], MISMATCH, |pieces| alter(&mut pieces[2], 95));
    assert_change_refused(&[UnsignedTrailer, TwoFramings], "400 BadDigest", |pieces| alter(&mut pieces[2], 95));
    assert_change_refused(&[Mode::Signed], "400 XAmzContentSHA256Mismatch", |pieces| alter(&mut pieces[0], 95));
}

#[test]
fn changed_or_missing_chunk_signature_keeps_the_old_object() {
    let modes = [Chunks, ChunksAndTrailer];
    assert_change_refused(&modes, MISMATCH, |pieces| alter(&mut pieces[0], 40));
    assert_change_refused(&modes, MISMATCH, |pieces| alter(&mut pieces[LAST_CHUNK], 40));
    assert_change_refused(&modes, MISMATCH, |pieces| pieces[LAST_CHUNK] = b"0\r\n".into());
}

#[test]
fn dropped_or_reordered_chunk_keeps_the_old_object() {
    assert_change_refused(&[Chunks, ChunksAndTrailer], MISMATCH, |pieces| drop(pieces.remove(2)));
    assert_change_refused(&[Chunks, ChunksAndTrailer], MISMATCH, |pieces| pieces.swap(0, 1));
    assert_change_refused(&[UnsignedTrailer, TwoFramings], INCOMPLETE, |pieces| drop(pieces.remove(2)));
    assert_change_refused(&[UnsignedTrailer, TwoFramings], "400 BadDigest", |pieces| pieces.swap(0, 1));
}

#[test]
fn missing_last_chunk_keeps_the_old_object() {
    let modes = [Chunks, ChunksAndTrailer, UnsignedTrailer, TwoFramings];
    assert_change_refused(&modes, INCOMPLETE, |pieces| pieces.truncate(LAST_CHUNK));
}

#[test]
fn wrong_trailer_keeps_the_old_object() {
    let other = crc32(b"other");
    assert_refused(&[ChunksAndTrailer, UnsignedTrailer, TwoFramings], "400 BadDigest", |signer, mode, request| {
        Signer { checksum: Some(&other), ..signer }.sign(mode, request)
    });
    assert_change_refused(&[ChunksAndTrailer], MISMATCH, |pieces| alter(&mut pieces[CHECKSUM], 22));
    assert_change_refused(&[ChunksAndTrailer], MISMATCH, |pieces| alter(&mut pieces[TRAILER_SIGNATURE], 40));
}

#[test]
fn missing_trailer_keeps_the_old_object() {
    assert_change_refused(&[UnsignedTrailer, TwoFramings], BAD_TRAILER, |pieces| drop(pieces.remove(CHECKSUM)));
    assert_change_refused(&[ChunksAndTrailer], BAD_TRAILER, |pieces| drop(pieces.remove(TRAILER_SIGNATURE)));
    assert_change_refused(&[ChunksAndTrailer], MISMATCH, |pieces| drop(pieces.remove(CHECKSUM)));
}

#[test]
fn anything_after_the_trailer_keeps_the_old_object() {
    let modes = [Chunks, ChunksAndTrailer, UnsignedTrailer];
    assert_change_refused(&modes, BAD_TRAILER, |pieces| pieces.push(b"x-amz-meta-late:1\r\n".into()));
    assert_change_refused(&modes, BAD_TRAILER, |pieces| pieces.push(b"\r\n".repeat(100)));
}

#[test]
fn wrong_decoded_length_keeps_the_old_object() {
    for error in [-1, 1] {
        assert_refused(
            &[Chunks, ChunksAndTrailer, UnsignedTrailer, TwoFramings],
            INCOMPLETE,
            |signer, mode, request| {
                let length = request.pieces[0].len().saturating_add_signed(error);
                signer.sign(mode, request.header("x-amz-decoded-content-length", length))
            },
        );
    }
}

#[test]
fn upload_cut_short_keeps_the_old_object() {
    let server = Stowd::start();
    server.put(PATH, "old");
    for (mode, size) in Mode::ALL.into_iter().flat_map(|mode| [(mode, 300), (mode, 120_000)]) {
        let bytes = Request::put(PATH, pattern(size)).signed(mode).bytes();
        for missing in [1, 200] {
            let mut connection = server.connect();
            connection.write(&bytes[..bytes.len() - missing]);
            connection.end_writing();
            assert_eq!(connection.read().outcome(), INCOMPLETE, "{mode:?}, {missing} of {size} bytes missing");
        }
        assert_eq!(server.get(PATH), b"old", "{mode:?}");
    }
}

#[test]
fn changed_document_is_not_acted_on() {
    let server = Stowd::start();
    let document = |state| format!("<VersioningConfiguration><Status>{state}</Status></VersioningConfiguration>");
    let request = Request::put("/bucket?versioning", document("Suspended")).signed(Mode::Signed);
    server.send(&request.body(document("Enabled"))).assert_outcome("400 XAmzContentSHA256Mismatch");
    assert_eq!(server.call(Request::get("/bucket?versioning")).assert_status(200).element("Status"), "");
}
