//! Every key of the current version as a type, with the rules of each block beside it.
//!
//! The doc comments on these types are the descriptions in the JSON Schema.

pub mod identity;
pub mod kms;
pub mod logger;
pub mod notify;
pub mod provision;
pub mod rates;
pub mod server;
pub mod sites;
pub mod storage;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::address::{DOMAIN, ORIGIN, is_domain, is_network, is_origin};
use super::rules::{At, Rules};
use super::upgrade::CURRENT;
use super::values::{BoolFlag, ListenAddress};

/// The config of a stowd server.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "stowd config", extend("required" = ["version"]))]
pub struct Config {
    /// Where an editor finds this schema. The server ignores it.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    #[schemars(extend("const" = CURRENT.to_string()))]
    pub version: Option<String>,
    pub credential: identity::RootCredential,
    /// The region that requests must be signed for. Empty accepts any.
    pub region: String,
    /// Where to listen. The default is "127.0.0.1:9000".
    pub address: Option<ListenAddress>,
    /// Base names for virtual-hosted requests, as in BUCKET.DOMAIN.
    pub domains: Vec<String>,
    pub tls: Option<server::Tls>,
    pub limits: server::Limits,
    pub rate_limits: rates::RateLimits,
    pub uploads: storage::Uploads,
    pub metadata: storage::Metadata,
    pub logger: logger::Logger,
    pub provision: provision::Provision,
    /// Write-once mode for the whole server.
    pub worm: BoolFlag,
    pub storageclass: storage::StorageClasses,
    /// Where objects live, by pool name. Without a pool named "default", in the data folder.
    pub pools: BTreeMap<String, storage::Pool>,
    pub cache: storage::Cache,
    pub compress: storage::Compress,
    pub scrub: storage::Scrub,
    pub backup: storage::Backup,
    pub kms: kms::Kms,
    pub sse: kms::Sse,
    pub notify: notify::Notify,
    pub events: notify::Events,
    /// False turns the root credential off.
    pub root_access: Option<bool>,
    pub openid: identity::OpenId,
    pub policy: identity::Policy,
    pub ldapserverconfig: identity::Ldap,
    /// False turns the web console off.
    pub console: Option<bool>,
    /// A second listener. With it, the first serves only S3, STS and health checks.
    pub admin_address: Option<ListenAddress>,
    /// Where users reach S3, with no path. Shared links are built on it.
    pub public_url: String,
    /// Where browsers reach the console, with no path, if not at `publicUrl`. An OpenID login returns to it.
    pub console_url: String,
    pub cors: server::Cors,
    /// The addresses or CIDR ranges whose forwarded headers count.
    pub trusted_proxies: Vec<String>,
    /// Other S3 servers, by name.
    pub remote_targets: BTreeMap<String, sites::RemoteTarget>,
    pub site: sites::Site,
}

pub(super) const REGION: &str = "a region name with no control characters";

/// Any name will do that can be sent back in a header.
pub(super) fn is_region(text: &str) -> bool {
    !text.contains(char::is_control)
}

impl Rules for Config {
    fn check(&self, at: &At) {
        at.key("region").expect(is_region(&self.region), REGION);
        at.key("domains").each(is_domain, DOMAIN);
        at.key("trustedProxies").each(is_network, "an IP address, or a range such as 10.0.0.0/8");
        for (key, url) in [("publicUrl", &self.public_url), ("consoleUrl", &self.console_url)] {
            at.key(key).expect(url.is_empty() || is_origin(&url.to_ascii_lowercase()), ORIGIN);
        }
        self.tls.check(&at.key("tls"));
        self.limits.check(&at.key("limits"));
        self.rate_limits.check(&at.key("rateLimits"));
        self.metadata.check(&at.key("metadata"));
        self.logger.check(&at.key("logger"));
        self.provision.check(&at.key("provision"));
        self.storageclass.check(&at.key("storageclass"), &self.pools);
        storage::check_pools(&at.key("pools"), &self.pools);
        self.scrub.check(&at.key("scrub"));
        self.backup.check(&at.key("backup"));
        self.cache.check(&at.key("cache"));
        self.kms.check(&at.key("kms"));
        self.notify.check(&at.key("notify"));
        self.events.check(&at.key("events"));
        self.cors.check(&at.key("cors"));
        sites::check_targets(&at.key("remoteTargets"), &self.remote_targets);
        self.site.check(&at.key("site"), &self.remote_targets);
    }
}
