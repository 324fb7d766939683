//! The one HTTP client for the services that the config names.
//!
//! It follows no redirect, uses no proxy, refuses link-local addresses, and bounds every call but a transfer in time
//! and size. Its errors hold neither the URL nor anything of the response but its status, so they are fit for logs and
//! for callers.

mod address;
pub mod s3;
mod tls;
mod transfers;
mod unverified;

use std::error::Error;
use std::path::Path;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use reqwest::RequestBuilder;
pub use reqwest::Url;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::address::resolve;
pub use self::tls::{tls_config, tls_config_as, trusted_certificates, trusted_roots};
pub use self::transfers::Transfers;
pub use self::unverified::unverified;
use crate::config::Secret;
use crate::limits::{OUTBOUND_BODY_BYTES, OUTBOUND_CALL, OUTBOUND_CONNECT, OUTBOUND_IDLE_CONNECTIONS};

/// These are about what was posted. Any other status may be about the endpoint, and pass once it is put right.
pub const REJECTIONS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutboundError {
    #[error("link-local addresses are refused")]
    LinkLocal,
    #[error("it did not answer in time")]
    Timeout,
    #[error("the connection failed: {0}")]
    Connection(String),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its answer is too large")]
    TooLarge,
    #[error("its answer is not of the expected form")]
    Malformed,
}

impl From<reqwest::Error> for OutboundError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        Self::Connection(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

pub struct Client(reqwest::Client);

impl Client {
    pub fn new(ca_bundle: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self(guarded(tls_config(trusted_roots(ca_bundle)?)?).timeout(OUTBOUND_CALL).build()?))
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &Url, headers: HeaderMap) -> Result<T, OutboundError> {
        address::check_literal(url)?;
        exchange(self.0.get(url.clone()).headers(headers)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: &serde_json::Value,
    ) -> Result<T, OutboundError> {
        address::check_literal(url)?;
        exchange(self.0.post(url.clone()).headers(headers).json(body)).await
    }

    pub async fn post_form<T: DeserializeOwned>(
        &self,
        url: &Url,
        headers: HeaderMap,
        fields: &[(&str, &str)],
    ) -> Result<T, OutboundError> {
        address::check_literal(url)?;
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.0.post(url.clone()).headers(headers).body(body);
        exchange(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")).await
    }

    /// Posts JSON, and takes any answer with a status of 2xx.
    pub async fn notify(&self, url: &Url, headers: HeaderMap, json: Bytes) -> Result<(), OutboundError> {
        address::check_literal(url)?;
        let request = self.0.post(url.clone()).headers(headers).header(CONTENT_TYPE, "application/json").body(json);
        match exchange::<IgnoredAny>(request).await {
            Ok(_) | Err(OutboundError::Malformed | OutboundError::TooLarge) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Posts a body whose type is in `headers`, and returns that of the answer.
    pub async fn post_bytes(&self, url: &Url, headers: HeaderMap, body: Bytes) -> Result<Vec<u8>, OutboundError> {
        address::check_literal(url)?;
        fetch(self.0.post(url.clone()).headers(headers).body(body)).await
    }
}

fn guarded(tls: rustls::ClientConfig) -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .dns_resolver(address::Resolver)
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(OUTBOUND_CONNECT)
        .pool_max_idle_per_host(OUTBOUND_IDLE_CONNECTIONS)
        .user_agent(concat!("stowd/", env!("CARGO_PKG_VERSION")))
}

/// Parses a URL of the config, so that one which can never be used stops the start.
pub fn target(url: &Secret) -> anyhow::Result<Url> {
    let url = url.expose().parse()?;
    address::check_literal(&url)?;
    Ok(url)
}

/// A header value that is hidden when printed. `None` if it has control characters.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

async fn exchange<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, OutboundError> {
    // The parser's own errors quote the body.
    serde_json::from_slice(&fetch(request).await?).map_err(|_| OutboundError::Malformed)
}

async fn fetch(request: RequestBuilder) -> Result<Vec<u8>, OutboundError> {
    let mut response = request.send().await?;
    if !response.status().is_success() {
        return Err(OutboundError::Status(response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > OUTBOUND_BODY_BYTES {
            return Err(OutboundError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
