//! The `provision` block: what must exist once the server has started.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;

/// What the server creates at start, each by name.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Provision {
    pub buckets: BTreeMap<String, BucketSeed>,
    pub accounts: BTreeMap<String, AccountSeed>,
    /// IAM policy documents.
    pub policies: BTreeMap<String, serde_json::Map<String, serde_json::Value>>,
    pub users: BTreeMap<String, UserSeed>,
}

impl Rules for Provision {
    fn check(&self, at: &At) {
        let accounts = self.accounts.iter().map(|(name, seed)| ("accounts", name, &seed.access_key, &seed.secret_key));
        let users = self.users.iter().map(|(name, seed)| ("users", name, &seed.access_key, &seed.secret_key));
        for (kind, name, access_key, secret_key) in accounts.chain(users) {
            let at = at.key(kind).key(name);
            at.key("accessKey").required(access_key);
            at.key("secretKey").required(secret_key);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BucketSeed {
    /// Whether the bucket keeps versions. Without this key, the bucket's own setting stands.
    pub versioning: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccountSeed {
    pub email: String,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UserSeed {
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
    /// The names of built-in or provisioned policies.
    pub policies: Vec<String>,
}
