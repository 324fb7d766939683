//! Wraps objects' data keys under master keys, or under a customer's own.

use std::path::Path;
use std::sync::Arc;

use crate::ambient::Entropy;

pub struct Kms {}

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
    pub fn open(_: &crate::config::Settings, _: &Path, _: Arc<dyn Entropy>) -> anyhow::Result<Self> {
        Ok(Self {})
    }
    pub fn default_key(&self) -> &str {
        "stowd"
    }
    pub fn has_key(&self, id: &str) -> bool {
        id == "stowd"
    }
    pub async fn wrap(&self, id: &str, _: &DataKey) -> Result<WrappedKey, KmsError> {
        Err(KmsError::UnknownKey(id.into()))
    }
    pub async fn unwrap(&self, key: &WrappedKey) -> Result<DataKey, KmsError> {
        Err(KmsError::UnknownKey(key.key_id.clone()))
    }
}

mod keys;
pub use keys::{DataKey, WrappingKey};
