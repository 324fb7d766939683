//! Logins with a signed token from an OpenID provider, or from a Kubernetes cluster.
//!
//! A token counts only with a public-key signature by a current key of the provider, the pinned issuer and audience,
//! and an expiry. No claim is read before the signature has passed, and nothing in a token chooses where keys come from.

mod browser;
mod claims;
mod key_set;
mod signing_key;
#[cfg(test)]
mod tests;
mod token;

use std::sync::Arc;

pub use self::browser::Attempt;
use self::claims::Claims;
use self::key_set::{KeySet, KeySource};
use self::token::Token;
use super::{Login, LoginError};
use crate::ambient::Clock;
use crate::config::{OpenIdSettings, Secret};

pub struct OpenId {
    settings: OpenIdSettings,
    keys: KeySource,
    clock: Arc<dyn Clock>,
}

impl OpenId {
    pub fn new(settings: OpenIdSettings, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        Ok(Self { keys: KeySource::new(&settings, clock.clone())?, settings, clock })
    }

    pub async fn log_in(&self, token: &Secret) -> Result<Login, LoginError> {
        let allowed = &self.settings.algorithms;
        // A token that was read from a file often ends in a line break.
        let token = Token::parse(token.expose().trim())
            .filter(|token| allowed.is_empty() || allowed.contains(&token.algorithm))
            .ok_or_else(|| refused("The token is not a JWT that is signed with an accepted algorithm."))?;
        let keys = self.keys.that_verify(&token).await.map_err(LoginError::Unavailable)?;
        let keys = keys.ok_or_else(|| refused("The token is not signed by a key of this server's provider."))?;
        let claims = Claims(token.claims().ok_or_else(|| refused("The token's claims are not a JSON object."))?);

        let issuer = claims.text("iss").filter(|issuer| self.is_issuer(issuer, &keys));
        let issuer = issuer.ok_or_else(|| refused("The token's issuer is not the one in openid.issuer."))?;
        let audience = claims.values("aud").into_iter().find(|audience| self.settings.audiences.contains(audience));
        let audience = audience.ok_or_else(|| refused("The token's audience is not in openid.audiences."))?;
        let expires = claims.expiry(self.clock.now())?;
        let subject = claims.text("sub").ok_or_else(|| refused("The token has no subject."))?;
        Ok(Login {
            subject: subject.to_owned(),
            provider: issuer.to_owned(),
            audience: Some(audience),
            policies: claims.policies(&self.settings),
            keys: claims.condition_keys(),
            claims: claims.0,
            expires: Some(expires),
            lifetime: None,
        })
    }

    fn is_issuer(&self, claimed: &str, keys: &KeySet) -> bool {
        match self.settings.issuer.as_ref().or(keys.issuer.as_ref()) {
            Some(pinned) => claimed == pinned,
            None => self.keys.lies_under(claimed),
        }
    }
}

fn refused(reason: &str) -> LoginError {
    LoginError::Refused(reason.to_owned())
}
