//! The blocks for encryption at rest: `kms` and `sse`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::master_keys::{KEY_NAME, MasterKey, TRANSIT_NAME, is_key_name, is_transit_name};
use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;

/// The master keys that wrap each object's key.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kms {
    pub vault: Vault,
    /// Keys by name, each the base64 of 32 bytes.
    pub keys: BTreeMap<String, SecretSource>,
    /// The key for requests that name none.
    pub default_key: String,
}

impl Rules for Kms {
    fn check(&self, at: &At) {
        for (name, key) in &self.keys {
            let at = at.key("keys").key(name);
            at.expect(is_key_name(name), KEY_NAME);
            at.expect(key.text().is_none_or(|text| MasterKey::from_base64(text).is_some()), MasterKey::EXPECTED);
        }
        at.key("vault").key("otherKeys").each(is_transit_name, TRANSIT_NAME);
    }
}

/// A transit key in HashiCorp Vault. With its variables, the block is either wholly empty or complete.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Vault {
    pub endpoint: SecretSource,
    pub auth: VaultAuth,
    #[serde(rename = "key-id")]
    pub key_id: VaultKey,
    /// More transit keys that requests may name, or that old objects need.
    pub other_keys: Vec<String>,
    /// Where the transit engine is mounted. The default is "transit".
    pub mount: String,
    pub namespace: String,
    /// The certificates to trust in place of the system's: a PEM file, or a folder of them.
    pub ca_file: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct VaultAuth {
    /// Must be "approle".
    #[serde(rename = "type")]
    pub kind: String,
    pub approle: AppRole,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AppRole {
    pub id: SecretSource,
    pub secret: SecretSource,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct VaultKey {
    pub name: String,
    /// The version that wraps new keys. 0 means the newest.
    pub version: u64,
}

/// Server-side encryption.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sse {
    /// Accepts SSE-C keys on connections without TLS.
    pub customer_keys_over_http: bool,
}
