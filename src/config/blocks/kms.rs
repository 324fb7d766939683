//! The blocks for encryption at rest: `kms` and `sse`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;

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
        self.vault.check(&at.key("vault"));
        let is_key = |text: &str| BASE64_STANDARD.decode(text).is_ok_and(|bytes| bytes.len() == 32);
        for (name, key) in &self.keys {
            at.key("keys").key(name).expect(key.text().is_none_or(is_key), "the base64 of 32 bytes");
        }
        if self.default_key.is_set() {
            let exists = self.keys.contains_key(&self.default_key) || self.default_key == self.vault.key_id.name;
            at.key("defaultKey").expect(exists, r#"a name in "kms.keys""#);
        }
    }
}

/// A transit key in HashiCorp Vault. The block is either wholly empty or complete.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Vault {
    pub endpoint: String,
    pub auth: VaultAuth,
    #[serde(rename = "key-id")]
    pub key_id: VaultKey,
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
    pub version: u64,
}

impl Vault {
    pub fn is_set(&self) -> bool {
        let Self { endpoint, auth: VaultAuth { kind, approle }, key_id } = self;
        let has_login = kind.is_set() || approle.id.is_set() || approle.secret.is_set();
        endpoint.is_set() || has_login || key_id.name.is_set() || key_id.version > 0
    }
}

impl Rules for Vault {
    fn check(&self, at: &At) {
        if !self.is_set() {
            return;
        }
        let auth = at.key("auth");
        at.key("endpoint").http_url(&self.endpoint);
        auth.key("type").expect(self.auth.kind.eq_ignore_ascii_case("approle"), r#""approle""#);
        auth.key("approle").key("id").required(&self.auth.approle.id);
        auth.key("approle").key("secret").required(&self.auth.approle.secret);
        at.key("key-id").key("name").required(&self.key_id.name);
    }
}

/// Server-side encryption.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sse {
    /// Accepts SSE-C keys on connections without TLS.
    pub customer_keys_over_http: bool,
}
