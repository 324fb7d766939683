//! A session is its token: nothing is stored for it. The token names where its rights come from and holds none of
//! them, so they are worked out afresh after every change.
//!
//! A token is the sealing key's id, a salt, and the session under AES-256-GCM. Each has a key of its own, derived from
//! the salt, so no number of tokens wears the sealing key out.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use minicbor::{Decode, Encode};

use super::Directory;
use super::records::{SealingKey, StoredSecret};
use crate::ambient::Entropy;
use crate::engine::Time;
use crate::meta::{Record, records};

const SALT_BYTES: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Session {
    #[n(0)]
    pub access_key: String,
    #[n(1)]
    pub secret: StoredSecret,
    #[n(2)]
    pub issued: Time,
    #[n(3)]
    pub expires: Time,
    #[n(4)]
    pub parent: Parent,
    /// Whose rights it has in place of its parent's.
    #[n(5)]
    pub role: Option<AssumedRole>,
    #[n(6)]
    pub policy: Option<String>,
    #[n(7)]
    pub policy_arns: Vec<String>,
}

records!(Session => 1);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Parent {
    #[n(0)]
    Key {
        #[n(0)]
        id: String,
        /// Tells the key from any other that had or will have its id.
        #[cbor(n(1), with = "minicbor::bytes")]
        fingerprint: [u8; 32],
    },
    #[n(1)]
    Login {
        #[n(0)]
        subject: String,
        /// Names in the first account.
        #[n(1)]
        policies: Vec<String>,
        #[n(2)]
        keys: Vec<(String, Vec<String>)>,
        /// As JSON.
        #[n(3)]
        claims: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AssumedRole {
    #[n(0)]
    pub arn: String,
    #[n(1)]
    pub id: String,
    #[n(2)]
    pub session_name: String,
}

impl Session {
    pub fn seal(&self, key: &SealingKey, entropy: &dyn Entropy) -> String {
        let (salt, mut body) = (entropy.bytes::<SALT_BYTES>(), self.to_stored().to_vec());
        let (cipher, nonce) = cipher(key, &salt);
        cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut body).expect("a session is far below GCM's limit");
        BASE64.encode([&key.id.to_be_bytes()[..], &salt, &body].concat())
    }

    pub fn unseal(token: &str, directory: &Directory) -> Option<Self> {
        let mut bytes = BASE64.decode(token).ok()?;
        let (id, rest) = bytes.split_first_chunk_mut()?;
        let (salt, body) = rest.split_first_chunk_mut()?;
        let key = directory.sealing_keys.all().find(|key| key.id == u32::from_be_bytes(*id))?;
        let (cipher, nonce) = cipher(key, salt);
        Self::from_stored(cipher.open_in_place(nonce, Aad::empty(), body).ok()?).ok()
    }
}

fn cipher(key: &SealingKey, salt: &[u8; SALT_BYTES]) -> (LessSafeKey, Nonce) {
    let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.secret.secret().expose().as_bytes()), salt);
    let key = UnboundKey::new(&AES_256_GCM, derived.as_ref()).expect("SHA-256 gives 32 bytes");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]))
}
