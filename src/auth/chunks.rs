//! Verifies the chain of signatures in a streaming SigV4 body. Each signs the one before, back to the request's own.

use sha2::{Digest, Sha256};

use super::AuthError;
use super::signing_keys::SigningKey;

const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

pub struct ChunkVerifier {
    key: SigningKey,
    /// The time and the scope, as two lines.
    context: String,
    previous: String,
    chunk: Sha256,
}

impl ChunkVerifier {
    pub(super) fn new(key: SigningKey, time: &str, scope: &str, seed: &str) -> Self {
        Self { key, context: format!("{time}\n{scope}"), previous: seed.into(), chunk: Sha256::new() }
    }

    /// Takes in bytes of the present chunk.
    pub fn update(&mut self, bytes: &[u8]) {
        self.chunk.update(bytes);
    }

    pub fn end_chunk(&mut self, signature: &str) -> Result<(), AuthError> {
        let digest = hex::encode(self.chunk.finalize_reset());
        self.verify("PAYLOAD", &format!("{EMPTY_SHA256}\n{digest}"), signature)
    }

    /// `trailers` has a line `name:value\n` for each.
    pub fn end_trailers(&mut self, trailers: &str, signature: &str) -> Result<(), AuthError> {
        self.verify("TRAILER", &hex::encode(Sha256::digest(trailers)), signature)
    }

    fn verify(&mut self, kind: &str, digests: &str, signature: &str) -> Result<(), AuthError> {
        let string_to_sign = format!("AWS4-HMAC-SHA256-{kind}\n{}\n{}\n{digests}", self.context, self.previous);
        if !self.key.has_signed(&string_to_sign, signature.as_bytes()) {
            return Err(AuthError::Mismatch { string_to_sign, canonical_request: None });
        }
        signature.clone_into(&mut self.previous);
        Ok(())
    }
}
