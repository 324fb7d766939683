//! The encryption of bodies under the caller's secret key: a salt, the scheme's id, a nonce, and sealed fragments.

use std::num::NonZeroU32;
use std::sync::Arc;

use argon2::{Algorithm, Argon2, Params, Version};
use aws_lc_rs::aead::{AES_256_GCM, Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::pbkdf2;
use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::ambient::Entropy;
use crate::config::Secret;
use crate::iam::{Code, Error, Result};

const FRAGMENT_BYTES: usize = 16 << 10;
const TAG_BYTES: usize = 16;
const ARGON2_KIB: u32 = 64 << 10;
/// Bodies that are opened at once. Each takes Argon2's memory, and a core.
const OPENINGS: usize = 1;
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(8192).unwrap();
/// Answers use it, since it takes little memory. A request's signature is a cheaper test of a guessed secret anyway.
const PBKDF2_AES: u8 = 2;

pub struct Envelopes(Arc<Semaphore>);

impl Default for Envelopes {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(OPENINGS)))
    }
}

impl Envelopes {
    pub async fn open(&self, secret: Secret, sealed: Bytes) -> Result<Bytes> {
        // The turn ends with the work, even if the client has left.
        let turn = self.0.clone().acquire_owned().await.map_err(failure)?;
        let (opened, _) = spawn_blocking(move || (open(&secret, &sealed), turn)).await.map_err(failure)?;
        opened.map(Into::into).ok_or_else(|| Error::invalid("The body is not encrypted under the caller's secret key."))
    }
}

pub async fn seal(secret: Secret, plain: Bytes, entropy: &dyn Entropy) -> Result<Bytes> {
    let (salt, nonce) = (entropy.bytes(), entropy.bytes());
    let sealed = spawn_blocking(move || seal_with(&secret, &salt, nonce, &plain)).await.map_err(failure)?;
    sealed.map(Into::into).ok_or_else(|| failure("cannot encrypt an answer"))
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Code::ServiceFailure.saying(cause)
}

struct Cipher {
    key: LessSafeKey,
    nonce: [u8; 8],
}

impl Cipher {
    fn new(secret: &Secret, salt: &[u8; 32], scheme: u8, nonce: [u8; 8]) -> Option<Self> {
        let (password, mut key) = (secret.expose().as_bytes(), [0; 32]);
        match scheme {
            0 | 1 => Argon2::new(Algorithm::Argon2id, Version::V0x13, Params::new(ARGON2_KIB, 1, 4, None).ok()?)
                .hash_password_into(password, salt, &mut key)
                .ok()?,
            PBKDF2_AES => pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, PBKDF2_ROUNDS, salt, password, &mut key),
            _ => return None,
        }
        let algorithm = if scheme == 1 { &CHACHA20_POLY1305 } else { &AES_256_GCM };
        Some(Self { key: LessSafeKey::new(UnboundKey::new(algorithm, &key).ok()?), nonce })
    }

    fn nonce(&self, number: usize) -> Option<Nonce> {
        Nonce::try_assume_unique_for_key(&[&self.nonce[..], &u32::try_from(number).ok()?.to_le_bytes()].concat()).ok()
    }

    /// Of a fragment: whether it is the last, and the tag of an empty fragment 0.
    fn associated(&self, is_last: bool) -> Option<Aad<Vec<u8>>> {
        let tag = self.key.seal_in_place_separate_tag(self.nonce(0)?, Aad::empty(), &mut []).ok()?;
        Some(Aad::from([&[if is_last { 0x80 } else { 0 }], tag.as_ref()].concat()))
    }
}

fn open(secret: &Secret, sealed: &[u8]) -> Option<Vec<u8>> {
    let (salt, rest) = sealed.split_first_chunk()?;
    let (&scheme, rest) = rest.split_first()?;
    let (&nonce, rest) = rest.split_first_chunk().filter(|(_, rest)| rest.len() >= TAG_BYTES)?;
    let (cipher, fragments) = (Cipher::new(secret, salt, scheme, nonce)?, rest.chunks(FRAGMENT_BYTES + TAG_BYTES));
    let (count, mut plain) = (fragments.len(), Vec::new());
    for (number, fragment) in (1..).zip(fragments) {
        let (nonce, associated) = (cipher.nonce(number)?, cipher.associated(number == count)?);
        plain.extend_from_slice(cipher.key.open_in_place(nonce, associated, &mut fragment.to_vec()).ok()?);
    }
    Some(plain)
}

fn seal_with(secret: &Secret, salt: &[u8; 32], nonce: [u8; 8], plain: &[u8]) -> Option<Vec<u8>> {
    let (cipher, count) = (Cipher::new(secret, salt, PBKDF2_AES, nonce)?, plain.len().div_ceil(FRAGMENT_BYTES).max(1));
    let (mut sealed, mut pieces) = ([&salt[..], &[PBKDF2_AES], &nonce].concat(), plain.chunks(FRAGMENT_BYTES));
    for number in 1..=count {
        let mut fragment = pieces.next().unwrap_or_default().to_vec();
        cipher
            .key
            .seal_in_place_append_tag(cipher.nonce(number)?, cipher.associated(number == count)?, &mut fragment)
            .ok()?;
        sealed.extend(fragment);
    }
    Some(sealed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret() -> Secret {
        Secret::new("example-secret".into())
    }

    #[test]
    fn each_scheme_opens_its_test_vector() {
        let fragments = [
            "34454b12e205ae06361f4ecca601ef8071a51afaac1aa96d145f65",
            "74d5ca5f3c9fa1e69f8bc557798efdd9a010eb7e1eb232e2df35a5",
            "e4371269445e26c5eb5d2749c0823b8221d2ed4611cc87f8e0f464",
        ];
        for (scheme, fragment) in (0..).zip(fragments) {
            let sealed: Vec<u8> = (0..32).chain([scheme]).chain(0..8).chain(hex::decode(fragment).unwrap()).collect();
            assert_eq!(open(&secret(), &sealed).unwrap(), br#"{"ok":true}"#);
        }
    }

    #[test]
    fn a_body_opens_only_when_it_is_whole() {
        for size in [0, 1, FRAGMENT_BYTES, FRAGMENT_BYTES + 1, 2 * FRAGMENT_BYTES] {
            let sealed = seal_with(&secret(), &[1; 32], [2; 8], &vec![7; size]).unwrap();
            assert_eq!(open(&secret(), &sealed), Some(vec![7; size]));
            assert_eq!(open(&secret(), &sealed[..sealed.len().saturating_sub(FRAGMENT_BYTES + TAG_BYTES)]), None);
        }
    }
}
