//! The `logger` block.

use std::collections::BTreeMap;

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
}

impl Rules for Logger {
    fn check(&self, at: &At) {
        self.http.check(&at.key("http"));
        self.audit.check(&at.key("audit"));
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
