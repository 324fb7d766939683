//! The `kms` block with its variables applied and its secrets read. Every key has a name of its own, and the default
//! is one of them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::error::ConfigError;
use super::overlay::Overlay;
use super::secret::{Secret, SecretSource};

#[derive(Clone, Debug, Default)]
pub struct KmsSettings {
    pub keys: BTreeMap<String, MasterKey>,
    pub vault: Option<VaultSettings>,
    /// `None` leaves it to a generated key.
    pub default_key: Option<String>,
    pub auto_encryption: Option<AutoEncryption>,
}

/// How an upload is encrypted if neither it nor its bucket asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoEncryption {
    S3,
    Kms,
}

#[derive(Clone, Debug)]
pub struct VaultSettings {
    pub endpoint: Secret,
    pub role_id: Secret,
    pub secret_id: Secret,
    pub key: String,
    /// The version of `key` that wraps. `None` is the newest.
    pub version: Option<u64>,
    pub other_keys: Vec<String>,
    pub mount: String,
    pub namespace: Option<Secret>,
    pub ca_file: Option<PathBuf>,
}

impl VaultSettings {
    pub fn has_key(&self, name: &str) -> bool {
        self.key == name || self.other_keys.iter().any(|other| other == name)
    }
}

#[derive(Clone)]
pub struct MasterKey([u8; 32]);

impl MasterKey {
    pub(super) const EXPECTED: &str = "the base64 of 32 bytes";

    pub fn from_base64(text: &str) -> Option<Self> {
        BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(Self)
    }

    fn from_hex(text: &str) -> Option<Self> {
        hex::decode(text).ok()?.try_into().ok().map(Self)
    }

    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}

pub const KEY_NAME: &str = "a name of 1 to 256 printable ASCII characters, with no spaces";
pub const TRANSIT_NAME: &str = "a name of letters, digits, '-', '_' and '.'";

/// A key's name is sent back in a header.
pub fn is_key_name(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A transit key's name also becomes one segment of a URL.
pub fn is_transit_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    is_key_name(text) && !text.starts_with('.') && text.chars().all(is_plain)
}

