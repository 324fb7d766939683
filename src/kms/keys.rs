//! The two kinds of key. Neither can be printed or serialised.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::ambient::Entropy;

/// An object's own random key. The keys of its blobs are derived from it.
#[derive(Clone)]
pub struct DataKey(pub(super) [u8; 32]);

impl DataKey {
    pub fn generate(entropy: &dyn Entropy) -> Self {
        Self(entropy.bytes())
    }

    /// HMAC-SHA-256 of the purpose, a zero byte and the input.
    pub fn derive(&self, purpose: &str, input: &[u8]) -> [u8; 32] {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(purpose).chain_update([0]).chain_update(input).finalize().into_bytes().into()
    }
}

impl PartialEq for DataKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// A master key or a customer's key. It seals with AES-256-GCM-SIV, which stays safe with random nonces however many
/// objects share the key. What it makes is the nonce, the sealed key and the tag.
pub struct WrappingKey(LessSafeKey);

impl WrappingKey {
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, bytes).expect("the key has the cipher's length")))
    }

    pub fn seal(&self, key: &DataKey, entropy: &dyn Entropy) -> Vec<u8> {
        let (nonce, mut sealed) = (entropy.bytes::<NONCE_LEN>(), key.0.to_vec());
        let result = self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed);
        result.expect("32 bytes are within the cipher's limit");
        [&nonce[..], &sealed].concat()
    }

    /// `None` if another key sealed it.
    pub fn open(&self, sealed: &[u8]) -> Option<DataKey> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let mut rest = rest.to_vec();
        let key = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut rest).ok()?;
        (&*key).try_into().ok().map(DataKey)
    }
}
