//! An AppRole login to Vault that lasts. The token is renewed while Vault allows it, and replaced when it is lost.
//!
//! One login is under way at a time, and all who waited for it share its outcome, so calls do not queue up behind a
//! Vault that hangs.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};

use crate::config::VaultSettings;
use crate::outbound::{self, Client, OutboundError, Url};

const FORBIDDEN: OutboundError = OutboundError::Status(StatusCode::FORBIDDEN);
/// Between attempts in the background, after a failure.
const RETRY: Duration = Duration::from_secs(10);
/// The shortest and the longest wait for a renewal, whatever the lease.
const SOONEST_RENEWAL: Duration = Duration::from_millis(250);
const LATEST_RENEWAL: Duration = Duration::from_hours(1);

pub enum CallError {
    Login(OutboundError),
    Call(OutboundError),
}

pub struct Session {
    client: Client,
    endpoint: Url,
    namespace: Option<HeaderValue>,
    credentials: Value,
    token: ArcSwapOption<Token>,
    /// Held during a login. It keeps the last failure and its time.
    login: Mutex<Option<(Instant, OutboundError)>>,
    logged_in: Notify,
}

struct Token {
    header: HeaderValue,
    /// Zero for a token that does not expire.
    lease: Duration,
    is_renewable: bool,
}

#[derive(Deserialize)]
struct Granted {
    auth: Grant,
}

#[derive(Deserialize)]
struct Grant {
    #[serde(default)]
    client_token: String,
    lease_duration: u64,
    renewable: bool,
}

impl Session {
    pub fn new(settings: &VaultSettings) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::new(settings.ca_file.as_deref())?,
            endpoint: outbound::target(&settings.endpoint)?,
            namespace: settings.namespace.as_ref().and_then(|name| outbound::secret_header(name.expose())),
            credentials: json!({"role_id": settings.role_id.expose(), "secret_id": settings.secret_id.expose()}),
            token: ArcSwapOption::empty(),
            login: Mutex::default(),
            logged_in: Notify::new(),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, CallError> {
        let token = match self.token.load_full() {
            Some(token) => token,
            None => self.log_in(None).await.map_err(CallError::Login)?,
        };
        match self.post(path, Some(&token), body).await {
            // Vault also says this when its policy forbids the call, which a new login would not change.
            Err(FORBIDDEN) if self.is_lost(&token).await => {
                let token = self.log_in(Some(&token)).await.map_err(CallError::Login)?;
                self.post(path, Some(&token), body).await.map_err(CallError::Call)
            }
            answer => answer.map_err(CallError::Call),
        }
    }

    /// Keeps a token even while no call needs one, since the secret id may not be good for another login.
    pub async fn keep_alive(self: Arc<Self>) {
        loop {
            let pause = match self.refresh().await {
                Ok(Duration::ZERO) => LATEST_RENEWAL,
                Ok(lease) => (lease / 2).clamp(SOONEST_RENEWAL, LATEST_RENEWAL),
                Err(error) => {
                    tracing::warn!(%error, "cannot log in to Vault or renew the token");
                    RETRY
                }
            };
            // A login by a call brings another lease.
            _ = timeout(pause, self.logged_in.notified()).await;
        }
    }

    /// Returns how long the token now lasts.
    async fn refresh(&self) -> Result<Duration, OutboundError> {
        let current = self.token.load_full();
        match current.as_deref() {
            Some(token) if token.lease.is_zero() => return Ok(token.lease),
            Some(token) if token.is_renewable => {
                match self.post::<Granted>("auth/token/renew-self", Some(token), &json!({})).await {
                    Ok(Granted { auth }) if auth.lease_duration > token.lease.as_secs() / 2 => {
                        return Ok(Duration::from_secs(auth.lease_duration));
                    }
                    // The token is near the end of its longest life, or is gone.
                    Ok(_) | Err(OutboundError::Status(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN)) => {}
                    Err(error) => return Err(error),
                }
            }
            Some(_) | None => {}
        }
        Ok(self.log_in(current.as_ref()).await?.lease)
    }

    /// Returns a token other than `stale`.
    async fn log_in(&self, stale: Option<&Arc<Token>>) -> Result<Arc<Token>, OutboundError> {
        let asked = Instant::now();
        let mut failure = self.login.lock().await;
        if let Some(token) = self.token.load_full().filter(|token| stale.is_none_or(|old| !Arc::ptr_eq(old, token))) {
            return Ok(token);
        } else if let Some((_, error)) = failure.as_ref().filter(|(time, _)| *time > asked) {
            return Err(error.clone());
        }
        let granted = self.post("auth/approle/login", None, &self.credentials).await;
        let Granted { auth } = granted.inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?;
        let token = Arc::new(Token {
            header: outbound::secret_header(&auth.client_token).ok_or(OutboundError::Malformed)?,
            lease: Duration::from_secs(auth.lease_duration),
            is_renewable: auth.renewable,
        });
        self.token.store(Some(token.clone()));
        self.logged_in.notify_waiters();
        tracing::debug!(lease = ?token.lease, "logged in to Vault");
        Ok(token)
    }

    async fn is_lost(&self, token: &Token) -> bool {
        let (url, headers) = self.request("auth/token/lookup-self", Some(token));
        self.client.get::<IgnoredAny>(&url, headers).await.err() == Some(FORBIDDEN)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        token: Option<&Token>,
        body: &Value,
    ) -> Result<T, OutboundError> {
        let (url, headers) = self.request(path, token);
        self.client.post(&url, headers, body).await
    }

    fn request(&self, path: &str, token: Option<&Token>) -> (Url, HeaderMap) {
        let (mut url, mut headers) = (self.endpoint.clone(), HeaderMap::new());
        url.set_path(&format!("{}/v1/{path}", self.endpoint.path().trim_end_matches('/')));
        if let Some(token) = token {
            headers.insert("x-vault-token", token.header.clone());
        }
        if let Some(namespace) = &self.namespace {
            headers.insert("x-vault-namespace", namespace.clone());
        }
        (url, headers)
    }
}
