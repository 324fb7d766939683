//! Signs in every mode. Every SigV4 signature comes from AWS's own crate.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::{SigningParams, sign_chunk, sign_trailer};
use aws_smithy_runtime_api::client::identity::Identity;
use aws_smithy_runtime_api::http::Headers;
use base64::prelude::*;
use crc_fast::CrcAlgorithm::Crc32IsoHdlc;
use stowd::ambient::{Clock, System, system_time};

use super::{Request, sigv2};

pub const ACCESS_KEY: &str = "wire-root";
pub const SECRET_KEY: &str = "marker-secret-5f1c9e";
const TRAILER: &str = "x-amz-checksum-crc32";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Signed,
    Unsigned,
    Chunks,
    ChunksAndTrailer,
    UnsignedTrailer,
    /// `UnsignedTrailer` inside `Transfer-Encoding: chunked`.
    TwoFramings,
    Presigned,
    V2,
    V2Presigned,
}

impl Mode {
    pub const ALL: [Self; 9] = {
        use Mode::*;
        [Signed, Unsigned, Chunks, ChunksAndTrailer, UnsignedTrailer, TwoFramings, Presigned, V2, V2Presigned]
    };

    pub fn signs_chunks(self) -> bool {
        matches!(self, Self::Chunks | Self::ChunksAndTrailer)
    }

    pub fn has_trailer(self) -> bool {
        matches!(self, Self::ChunksAndTrailer | Self::UnsignedTrailer | Self::TwoFramings)
    }

    pub fn is_framed(self) -> bool {
        self.signs_chunks() || self.has_trailer()
    }
}

pub fn crc32(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(&crc_fast::checksum(Crc32IsoHdlc, bytes).to_be_bytes()[4..])
}

#[derive(Clone, Copy)]
pub struct Signer<'s> {
    pub access_key: &'s str,
    pub secret_key: &'s str,
    pub region: &'s str,
    pub time: SystemTime,
    /// Of a presigned URL.
    pub lifetime: Duration,
    pub chunk_bytes: usize,
    /// Takes the place of the mode's own `x-amz-content-sha256`.
    pub payload: Option<&'s str>,
    /// Takes the place of the true checksum in a trailer.
    pub checksum: Option<&'s str>,
}

impl Signer<'_> {
    pub fn root() -> Self {
        Self {
            access_key: ACCESS_KEY,
            secret_key: SECRET_KEY,
            region: "us-east-1",
            time: system_time(System.now()),
            lifetime: Duration::from_secs(600),
            chunk_bytes: 64 * 1024,
            payload: None,
            checksum: None,
        }
    }

    pub fn sign(&self, mode: Mode, mut request: Request) -> Request {
        match mode {
            Mode::V2 => return sigv2::in_header(self, request),
            Mode::V2Presigned => return sigv2::in_query(self, request),
            _ => {}
        }
        let body = request.pieces.concat();
        for (applies, name, value) in [
            (mode.is_framed(), "content-encoding", "aws-chunked"),
            (mode.is_framed(), "x-amz-decoded-content-length", &body.len().to_string()),
            (mode.has_trailer(), "x-amz-trailer", TRAILER),
            (mode == Mode::TwoFramings, "transfer-encoding", "chunked"),
        ] {
            if applies && request.value(name).is_none() {
                request = request.header(name, value);
            }
        }
        let identity = Credentials::new(self.access_key, self.secret_key, None, None, "test").into();
        let (mut request, seed) = self.sign_head(mode, request, &body, &identity);
        if mode.is_framed() {
            request.pieces = self.frame(mode, &body, seed, &self.params(&identity, SigningSettings::default()));
        }
        request
    }

    fn params<'p>(&'p self, identity: &'p Identity, settings: SigningSettings) -> SigningParams<'p, SigningSettings> {
        let builder = SigningParams::builder().identity(identity).region(self.region).name("s3");
        builder.time(self.time).settings(settings).build().unwrap()
    }

    fn sign_head(&self, mode: Mode, mut request: Request, body: &[u8], identity: &Identity) -> (Request, String) {
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        if mode == Mode::Presigned {
            (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(self.lifetime));
        } else {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let payload = match (self.payload, mode) {
            (Some(payload), _) => SignableBody::Precomputed(payload.into()),
            (_, Mode::Signed) => SignableBody::Bytes(body),
            (_, Mode::Chunks) => SignableBody::Precomputed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD".into()),
            (_, Mode::ChunksAndTrailer) => SignableBody::StreamingSignedPayloadTrailer,
            (_, Mode::UnsignedTrailer | Mode::TwoFramings) => SignableBody::StreamingUnsignedPayloadTrailer,
            _ => SignableBody::UnsignedPayload,
        };
        let url = format!("http://{}{}", request.value("host").unwrap(), request.target);
        let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let signable = SignableRequest::new(request.method, url, headers, payload).unwrap();
        let (additions, signature) = sign(signable, &self.params(identity, settings).into()).unwrap().into_parts();
        request = additions.headers().fold(request, |request, (name, value)| request.header(name, value));
        (additions.params().iter().fold(request, |request, (name, value)| request.parameter(name, value)), signature)
    }

    fn frame(&self, mode: Mode, body: &[u8], seed: String, params: &SigningParams<SigningSettings>) -> Vec<Vec<u8>> {
        let (mut pieces, mut signature) = (Vec::new(), seed);
        for chunk in body.chunks(self.chunk_bytes).chain([&[][..]]) {
            let mut line = format!("{:x}", chunk.len());
            if mode.signs_chunks() {
                signature = sign_chunk(&chunk.to_vec().into(), &signature, params).unwrap().into_parts().1;
                line += &format!(";chunk-signature={signature}");
            }
            pieces.push([line.as_bytes(), b"\r\n", chunk, if chunk.is_empty() { b"" } else { b"\r\n" }].concat());
        }
        if mode.has_trailer() {
            let checksum = self.checksum.map_or_else(|| crc32(body), String::from);
            pieces.push(format!("{TRAILER}:{checksum}\r\n").into());
            if mode.signs_chunks() {
                let mut trailers = Headers::new();
                trailers.insert(TRAILER, checksum);
                let signature = sign_trailer(&trailers, &signature, params).unwrap().into_parts().1;
                pieces.push(format!("x-amz-trailer-signature:{signature}\r\n").into());
            }
        }
        pieces.push(b"\r\n".into());
        pieces
    }
}
