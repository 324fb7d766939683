//! The ways in which a request's body can be framed and tied to its signature.

use super::{AuthError, ChunkVerifier, Message};

pub(super) const HEADER: &str = "x-amz-content-sha256";
pub(super) const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

pub enum Payload {
    Unsigned,
    Sha256([u8; 32]),
    /// `aws-chunked`, with a signature on every chunk if there is a verifier.
    Chunked {
        verifier: Option<Box<ChunkVerifier>>,
        has_trailer: bool,
    },
}

impl Payload {
    /// Reads `x-amz-content-sha256`. `verifier` is asked only for the modes that sign chunks.
    pub(super) fn parse(mode: &str, verifier: impl FnOnce() -> Option<ChunkVerifier>) -> Result<Self, AuthError> {
        let signed = |has_trailer| Some(Self::Chunked { verifier: Some(Box::new(verifier()?)), has_trailer });
        let payload = match mode {
            UNSIGNED => Some(Self::Unsigned),
            "STREAMING-UNSIGNED-PAYLOAD-TRAILER" => Some(Self::Chunked { verifier: None, has_trailer: true }),
            "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" => signed(false),
            "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER" => signed(true),
            digest => hex::FromHex::from_hex(digest).ok().map(Self::Sha256),
        };
        payload.ok_or(AuthError::UnknownPayloadMode)
    }

    /// The mode of a request whose signature, if it has one, cannot sign chunks.
    pub(super) fn unsigned(message: &Message<'_>) -> Result<Self, AuthError> {
        match message.header(HEADER).filter(|mode| !mode.is_empty()) {
            Some(mode) => Self::parse(mode, || None),
            // botocore sends trailers under SigV2 as well, and then names no mode.
            None if message.header("x-amz-trailer").is_some_and(|name| !name.is_empty()) => {
                Ok(Self::Chunked { verifier: None, has_trailer: true })
            }
            None => Ok(Self::Unsigned),
        }
    }
}
