//! The three parts of a JWT, before anything is known about who made it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use crate::config::TokenAlgorithm;
use crate::limits::WEB_TOKEN_BYTES;

pub struct Token<'t> {
    pub algorithm: TokenAlgorithm,
    pub key_id: Option<String>,
    /// The header and the claims, as they were signed.
    pub message: &'t str,
    pub signature: &'t str,
}

#[derive(Deserialize)]
struct Header {
    alg: TokenAlgorithm,
    kid: Option<String>,
    /// Extensions that a reader must understand. This one knows none.
    crit: Option<IgnoredAny>,
}

impl<'t> Token<'t> {
    pub fn parse(text: &'t str) -> Option<Self> {
        let (message, signature) = text.rsplit_once('.').filter(|_| text.len() <= WEB_TOKEN_BYTES)?;
        let Header { alg, kid, crit } = decode(message.split_once('.')?.0)?;
        crit.is_none().then_some(Self { algorithm: alg, key_id: kid, message, signature })
    }

    pub fn claims(&self) -> Option<Map<String, Value>> {
        decode(self.message.split_once('.')?.1)
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