pub fn resolve(overlay: Overlay, warnings: &mut Vec<String>) -> Result<KmsSettings, ConfigError> {
    let block = &overlay.file.config.kms;
    let given = key_in_variable(overlay)?;
    let mut keys = keys_in_file(overlay, given.as_ref().map(|(name, _)| name.as_str()))?;
    keys.extend(given.clone());
    let vault = vault(overlay)?;
    let in_vault = |name: &str| vault.as_ref().is_some_and(|vault| vault.has_key(name));
    if let Some(name) = keys.keys().find(|name| in_vault(name)) {
        return Err(overlay.error("kms.keys", &format!("{name} is also the name of a key in Vault; rename one")));
    }

    let named = Some(block.default_key.clone()).filter(|name| !name.is_empty());
    if named.as_ref().is_some_and(|name| !keys.contains_key(name) && !in_vault(name)) {
        return Err(overlay.error("kms.defaultKey", r#"expected a name in "kms.keys", or a key of "kms.vault""#));
    }
    let default_key = named
        .or_else(|| vault.as_ref().map(|vault| vault.key.clone()))
        .or(given.map(|(name, _)| name))
        .or_else(|| keys.keys().next().filter(|_| keys.len() == 1).cloned());
    if default_key.is_none() && !keys.is_empty() {
        let message = "not set, so requests that name no key use one that is generated and kept in the data folder";
        warnings.push(overlay.error("kms.defaultKey", message).to_string());
    }
    let if_on = |name, method| Ok::<_, ConfigError>((overlay.env.switch(name)? == Some(true)).then_some(method));
    let auto_encryption = if_on("MINIO_KMS_AUTO_ENCRYPTION", AutoEncryption::Kms)?
        .or(if_on("MINIO_SSE_AUTO_ENCRYPTION", AutoEncryption::S3)?);
    Ok(KmsSettings { keys, vault, default_key, auto_encryption })
}

fn keys_in_file(overlay: Overlay, replaced: Option<&str>) -> Result<BTreeMap<String, MasterKey>, ConfigError> {
    let Overlay { file, env } = overlay;
    let in_use = file.config.kms.keys.iter().filter(|(name, _)| Some(name.as_str()) != replaced);
    file.check(|root| {
        let read = in_use.filter_map(|(name, source)| {
            let at = root.key("kms").key("keys").key(name);
            let text = source.read(file.folder(), env).map_err(|message| at.report(message)).ok()?;
            let key = MasterKey::from_base64(text.expose());
            at.expect(key.is_some(), MasterKey::EXPECTED);
            Some((name.clone(), key?))
        });
        read.collect()
    })
}

fn key_in_variable(Overlay { env, .. }: Overlay) -> Result<Option<(String, MasterKey)>, ConfigError> {
    const NAMES: [&str; 3] = ["MINIO_KMS_SECRET_KEY", "MINIO_KMS_SECRET_KEY_FILE", "MINIO_SSE_MASTER_KEY"];
    let Some((variable, value)) = env.first(&NAMES)? else { return Ok(None) };
    let fail = |message: &str| ConfigError::in_variable(variable, message);
    // Picking one would leave the objects under the other unreadable.
    if let Some(other) = NAMES.iter().find(|name| **name != variable && env.matching(name).next().is_some()) {
        return Err(fail(&format!("{other} is set too; set only one, and put further keys in kms.keys")));
    }
    let text = match variable.ends_with("_FILE") {
        true => SecretSource::File(value.into()).read(Path::new(""), env).map_err(|message| fail(&message))?,
        false => Secret::new(value.to_owned()),
    };
    let (name, key) = text.expose().split_once(':').unwrap_or_default();
    let (key, form) = match variable {
        "MINIO_SSE_MASTER_KEY" => (MasterKey::from_hex(key), "64 hex digits"),
        _ => (MasterKey::from_base64(key), MasterKey::EXPECTED),
    };
    let key = key.filter(|_| is_key_name(name)).ok_or_else(|| fail(&format!("expected a name, a colon and {form}")))?;
    Ok(Some((name.to_owned(), key)))
}

fn vault(overlay: Overlay) -> Result<Option<VaultSettings>, ConfigError> {
    let block = &overlay.file.config.kms.vault;
    let (approle, written_version) = (&block.auth.approle, block.key_id.version.to_string());
    let endpoint = overlay.secret("kms.vault.endpoint", &block.endpoint, &["MINIO_SSE_VAULT_ENDPOINT"])?;
    let kind = overlay.text("kms.vault.auth.type", &block.auth.kind, &["MINIO_SSE_VAULT_AUTH_TYPE"])?;
    let role_id = overlay.secret("kms.vault.auth.approle.id", &approle.id, &["MINIO_SSE_VAULT_APPROLE_ID"])?;
    let secret_id =
        overlay.secret("kms.vault.auth.approle.secret", &approle.secret, &["MINIO_SSE_VAULT_APPROLE_SECRET"])?;
    let key = overlay.text("kms.vault.key-id.name", &block.key_id.name, &["MINIO_SSE_VAULT_KEY_NAME"])?;
    let version = overlay.text("kms.vault.key-id.version", &written_version, &["MINIO_SSE_VAULT_KEY_VERSION"])?;
    let version = Some(version.parse(|text| text.parse::<u64>().ok(), "a whole number, 0 or more")?).filter(|n| *n > 0);
    let is_set = [&endpoint, &kind, &role_id, &secret_id, &key].iter().any(|field| field.is_set());
    if !is_set && version.is_none() && block.other_keys.is_empty() {
        return Ok(None);
    }

    let endpoint = endpoint.http_url()?;
    // The AppRole variables already say which kind of login it is.
    let is_implied = |text: &str| text.is_empty() && role_id.is_from_variable();
    kind.such_that(|text| text.eq_ignore_ascii_case("approle") || is_implied(text), r#""approle""#)?;
    let mount = if block.mount.is_empty() { "transit" } else { block.mount.trim_matches('/') };
    let mount = overlay.text("kms.vault.mount", mount, &[])?;
    Ok(Some(VaultSettings {
        endpoint,
        role_id: role_id.required()?,
        secret_id: secret_id.required()?,
        key: key.such_that(is_transit_name, TRANSIT_NAME)?,
        version,
        other_keys: block.other_keys.clone(),
        mount: mount.such_that(|path| path.split('/').all(is_transit_name), "a path such as transit")?,
        namespace: overlay.text("kms.vault.namespace", &block.namespace, &["MINIO_SSE_VAULT_NAMESPACE"])?.header()?,
        ca_file: overlay.text("kms.vault.caFile", &block.ca_file, &["MINIO_SSE_VAULT_CAPATH"])?.path(),
    }))
}
