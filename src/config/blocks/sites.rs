//! The blocks that link servers: `remoteTargets` and `site`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::is_origin;
use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;
use crate::config::values::{Bandwidth, Interval};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteTarget {
    /// http://HOST[:PORT] or https://HOST[:PORT].
    pub endpoint: String,
    /// The region to sign for. Empty leaves it to the target to name one.
    pub region: String,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
    /// PEM certificates to trust instead of the system's. They are read again when they change.
    pub ca_file: String,
    /// A PEM certificate to show to the target. It is read again when it changes.
    pub client_cert: String,
    pub client_key: String,
    /// The most that replication sends to this target.
    pub bandwidth: Bandwidth,
    /// The time between health checks. The default is "1s".
    pub health_interval: Option<Interval>,
}

pub const TARGET_NAME: &str = "a name of 1 to 63 letters, digits, dashes, underscores and dots";

pub fn is_target_name(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub(super) fn check_targets(at: &At, targets: &BTreeMap<String, RemoteTarget>) {
    for (name, target) in targets {
        at.key(name).expect(is_target_name(name), TARGET_NAME);
        target.check(&at.key(name));
    }
}

/// `region`, `region/zone` or `region/zone/subzone`.
fn is_locality_pattern(text: &str) -> bool {
    text.split('/').count() <= 3 && text.split('/').all(|level| !level.is_empty())
}

impl Rules for RemoteTarget {
    fn check(&self, at: &At) {
        at.key("endpoint")
            .expect(is_origin(&self.endpoint), "http://HOST[:PORT] or https://HOST[:PORT], with no user or path");
        at.key("region").expect(!self.region.is_set() || is_target_name(&self.region), "a region such as eu-west-1");
        at.key("accessKey").required(&self.access_key);
        at.key("secretKey").required(&self.secret_key);
        if self.client_cert.is_set() || self.client_key.is_set() {
            at.key("clientCert").required(&self.client_cert);
            at.key("clientKey").required(&self.client_key);
        }
        for (key, path) in [("caFile", &self.ca_file), ("clientCert", &self.client_cert)] {
            if path.is_set() && !self.endpoint.starts_with("https://") {
                at.key(key).report("only an https:// endpoint uses it");
            }
        }
    }
}

/// This server's place in a group of sites.
#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Site {
    pub name: String,
    pub zone: String,
    pub subzone: String,
    /// The site that decides bucket names and identities.
    pub primary: String,
    /// The other sites, as names in "remoteTargets".
    pub peers: Vec<String>,
    /// What happens to a request for a bucket that is held elsewhere.
    pub foreign: Foreign,
    /// Where to read first when a read must leave this site, as region/zone/subzone patterns such as "eu-west-1/*".
    pub read_order: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Foreign {
    #[default]
    Proxy,
    Redirect,
}

impl Site {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn check(&self, at: &At, targets: &BTreeMap<String, RemoteTarget>) {
        if !self.is_set() {
            return;
        }
        at.key("name").expect(is_target_name(&self.name), TARGET_NAME);
        for (key, level) in [("zone", &self.zone), ("subzone", &self.subzone)] {
            at.key(key).expect(!level.is_set() || is_target_name(level), TARGET_NAME);
        }
        at.key("readOrder").each(is_locality_pattern, r#"a region/zone/subzone pattern such as "eu-west-1/*""#);
        at.key("peers").each(|peer| peer == self.name || targets.contains_key(peer), r#"a name in "remoteTargets""#);
        let is_known = !self.primary.is_set() || self.primary == self.name || self.peers.contains(&self.primary);
        at.key("primary").expect(is_known, "the name of this site or of one of its peers");
    }
}
