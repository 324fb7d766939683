//! Wraps objects' data keys under master keys, or under a customer's own.
//!
//! A master key is in the config, in Vault or in the data folder, and its id is its name. No data key is cached, so
//! taking a master key away binds the next request.

mod generated;
mod keys;
mod vault;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};

pub use self::generated::{FILE as KEY_FILE, NAME as GENERATED_KEY};
pub use self::keys::{DataKey, WrappingKey};
use self::vault::Vault;
use crate::ambient::Entropy;
use crate::config::{KmsSettings, Settings};

pub struct Kms {
    local: BTreeMap<String, WrappingKey>,
    vault: Option<Vault>,
    default_key: String,
    entropy: Arc<dyn Entropy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrappedKey {
    pub key_id: String,
    pub sealed: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum KmsError {
    #[error("There is no key {0} in this server's key service.")]
    UnknownKey(String),
    #[error("The key service is unavailable: {0}")]
    Unavailable(String),
    #[error("The key {0} cannot open this object's data key.")]
    WrongKey(String),
}

impl Kms {
    /// Waits for no service, so a Vault that is down does not stop the start. With Vault it needs a tokio runtime.
    pub fn open(settings: &Settings, data: &Path, entropy: Arc<dyn Entropy>) -> anyhow::Result<Self> {
        let KmsSettings { mut keys, vault, default_key, .. } = settings.kms.clone();
        let is_in_vault = vault.as_ref().is_some_and(|vault| vault.has_key(GENERATED_KEY));
        ensure!(!is_in_vault, "the key name {GENERATED_KEY} is reserved; give the key in Vault another name");
        match (generated::read(data)?, keys.get(GENERATED_KEY)) {
            (Some(stored), Some(given)) => ensure!(
                stored.expose() == given.expose(),
                "kms.keys.{GENERATED_KEY} is not the key in {}; give it another name",
                data.join(generated::FILE).display()
            ),
            (Some(stored), None) => _ = keys.insert(GENERATED_KEY.to_owned(), stored),
            (None, None) if default_key.is_none() => {
                keys.insert(GENERATED_KEY.to_owned(), generated::create(data, &*entropy)?);
            }
            (None, _) => {}
        }
        Ok(Self {
            local: keys.into_iter().map(|(name, key)| (name, WrappingKey::new(key.expose()))).collect(),
            vault: vault.map(Vault::start).transpose().context("cannot use kms.vault")?,
            default_key: default_key.unwrap_or_else(|| GENERATED_KEY.to_owned()),
            entropy,
        })
    }

    /// For requests that name no key.
    pub fn default_key(&self) -> &str {
        &self.default_key
    }

    pub fn has_key(&self, id: &str) -> bool {
        self.local.contains_key(id) || self.vault_with(id).is_ok()
    }

    pub async fn wrap(&self, id: &str, key: &DataKey) -> Result<WrappedKey, KmsError> {
        let sealed = match self.local.get(id) {
            Some(master) => master.seal(key, &*self.entropy),
            None => self.vault_with(id)?.encrypt(id, key).await?,
        };
        Ok(WrappedKey { key_id: id.to_owned(), sealed })
    }

    pub async fn unwrap(&self, key: &WrappedKey) -> Result<DataKey, KmsError> {
        let opened = match self.local.get(&key.key_id) {
            Some(master) => master.open(&key.sealed),
            None => self.vault_with(&key.key_id)?.decrypt(&key.key_id, &key.sealed).await?,
        };
        opened.ok_or_else(|| KmsError::WrongKey(key.key_id.clone()))
    }

    fn vault_with(&self, id: &str) -> Result<&Vault, KmsError> {
        self.vault.as_ref().filter(|vault| vault.has_key(id)).ok_or_else(|| KmsError::UnknownKey(id.to_owned()))
    }
}
