//! The `openid`, `ldapserverconfig` and `policy.opa` blocks, with their variables applied and their secrets read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::address::is_remote_address;
use super::blocks::identity::{PolicyMap, TokenAlgorithm};
use super::error::ConfigError;
use super::overlay::{Field, Overlay};
use super::secret::Secret;
use super::values::{SessionLength, Spelled};

const DEFAULT_AUDIENCE: &str = "stowd";
const LDAPS_PORT: u16 = 636;

#[derive(Clone, Debug)]
pub struct OpenIdSettings {
    /// Of a key set or a discovery document.
    pub url: Secret,
    pub issuer: Option<String>,
    /// Never empty.
    pub audiences: Vec<String>,
    /// Whether `url` is that of a discovery document, which says where a browser logs in.
    pub has_discovery: bool,
    pub client_secret: Option<Secret>,
    pub scopes: Vec<String>,
    /// Empty allows all.
    pub algorithms: Vec<TokenAlgorithm>,
    pub policy_claim: Option<String>,
    pub claim_policies: BTreeMap<String, PolicyMap>,
    pub ca_file: Option<PathBuf>,
    pub bearer_token_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct LdapSettings {
    /// HOST:PORT.
    pub address: String,
    /// Empty if there is a `user_search`.
    pub username_format: String,
    pub user_search: Option<UserSearch>,
    pub group_search: Option<GroupSearch>,
    pub session_length: Option<Duration>,
    pub user_policies: PolicyMap,
    pub group_policies: PolicyMap,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct UserSearch {
    pub bind_dn: String,
    pub bind_password: Secret,
    pub bases: Vec<String>,
    pub filter: String,
}

#[derive(Clone, Debug)]
pub struct GroupSearch {
    pub bases: Vec<String>,
    pub filter: String,
    pub name_attribute: String,
}

#[derive(Clone, Debug)]
pub struct OpaSettings {
    pub url: Secret,
    pub authorization: Option<Secret>,
    pub ca_file: Option<PathBuf>,
}

pub fn openid(overlay: Overlay, warnings: &mut Vec<String>) -> Result<Option<OpenIdSettings>, ConfigError> {
    let (block, env) = (&overlay.file.config.openid, overlay.env);
    if env.switch("MINIO_IDENTITY_OPENID_ENABLE")? == Some(false) {
        return Ok(None);
    }
    let discovery =
        overlay.secret("openid.discoveryUrl", &block.discovery_url, &["MINIO_IDENTITY_OPENID_CONFIG_URL"])?;
    let jwks = overlay.secret("openid.jwks.url", &block.jwks.url, &["MINIO_IAM_JWKS_URL"])?;
    let has_discovery = discovery.is_set() && (discovery.is_from_variable() || !jwks.is_set());
    let url = match (discovery.is_set(), jwks.is_set()) {
        (false, false) => return Ok(None),
        (true, false) => discovery,
        (false, true) => jwks,
        (true, true) if discovery.is_from_variable() => discovery,
        (true, true) if jwks.is_from_variable() => jwks,
        (true, true) => return Err(discovery.error(r#"expected either this key or "openid.jwks.url", not both"#)),
    };

    let mut audiences = match env.get("MINIO_IDENTITY_OPENID_CLIENT_ID")? {
        Some(client) => vec![client.to_owned()],
        None => block.audiences.clone(),
    };
    if audiences.is_empty() {
        let message = format!(
            "not set, so only tokens for the audience \"{DEFAULT_AUDIENCE}\" are accepted; name your client's id here \
             (in version 34) or in the variable MINIO_IDENTITY_OPENID_CLIENT_ID"
        );
        warnings.push(overlay.error("openid.audiences", &message).to_string());
        audiences.push(DEFAULT_AUDIENCE.to_owned());
    }
    let claim = env.get("MINIO_IDENTITY_OPENID_CLAIM_NAME")?.or(block.policy_claim.as_deref()).unwrap_or("policy");
    let prefix = env.get("MINIO_IDENTITY_OPENID_CLAIM_PREFIX")?.unwrap_or_default();
    let secret =
        overlay.secret("openid.clientSecret", &block.client_secret, &["MINIO_IDENTITY_OPENID_CLIENT_SECRET"])?;
    let scopes: Vec<_> = env.list("MINIO_IDENTITY_OPENID_SCOPES")?.into_iter().map(String::from).collect();
    Ok(Some(OpenIdSettings {
        has_discovery,
        client_secret: secret.header()?,
        scopes: if scopes.is_empty() { block.scopes.clone() } else { scopes },
        url: url.http_url()?,
        issuer: Some(block.issuer.clone()).filter(|issuer| !issuer.is_empty()),
        audiences,
        algorithms: block.algorithms.clone(),
        policy_claim: (!claim.is_empty()).then(|| [prefix, claim].concat()),
        claim_policies: block.claim_policies.clone(),
        ca_file: overlay.path(&block.ca_file),
        bearer_token_file: overlay.path(&block.bearer_token_file),
    }))
}

pub fn ldap(overlay: Overlay, warnings: &mut Vec<String>) -> Result<Option<LdapSettings>, ConfigError> {
    let (config, env) = (&overlay.file.config, overlay.env);
    let block = &config.ldapserverconfig;
    let address =
        overlay.text("ldapserverconfig.serverAddr", &block.server_addr, &["MINIO_IDENTITY_LDAP_SERVER_ADDR"])?;
    if !env.switch("MINIO_IDENTITY_LDAP_ENABLE")?.unwrap_or(block.enabled || address.is_set()) {
        return Ok(None);
    }
    let format = &block.username_format;
    let format = overlay.text("ldapserverconfig.usernameFormat", format, &["MINIO_IDENTITY_LDAP_USERNAME_FORMAT"])?;
    let expiry = overlay.text("ldapserverconfig.stsExpiryDuration", "", &["MINIO_IDENTITY_LDAP_STS_EXPIRY"])?;
    let user_search = user_search(overlay)?;
    let with_port =
        |text: &str| [text.to_owned(), format!("{text}:{LDAPS_PORT}")].into_iter().find(|it| is_remote_address(it));
    let settings = LdapSettings {
        address: match user_search {
            Some(_) => address.parse(with_port, "HOST or HOST:PORT")?,
            None => address.such_that(is_remote_address, "HOST:PORT")?,
        },
        username_format: match user_search {
            Some(_) => format.such_that(str::is_empty, "either this or a lookup account, not both")?,
            None => format.such_that(|text| text.contains("${username}"), "a DN with ${username} in it")?,
        },
        group_search: group_search(overlay, user_search.is_some())?,
        user_search,
        session_length: expiry.parse(SessionLength::parse, SessionLength::EXPECTED)?.0.or(block.sts_expiry_duration.0),
        user_policies: block.user_policies.clone(),
        group_policies: block.group_policies.clone(),
        ca_file: overlay.path(&block.ca_file),
    };
    if settings.group_search.is_none() && !settings.group_policies.is_empty() {
        return Err(overlay.error("ldapserverconfig.groupPolicies", "expected a group search to find the groups"));
    }
    if settings.user_policies.is_empty() && settings.group_policies.is_empty() && opa(overlay)?.is_none() {
        let message = "no user gets a policy; set userPolicies or groupPolicies (in version 34)";
        warnings.push(overlay.error("ldapserverconfig", message).to_string());
    }
    Ok(Some(settings))
}

fn user_search(overlay: Overlay) -> Result<Option<UserSearch>, ConfigError> {
    let block = &overlay.file.config.ldapserverconfig;
    let dn = overlay.text(
        "ldapserverconfig.lookupBindDN",
        &block.lookup_bind_dn,
        &["MINIO_IDENTITY_LDAP_LOOKUP_BIND_DN"],
    )?;
    let password = overlay.secret(
        "ldapserverconfig.lookupBindPassword",
        &block.lookup_bind_password,
        &["MINIO_IDENTITY_LDAP_LOOKUP_BIND_PASSWORD"],
    )?;
    let base = overlay.text(
        "ldapserverconfig.userDNSearchBaseDN",
        &block.user_dn_search_base_dn,
        &["MINIO_IDENTITY_LDAP_USER_DN_SEARCH_BASE_DN"],
    )?;
    let filter = overlay.text(
        "ldapserverconfig.userDNSearchFilter",
        &block.user_dn_search_filter,
        &["MINIO_IDENTITY_LDAP_USER_DN_SEARCH_FILTER"],
    )?;
    if [&dn, &password, &base, &filter].iter().all(|field| !field.is_set()) {
        return Ok(None);
    }
    let names_user = |text: &String| text.contains("${username}") && !text.contains("${usernamedn}");
    Ok(Some(UserSearch {
        bind_dn: dn.required()?.expose().to_owned(),
        bind_password: password.required()?,
        bases: bases(&base)?,
        filter: filter
            .parse(|text| search_filter(text).filter(names_user), "an LDAP filter with %s or ${username} in it")?,
    }))
}

fn bases(field: &Field) -> Result<Vec<String>, ConfigError> {
    let split = |text: &str| text.split(';').map(str::trim).filter(|dn| !dn.is_empty()).map(String::from).collect();
    field.parse(|text| Some(split(text)).filter(|dns: &Vec<_>| !dns.is_empty()), "a DN, or several with semicolons")
}

/// MinIO's newer placeholders become the older ones.
fn search_filter(text: &str) -> Option<String> {
    Some(text.replace("%s", "${username}").replace("%d", "${usernamedn}")).filter(|it| ldap3::parse_filter(it).is_ok())
}

fn group_search(overlay: Overlay, has_lookup: bool) -> Result<Option<GroupSearch>, ConfigError> {
    let block = &overlay.file.config.ldapserverconfig;
    let base = overlay.text(
        "ldapserverconfig.groupSearchBaseDN",
        &block.group_search_base_dn,
        &["MINIO_IDENTITY_LDAP_GROUP_SEARCH_BASE_DN"],
    )?;
    let filter = overlay.text(
        "ldapserverconfig.groupSearchFilter",
        &block.group_search_filter,
        &["MINIO_IDENTITY_LDAP_GROUP_SEARCH_FILTER"],
    )?;
    let is_implied = has_lookup && base.is_set() && block.group_name_attribute.is_empty();
    let attribute = overlay.text(
        "ldapserverconfig.groupNameAttribute",
        if is_implied { "cn" } else { &block.group_name_attribute },
        &["MINIO_IDENTITY_LDAP_GROUP_NAME_ATTRIBUTE"],
    )?;
    let fields = [&base, &filter, &attribute];
    match fields.iter().find(|field| !field.is_set()) {
        _ if fields.iter().all(|field| !field.is_set()) => Ok(None),
        Some(missing) => Err(missing.error("expected a value, as the three group keys are set together")),
        None => Ok(Some(GroupSearch {
            bases: bases(&base)?,
            filter: filter.parse(search_filter, "an LDAP filter")?,
            name_attribute: attribute.as_str().to_owned(),
        })),
    }
}

pub fn opa(overlay: Overlay) -> Result<Option<OpaSettings>, ConfigError> {
    const URLS: &[&str] = &["MINIO_POLICY_PLUGIN_URL", "MINIO_POLICY_OPA_URL", "MINIO_IAM_OPA_URL"];
    const TOKENS: &[&str] =
        &["MINIO_POLICY_PLUGIN_AUTH_TOKEN", "MINIO_POLICY_OPA_AUTH_TOKEN", "MINIO_IAM_OPA_AUTHTOKEN"];
    let block = &overlay.file.config.policy.opa;
    let url = overlay.secret("policy.opa.url", &block.url, URLS)?;
    if !url.is_set() {
        return Ok(None);
    }
    Ok(Some(OpaSettings {
        url: url.http_url()?,
        authorization: overlay.secret("policy.opa.authToken", &block.auth_token, TOKENS)?.header()?,
        ca_file: overlay.path(&block.ca_file),
    }))
}
