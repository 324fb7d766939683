//! The JWT that `mc admin prometheus generate` signs with a lasting key's secret. It is good for metrics alone.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use super::{AuthError, Authenticator, Identity};

impl Authenticator {
    /// Whatever is wrong with the token, the answer is `None`.
    pub async fn authenticate_scrape_token(&self, token: &str) -> Result<Option<Identity>, AuthError> {
        let Some((access_key, message, signature)) = read(token, self.clock.now().as_second()) else { return Ok(None) };
        match self.look_up(&access_key, None).await {
            Ok((identity, secret)) => {
                let key = hmac::Key::new(hmac::HMAC_SHA512, secret.expose().as_bytes());
                Ok(hmac::verify(&key, message.as_bytes(), &signature).is_ok().then_some(identity))
            }
            Err(error @ AuthError::Unavailable(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }
}

/// The access key, what was signed and the signature, if the algorithm, the issuer and the expiry are right.
fn read(token: &str, now: i64) -> Option<(String, &str, Vec<u8>)> {
    let json = |part: &str| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (message, signature) = token.rsplit_once('.')?;
    let (header, claims) = message.split_once('.')?;
    let (header, claims) = (json(header)?, json(claims)?);
    let is_fit = header["alg"] == "HS512" && claims["iss"] == "prometheus" && claims["exp"].as_i64()? > now;
    is_fit.then_some((claims["sub"].as_str()?.to_owned(), message, BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?))
}
