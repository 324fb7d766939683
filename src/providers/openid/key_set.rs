//! The provider's keys, fetched when they are first needed and kept for a short time.
//!
//! A token that no key verifies causes a new fetch, at a bounded rate, so a new key works at once. Keys past their time
//! are never used, even if the provider is down.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use super::signing_key::SigningKey;
use super::token::Token;
use crate::ambient::Clock;
use crate::config::OpenIdSettings;
use crate::limits::{KEY_SET_LIFETIME, KEY_SET_REFETCH};
use crate::outbound::{self, Client, Url};

/// How long a failed fetch answers for those that follow it.
const RETRY: Duration = Duration::from_secs(1);

pub struct KeySet {
    /// From a discovery document.
    pub issuer: Option<String>,
    keys: Vec<SigningKey>,
    fetched: Timestamp,
}

impl KeySet {
    fn verifies(&self, token: &Token) -> bool {
        self.keys.iter().any(|key| key.verifies(token))
    }
}

pub struct KeySource {
    pub client: Client,
    url: Url,
    bearer_token_file: Option<PathBuf>,
    clock: Arc<dyn Clock>,
    cached: ArcSwapOption<KeySet>,
    /// Held during a fetch.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The last fetch for a token that the cached keys did not verify.
    refetched: Option<Timestamp>,
    failure: Option<(Timestamp, String)>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Document {
    Keys { keys: Vec<Value> },
    Discovery { issuer: String, jwks_uri: String },
}

impl KeySource {
    pub fn new(settings: &OpenIdSettings, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::new(settings.ca_file.as_deref())?,
            url: outbound::target(&settings.url)?,
            bearer_token_file: settings.bearer_token_file.clone(),
            clock,
            cached: ArcSwapOption::empty(),
            history: Mutex::default(),
        })
    }

    /// Whether the key set's URL continues the issuer's, as it does with most providers.
    pub fn lies_under(&self, issuer: &str) -> bool {
        issuer.parse::<Url>().is_ok_and(|issuer| {
            let rest = self.url.path().strip_prefix(issuer.path().trim_end_matches('/'));
            issuer.origin() == self.url.origin() && rest.is_some_and(|rest| rest.starts_with('/'))
        })
    }

    /// The current keys, if one of them signed the token.
    pub async fn that_verify(&self, token: &Token<'_>) -> Result<Option<Arc<KeySet>>, String> {
        let tried = self.fresh();
        if tried.as_ref().is_some_and(|keys| keys.verifies(token)) {
            return Ok(tried);
        }
        Ok(self.newer_than(tried.as_ref()).await?.filter(|keys| keys.verifies(token)))
    }

    /// `None` if it is too soon to ask again.
    async fn newer_than(&self, tried: Option<&Arc<KeySet>>) -> Result<Option<Arc<KeySet>>, String> {
        let mut history = self.history.lock().await;
        match self.fresh() {
            Some(keys) if tried.is_none_or(|tried| !Arc::ptr_eq(tried, &keys)) => return Ok(Some(keys)),
            Some(_) if history.refetched.is_some_and(|time| self.is_within(KEY_SET_REFETCH, time)) => return Ok(None),
            Some(_) => history.refetched = Some(self.clock.now()),
            None => {}
        }
        if let Some((_, cause)) = history.failure.as_ref().filter(|(time, _)| self.is_within(RETRY, *time)) {
            return Err(cause.clone());
        }
        let keys = self.fetch().await.map(Arc::new).inspect_err(|cause| {
            history.failure = Some((self.clock.now(), cause.clone()));
        })?;
        self.cached.store(Some(keys.clone()));
        Ok(Some(keys))
    }

    fn fresh(&self) -> Option<Arc<KeySet>> {
        self.cached.load_full().filter(|keys| self.is_within(KEY_SET_LIFETIME, keys.fetched))
    }

    /// A clock that was set back ends the period too.
    fn is_within(&self, period: Duration, start: Timestamp) -> bool {
        Duration::try_from(self.clock.now().duration_since(start)).is_ok_and(|passed| passed < period)
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let (issuer, document) = match self.get(&self.url).await? {
            Document::Discovery { issuer, jwks_uri } => {
                let url = self.secure_url(&jwks_uri).ok_or("its jwks_uri is not an HTTPS URL")?;
                (Some(issuer), self.get(&url).await?)
            }
            keys @ Document::Keys { .. } => (None, keys),
        };
        let Document::Keys { keys } = document else { return Err("its jwks_uri is not a key set".to_owned()) };
        Ok(KeySet { issuer, keys: keys.iter().filter_map(SigningKey::from_jwk).collect(), fetched: self.clock.now() })
    }

    /// A URL from a discovery document, unless it is less secure than the document's own.
    pub fn secure_url(&self, text: &str) -> Option<Url> {
        text.parse().ok().filter(|url: &Url| url.scheme() == "https" || url.scheme() == self.url.scheme())
    }

    pub async fn discover<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.get(&self.url).await
    }

    async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, String> {
        let mut headers = HeaderMap::new();
        // The token is for the host that the config names, whatever other host a document points to.
        if let Some(path) = self.bearer_token_file.as_ref().filter(|_| url.origin() == self.url.origin()) {
            let token = std::fs::read_to_string(path);
            let token = token.map_err(|error| format!("cannot read openid.bearerTokenFile: {error}"))?;
            let header = outbound::secret_header(&format!("Bearer {}", token.trim()));
            headers.insert(AUTHORIZATION, header.ok_or("openid.bearerTokenFile holds more than one line")?);
        }
        self.client.get(url, headers).await.map_err(|error| format!("cannot fetch its keys: {error}"))
    }
}
