//! The blocks that say who may call: `credential`, `openid`, `policy` and `ldapserverconfig`.
//!
//! Variables can complete each of them, so their rules are applied with the environment.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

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
    /// The provider's discovery document, in place of "jwks.url".
    pub discovery_url: SecretSource,
    /// A token's "iss". The default is the discovery document's issuer, or a URL that the key set lies under.
    pub issuer: String,
    /// A token's "aud" must hold one of these. The default is "stowd".
    pub audiences: Vec<String>,
    /// For logins to the console, whose client id is the first of "audiences". A public client has none.
    pub client_secret: SecretSource,
    /// What the console asks for beside "openid".
    pub scopes: Vec<String>,
    /// The signatures to accept. The default is all of them.
    pub algorithms: Vec<TokenAlgorithm>,
    /// The claim that names policies. The default is "policy", and an empty string means none.
    pub policy_claim: Option<String>,
    /// Policy names by claim and value, as in {"sub": {"alice": ["readonly"]}}.
    pub claim_policies: BTreeMap<String, PolicyMap>,
    /// The certificates to trust in place of the system's: a PEM file, or a folder of them.
    pub ca_file: String,
    /// A file with a bearer token for the provider, read again for each fetch.
    pub bearer_token_file: String,
}

/// The names of the policies that each key is given.
pub type PolicyMap = BTreeMap<String, Vec<String>>;

/// Only public-key signatures: a key set is public, so it cannot hold a shared secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum TokenAlgorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    ES512,
    EdDSA,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Jwks {
    /// The provider's key set, or its discovery document.
    pub url: SecretSource,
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
    pub url: SecretSource,
    /// The whole value of the Authorization header.
    pub auth_token: SecretSource,
    /// The certificates to trust in place of the system's: a PEM file, or a folder of them.
    pub ca_file: String,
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
    /// An account that searches for users and their groups, in place of "usernameFormat".
    #[serde(rename = "lookupBindDN")]
    pub lookup_bind_dn: String,
    pub lookup_bind_password: SecretSource,
    /// One or more DNs, with semicolons between them.
    #[serde(rename = "userDNSearchBaseDN")]
    pub user_dn_search_base_dn: String,
    /// With ${username} or %s in it.
    #[serde(rename = "userDNSearchFilter")]
    pub user_dn_search_filter: String,
    /// The three group keys are set together or not at all. With a lookup account, the attribute's default is "cn".
    #[serde(rename = "groupSearchBaseDN")]
    pub group_search_base_dn: String,
    pub group_search_filter: String,
    pub group_name_attribute: String,
    /// The certificates to trust in place of the system's: a PEM file, or a folder of them.
    pub ca_file: String,
    /// Policy names by user name or DN.
    pub user_policies: PolicyMap,
    /// Policy names by group name or DN.
    pub group_policies: PolicyMap,
}
