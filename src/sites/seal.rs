//! Hides and authenticates what sites tell each other, under the secret key that one of them signs with.
//!
//! A message is a salt and then AES-256-GCM. Each has a key of its own, derived from the salt and from its context,
//! so it opens only where that context is the same.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::ambient::Entropy;
use crate::config::Secret;
use crate::meta::Record;

const SALT_BYTES: usize = 24;

pub fn seal(message: &impl Record, secret: &Secret, context: &[&[u8]], entropy: &dyn Entropy) -> String {
    let (salt, mut body) = (entropy.bytes::<SALT_BYTES>(), message.to_stored().to_vec());
    let (cipher, nonce) = cipher(secret, &salt, context);
    cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut body).expect("a message is far below GCM's limit");
    BASE64.encode([&salt[..], &body].concat())
}

pub fn open<R: Record>(sealed: &str, secret: &Secret, context: &[&[u8]]) -> Option<R> {
    let mut bytes = BASE64.decode(sealed).ok()?;
    let (salt, body) = bytes.split_first_chunk_mut()?;
    let (cipher, nonce) = cipher(secret, salt, context);
    R::from_stored(cipher.open_in_place(nonce, Aad::empty(), body).ok()?).ok()
}

fn cipher(secret: &Secret, salt: &[u8; SALT_BYTES], context: &[&[u8]]) -> (LessSafeKey, Nonce) {
    // The prefix keeps this apart from every signature that the same secret makes.
    let key = hmac::Key::new(hmac::HMAC_SHA256, &[b"stowd site\0", secret.expose().as_bytes()].concat());
    let mut derivation = hmac::Context::with_key(&key);
    derivation.update(salt);
    for part in context {
        derivation.update(&(part.len() as u64).to_be_bytes());
        derivation.update(part);
    }
    let key = UnboundKey::new(&AES_256_GCM, derivation.sign().as_ref()).expect("SHA-256 gives 32 bytes");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]))
}
