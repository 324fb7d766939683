//! Puts a body in a request, with what lets the server check it.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use http::header::CONTENT_ENCODING;
use http::{HeaderName, HeaderValue};

use super::Proof;
use crate::client::{Payload, Request};

/// Hashing more than this in place would show in the latencies of the other connections.
const MAX_INLINE_HASH_BYTES: u64 = 128 << 10;

/// As botocore cuts them.
const CHUNK_BYTES: usize = 1 << 20;

const TRAILER: &str = "x-amz-checksum-crc32";

pub async fn attach(request: Request, payload: Payload, proof: Proof) -> Result<Request> {
    let attach = match proof {
        Proof::Nothing => return Ok(request.unsigned_payload(payload)),
        Proof::Signature => Request::signed_payload,
        Proof::Trailer => with_trailer,
    };
    if payload.remaining() <= MAX_INLINE_HASH_BYTES {
        return Ok(attach(request, payload));
    }
    Ok(tokio::task::spawn_blocking(move || attach(request, payload)).await?)
}

fn with_trailer(request: Request, mut payload: Payload) -> Request {
    let (length, mut crc) = (payload.remaining(), Digest::new(CrcAlgorithm::Crc32IsoHdlc));
    let mut body = Vec::new();
    while payload.remaining() > 0 {
        // A chunk can span the end of the payload's ring, since S3 refuses a short one that is not the last.
        let mut left = usize::try_from(payload.remaining()).unwrap_or(usize::MAX).min(CHUNK_BYTES);
        body.reserve(left + 128);
        body.extend_from_slice(format!("{left:x}\r\n").as_bytes());
        while left > 0
            && let Some(slice) = payload.next_slice(left)
        {
            crc.update(&slice);
            body.extend_from_slice(&slice);
            left -= slice.len();
        }
        body.extend_from_slice(b"\r\n");
    }
    let crc = BASE64_STANDARD.encode(&crc.finalize().to_be_bytes()[4..]);
    body.extend_from_slice(format!("0\r\n{TRAILER}:{crc}\r\n\r\n").as_bytes());
    let (name, value) = (HeaderName::from_static, HeaderValue::from_static);
    request
        .header(CONTENT_ENCODING, value("aws-chunked"))
        .header(name("x-amz-content-sha256"), value("STREAMING-UNSIGNED-PAYLOAD-TRAILER"))
        .header(name("x-amz-decoded-content-length"), length.into())
        .header(name("x-amz-trailer"), value(TRAILER))
        .unsigned_payload(Bytes::from(body).into())
}
