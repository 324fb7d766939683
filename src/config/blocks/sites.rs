//! The blocks that link servers: `remoteTargets` and `site`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteTarget {
    pub endpoint: String,
    pub region: String,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
}

impl Rules for RemoteTarget {
    fn check(&self, at: &At) {
        at.key("endpoint").http_url(&self.endpoint);
        at.key("accessKey").required(&self.access_key);
        at.key("secretKey").required(&self.secret_key);
    }
}

/// This server's place in a group of sites.
#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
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
        at.key("name").required(&self.name);
        at.key("peers").each(|peer| targets.contains_key(peer), r#"a name in "remoteTargets""#);
        let is_known = !self.primary.is_set() || self.primary == self.name || self.peers.contains(&self.primary);
        at.key("primary").expect(is_known, "the name of this site or of one of its peers");
    }
}
