//! SigV4 signing keys. Deriving one costs four HMACs, so those that have verified a request are kept.

use std::collections::HashMap;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::RwLock;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::ambient::system_time;
use crate::config::Secret;
use crate::limits::SIGNING_KEYS;

#[derive(Clone)]
pub(super) struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn derive(secret: &Secret, day: Timestamp, region: &str, service: &str) -> Self {
        let key = aws_sigv4::sign::v4::generate_signing_key(secret.expose(), system_time(day), region, service);
        Self(Hmac::new_from_slice(key.as_ref()).expect("HMAC takes a key of any length"))
    }

    /// Compares in constant time. `signature` is in hex.
    pub fn has_signed(&self, text: &str, signature: &[u8]) -> bool {
        let signature = <[u8; 32] as hex::FromHex>::from_hex(signature);
        signature.is_ok_and(|signature| self.0.clone().chain_update(text).verify_slice(&signature).is_ok())
    }
}

/// By the whole credential, `ACCESS_KEY/DAY/REGION/SERVICE/aws4_request`.
#[derive(Default)]
pub(super) struct SigningKeys(RwLock<HashMap<String, (Secret, SigningKey)>>);

impl SigningKeys {
    /// A key that came from an earlier secret of the same access key is not returned.
    pub fn get(&self, credential: &str, secret: &Secret) -> Option<SigningKey> {
        let keys = self.0.read();
        let (source, key) = keys.get(credential)?;
        bool::from(source.expose().as_bytes().ct_eq(secret.expose().as_bytes())).then(|| key.clone())
    }

    pub fn keep(&self, credential: &str, secret: &Secret, key: &SigningKey) {
        let mut keys = self.0.write();
        if keys.len() >= SIGNING_KEYS {
            keys.clear();
        }
        keys.insert(credential.into(), (secret.clone(), key.clone()));
    }
}
