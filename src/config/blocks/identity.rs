//! The blocks that say who may call: `credential`, `openid`, `policy` and `ldapserverconfig`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;
use crate::config::values::{Expiration, SessionLength};

/// The root account. Without one here or in the environment, the first start generates it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RootCredential {
    /// At least 3 characters.
    pub access_key: SecretSource,
    /// At least 8 characters.
    pub secret_key: SecretSource,
    pub expiration: Expiration,
    /// Must be "enabled" or empty.
    pub status: String,
    /// Accepted and not used.
    pub session_token: SecretSource,
}

/// Logins with a token from an OpenID provider.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OpenId {
    pub jwks: Jwks,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Jwks {
    /// The provider's key set.
    pub url: Option<String>,
}

impl Rules for OpenId {
    fn check(&self, at: &At) {
        if self.jwks.url.is_set() {
            at.key("jwks").key("url").http_url(&self.jwks.url);
        }
    }
}

/// Authorization by an outside service.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub opa: Opa,
}

/// An Open Policy Agent, which replaces the built-in user policies.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Opa {
    pub url: Option<SecretSource>,
    /// The whole value of the Authorization header.
    pub auth_token: SecretSource,
}

impl Rules for Policy {
    fn check(&self, at: &At) {
        if self.opa.url.is_set() {
            at.key("opa").key("url").http_url(&self.opa.url);
        }
    }
}

/// Logins against an LDAP server. An address turns them on, whatever "enabled" says.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ldap {
    pub enabled: bool,
    /// HOST:PORT, reached over TLS.
    pub server_addr: String,
    pub sts_expiry_duration: SessionLength,
    /// The DN to bind as, with ${username} in it.
    pub username_format: String,
    /// The three group keys are set together or not at all.
    #[serde(rename = "groupSearchBaseDN")]
    pub group_search_base_dn: String,
    pub group_search_filter: String,
    pub group_name_attribute: String,
}

impl Rules for Ldap {
    fn check(&self, at: &At) {
        if !self.enabled && !self.server_addr.is_set() {
            return;
        }
        at.key("serverAddr").host_and_port(&self.server_addr);
        at.key("usernameFormat").expect(self.username_format.contains("${username}"), "a DN with ${username} in it");
        let group_keys = [
            ("groupSearchBaseDN", &self.group_search_base_dn),
            ("groupSearchFilter", &self.group_search_filter),
            ("groupNameAttribute", &self.group_name_attribute),
        ];
        if group_keys.iter().any(|(_, value)| value.is_set()) {
            for (key, value) in group_keys {
                at.key(key).expect(value.is_set(), "a value: the three group keys are set together or not at all");
            }
        }
    }
}
