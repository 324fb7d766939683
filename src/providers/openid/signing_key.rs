//! One public key of a provider. It verifies only the algorithms of its own kind, or the one that it names.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use super::token::Token;
use crate::config::TokenAlgorithm::{self, ES256, ES384, ES512, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};

pub struct SigningKey {
    id: Option<String>,
    algorithms: Vec<TokenAlgorithm>,
    key: DecodingKey,
}

impl SigningKey {
    /// `None` for a key that is for encryption, symmetric, or of a kind that is not known here.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let number = |name: &str| Some(jwk[name].as_str()?.trim_end_matches('='));
        let point = || DecodingKey::from_ec_components(number("x")?, number("y")?).ok();
        let (key, mut algorithms) = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("RSA", _) => {
                let key = DecodingKey::from_rsa_components(number("n")?, number("e")?).ok()?;
                (key, vec![RS256, RS384, RS512, PS256, PS384, PS512])
            }
            ("EC", Some("P-256")) => (point()?, vec![ES256]),
            ("EC", Some("P-384")) => (point()?, vec![ES384]),
            ("EC", Some("P-521")) => (point()?, vec![ES512]),
            ("OKP", Some("Ed25519")) => (DecodingKey::from_ed_components(number("x")?).ok()?, vec![EdDSA]),
            _ => return None,
        };
        if let Some(named) = jwk.get("alg") {
            let named = TokenAlgorithm::deserialize(named).ok()?;
            algorithms.retain(|algorithm| *algorithm == named);
        }
        let is_for_signing = jwk["use"].as_str().is_none_or(|purpose| purpose == "sig");
        is_for_signing.then(|| Self { id: jwk["kid"].as_str().map(String::from), algorithms, key })
    }

    pub fn verifies(&self, token: &Token) -> bool {
        let is_another_key = self.id.is_some() && token.key_id.is_some() && self.id != token.key_id;
        if is_another_key || !self.algorithms.contains(&token.algorithm) {
            return false;
        }
        let algorithm = match token.algorithm {
            RS256 => Algorithm::RS256,
            RS384 => Algorithm::RS384,
            RS512 => Algorithm::RS512,
            PS256 => Algorithm::PS256,
            PS384 => Algorithm::PS384,
            PS512 => Algorithm::PS512,
            ES256 => Algorithm::ES256,
            ES384 => Algorithm::ES384,
            EdDSA => Algorithm::EdDSA,
            ES512 => return self.verifies_p521(token),
        };
        jsonwebtoken::crypto::verify(token.signature, token.message.as_bytes(), &self.key, algorithm).unwrap_or(false)
    }

    /// The JWT library lacks this curve.
    fn verifies_p521(&self, token: &Token) -> bool {
        let (Ok(point), Ok(signature)) = (self.key.try_get_as_bytes(), BASE64_URL_SAFE_NO_PAD.decode(token.signature))
        else {
            return false;
        };
        UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point).verify(token.message.as_bytes(), &signature).is_ok()
    }
}
