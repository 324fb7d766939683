//! A login in a browser: the authorization code flow, with PKCE.
//!
//! The state, the nonce and the verifier all derive from one seed that the browser keeps, so no gateway has to.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{OpenId, refused};
use crate::config::Secret;
use crate::outbound::s3::escape_query;
use crate::outbound::{self, Url};
use crate::providers::{Login, LoginError};

pub struct Attempt<'a> {
    pub seed: &'a str,
    /// Where the provider sends the browser back to.
    pub return_url: &'a str,
}

#[derive(Deserialize)]
struct Endpoints {
    authorization_endpoint: String,
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
}

impl Attempt<'_> {
    fn derived(&self, purpose: &str) -> String {
        digest(&format!("{purpose} {}", self.seed))
    }
}

fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

impl OpenId {
    /// Only a discovery document says where a browser logs in.
    pub fn takes_browsers(&self) -> bool {
        self.settings.has_discovery
    }

    fn client_id(&self) -> &str {
        self.settings.audiences.first().map_or("", String::as_str)
    }

    /// Where the browser goes, and where its code is exchanged.
    async fn endpoints(&self) -> Result<(Url, Url), LoginError> {
        let found: Endpoints = self.keys.discover().await.map_err(LoginError::Unavailable)?;
        let urls = self.keys.secure_url(&found.authorization_endpoint).zip(self.keys.secure_url(&found.token_endpoint));
        urls.ok_or_else(|| LoginError::Unavailable("its endpoints are not HTTPS URLs".into()))
    }

    pub async fn login_url(&self, attempt: &Attempt<'_>) -> Result<Url, LoginError> {
        let (mut url, _) = self.endpoints().await?;
        let further = self.settings.scopes.iter().map(String::as_str).filter(|&scope| scope != "openid");
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", self.client_id()),
            ("redirect_uri", attempt.return_url),
            ("scope", &std::iter::once("openid").chain(further).collect::<Vec<_>>().join(" ")),
            ("state", &attempt.derived("state")),
            ("nonce", &attempt.derived("nonce")),
            ("code_challenge", &digest(&attempt.derived("verifier"))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    pub async fn log_in_with_code(&self, attempt: &Attempt<'_>, state: &str, code: &str) -> Result<Login, LoginError> {
        let foreign = || refused("This login was not begun in this browser, or took too long. Try again.");
        if digest(state) != digest(&attempt.derived("state")) {
            return Err(foreign());
        }
        let (verifier, mut headers) = (attempt.derived("verifier"), HeaderMap::new());
        let mut form = vec![("grant_type", "authorization_code"), ("code", code), ("code_verifier", &verifier)];
        form.push(("redirect_uri", attempt.return_url));
        match &self.settings.client_secret {
            Some(secret) => {
                let pair = [self.client_id(), secret.expose()].map(escape_query).join(":");
                let value = outbound::secret_header(&format!("Basic {}", BASE64_STANDARD.encode(pair)));
                headers.extend(value.map(|value| (AUTHORIZATION, value)));
            }
            None => form.push(("client_id", self.client_id())),
        }
        let tokens = self.keys.client.post_form(&self.endpoints().await?.1, headers, &form).await;
        let unused = |error| LoginError::Unavailable(format!("it gave no token for the code: {error}"));
        let Tokens { id_token } = tokens.map_err(unused)?;
        let login = self.log_in(&Secret::new(id_token)).await?;
        let is_ours = login.claims.get("nonce").is_some_and(|nonce| *nonce == attempt.derived("nonce"));
        if is_ours { Ok(login) } else { Err(foreign()) }
    }
}
