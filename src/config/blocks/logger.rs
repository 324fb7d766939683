//! The `logger` block.

use std::collections::BTreeMap;

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;

/// Where logs go.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Logger {
    pub console: Console,
    /// Receivers of the error log, by id.
    pub http: BTreeMap<String, HttpLogger>,
    /// Receivers of the audit log, by id.
    pub audit: BTreeMap<String, HttpLogger>,
    pub traces: Traces,
}

impl Rules for Logger {
    fn check(&self, at: &At) {
        self.http.check(&at.key("http"));
        self.audit.check(&at.key("audit"));
        self.traces.check(&at.key("traces"));
    }
}

/// The log on the terminal. The default is text, at the level "info".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Console {
    pub enabled: bool,
    pub format: LogFormat,
    pub level: LogLevel,
}

impl Default for Console {
    fn default() -> Self {
        Self { enabled: true, format: LogFormat::default(), level: LogLevel::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// Receives each entry as a POST of JSON.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpLogger {
    pub enabled: bool,
    /// A URL, which may hold a user and password.
    pub endpoint: SecretSource,
    /// Accepted and not used.
    #[serde(rename = "type")]
    pub kind: String,
}

impl Rules for HttpLogger {
    fn check(&self, at: &At) {
        if self.enabled {
            at.key("endpoint").http_url(&self.endpoint);
        }
    }
}

/// Sends a span for each request to an OpenTelemetry collector, as OTLP over HTTP.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Traces {
    pub enabled: bool,
    /// A URL, which may hold a user and password. With no path, the path is "/v1/traces".
    pub endpoint: SecretSource,
    /// Sent with each export, by name.
    pub headers: BTreeMap<String, SecretSource>,
    /// The share of the requests without a `traceparent` that are traced, from 0 to 1. The default is 1.
    pub sample_ratio: f64,
    /// The default is "stowd".
    pub service_name: String,
}

impl Default for Traces {
    fn default() -> Self {
        let (enabled, endpoint, headers) = Default::default();
        Self { enabled, endpoint, headers, sample_ratio: 1.0, service_name: "stowd".into() }
    }
}

impl Rules for Traces {
    fn check(&self, at: &At) {
        if self.enabled {
            at.key("endpoint").http_url(&self.endpoint);
        }
        at.key("sampleRatio").expect((0.0..=1.0).contains(&self.sample_ratio), "a number from 0 to 1");
        at.key("serviceName").required(&self.service_name);
        for name in self.headers.keys() {
            let is_ours = |name: HeaderName| name.as_str().starts_with("content-") || name == "transfer-encoding";
            let expected = "the name of a header, other than those that describe the body";
            at.key("headers").key(name).expect(name.parse().is_ok_and(|name| !is_ours(name)), expected);
        }
    }
}
