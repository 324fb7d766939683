//! Master keys in Vault's transit engine. They never leave it: each data key is sent there to be wrapped or opened.

mod session;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use self::session::{CallError, Session};
use super::{DataKey, KmsError};
use crate::config::VaultSettings;
use crate::outbound::OutboundError;

/// "stowd" in base64. A key made with `derived=true` needs a context, and other keys ignore it.
const CONTEXT: &str = "c3Rvd2Q=";

pub struct Vault {
    settings: VaultSettings,
    session: Arc<Session>,
    _renewal: AbortOnDropHandle<()>,
}

#[derive(Deserialize)]
struct Answer<T> {
    data: T,
}

#[derive(Deserialize)]
struct Encrypted {
    ciphertext: String,
}

#[derive(Deserialize)]
struct Decrypted {
    plaintext: String,
}

impl Vault {
    pub fn start(settings: VaultSettings) -> anyhow::Result<Self> {
        let session = Arc::new(Session::new(&settings)?);
        let renewal = tokio::spawn(session.clone().keep_alive());
        Ok(Self { settings, session, _renewal: AbortOnDropHandle::new(renewal) })
    }

    pub fn has_key(&self, name: &str) -> bool {
        self.settings.has_key(name)
    }

    pub async fn encrypt(&self, name: &str, key: &DataKey) -> Result<Vec<u8>, KmsError> {
        let version = self.settings.version.filter(|_| name == self.settings.key).unwrap_or(0);
        let body = json!({"plaintext": BASE64_STANDARD.encode(key.0), "context": CONTEXT, "key_version": version});
        match self.transit("encrypt", name, &body).await {
            Ok(Encrypted { ciphertext }) => Ok(ciphertext.into_bytes()),
            Err(error) => Err(unavailable("encrypt", name, &error)),
        }
    }

    /// `None` if Vault says that this key, in the versions that it still allows, did not make `sealed`.
    pub async fn decrypt(&self, name: &str, sealed: &[u8]) -> Result<Option<DataKey>, KmsError> {
        let Ok(ciphertext) = str::from_utf8(sealed) else { return Ok(None) };
        match self.transit("decrypt", name, &json!({"ciphertext": ciphertext, "context": CONTEXT})).await {
            Ok(Decrypted { plaintext }) => {
                Ok(BASE64_STANDARD.decode(plaintext).ok().and_then(|bytes| bytes.try_into().ok()).map(DataKey))
            }
            Err(CallError::Call(OutboundError::Status(StatusCode::BAD_REQUEST))) => Ok(None),
            Err(error) => Err(unavailable("decrypt", name, &error)),
        }
    }

    async fn transit<T: DeserializeOwned>(&self, verb: &str, name: &str, body: &Value) -> Result<T, CallError> {
        let path = format!("{}/{verb}/{name}", self.settings.mount);
        self.session.call(&path, body).await.map(|answer: Answer<T>| answer.data)
    }
}

fn unavailable(verb: &str, name: &str, error: &CallError) -> KmsError {
    KmsError::Unavailable(match error {
        CallError::Login(error) => format!("cannot log in to Vault: {error}"),
        CallError::Call(error) => format!("Vault cannot {verb} with the key {name}: {error}"),
    })
}
