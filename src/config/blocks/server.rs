//! The blocks that shape connections: `tls`, `limits` and `cors`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, HTTP, Rules, is_url};
use crate::config::values::Interval;

/// Serves HTTPS in place of HTTP. Relative paths start from the config file's folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// The certificate chain, as a PEM file.
    pub cert: String,
    /// The private key, as a PEM file.
    pub key: String,
}

impl Rules for Tls {
    fn check(&self, at: &At) {
        at.key("cert").required(&self.cert);
        at.key("key").required(&self.key);
    }
}

/// Bounds on what a client can hold on to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// The most connections that are open at once.
    #[schemars(range(min = 1, max = MAX_CONNECTIONS))]
    pub max_connections: usize,
    /// The most uploads and downloads over 16 KiB at once. The default follows from a memory cap, if there is one.
    #[schemars(range(min = 1, max = MAX_CONNECTIONS))]
    pub max_transfers: Option<usize>,
    /// The time for a TLS handshake, and for the head of a request. The default is "30s".
    pub header_timeout: Interval,
    /// How long a connection stays open between requests. The default is "120s".
    pub idle_timeout: Interval,
    /// How long a request or response body may make no progress. The default is "60s".
    pub stall_timeout: Interval,
    /// How long requests in progress may go on after a signal to stop. The default is "25s".
    pub shutdown_grace: Interval,
}

/// About the most files that Linux lets a process open, unless the kernel is tuned.
const MAX_CONNECTIONS: u64 = 1_000_000;

impl Default for Limits {
    fn default() -> Self {
        let seconds = |count| Interval(Duration::from_secs(count));
        Self {
            max_connections: 10_000,
            max_transfers: None,
            header_timeout: seconds(30),
            idle_timeout: seconds(120),
            stall_timeout: seconds(60),
            // Kubernetes kills a pod 30 seconds after asking it to stop.
            shutdown_grace: seconds(25),
        }
    }
}

impl Rules for Limits {
    fn check(&self, at: &At) {
        at.key("maxConnections").within(self.max_connections as u64, 1..=MAX_CONNECTIONS);
        self.max_transfers.inspect(|&count| at.key("maxTransfers").within(count as u64, 1..=MAX_CONNECTIONS));
    }
}

/// Cross-origin requests from browsers.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cors {
    /// Origins such as `https://example.net`, or "*" for all.
    pub allow_origins: Vec<String>,
}

impl Rules for Cors {
    fn check(&self, at: &At) {
        let is_origin = |origin: &str| origin == "*" || is_url(origin, HTTP);
        at.key("allowOrigins").each(is_origin, r#"an origin such as "https://example.net", or "*""#);
    }
}
