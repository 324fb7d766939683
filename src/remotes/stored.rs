//! What is stored about a target that was added by command: one row, under `R` and its name.
//!
//! Its secret key is encrypted like an object, under a data key of its own that a master key wraps.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use minicbor::{Decode, Encode};

use crate::ambient::Entropy;
use crate::config::{RemoteTargetSettings, Secret};
use crate::kms::{DataKey, Kms, KmsError, WrappedKey};
use crate::meta::{Key, records};

pub const PREFIX: u8 = b'R';

pub fn row(name: &str) -> Key {
    [&[PREFIX], name.as_bytes()].concat()
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StoredTarget {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub endpoint: String,
    #[n(2)]
    pub region: String,
    #[n(3)]
    pub access_key: String,
    #[n(4)]
    pub master_key: String,
    #[cbor(n(5), with = "minicbor::bytes")]
    pub data_key: Vec<u8>,
    #[cbor(n(6), with = "minicbor::bytes")]
    pub secret_key: Vec<u8>,
    #[n(7)]
    pub ca_file: Option<String>,
    #[n(8)]
    pub client_identity: Option<(String, String)>,
    #[n(9)]
    pub bandwidth: Option<u64>,
    #[n(10)]
    pub health_interval: Option<Duration>,
}

records!(StoredTarget => 1);

impl StoredTarget {
    pub async fn seal(
        name: &str,
        settings: &RemoteTargetSettings,
        kms: &Kms,
        entropy: &dyn Entropy,
    ) -> Result<Self, KmsError> {
        let (key, mut secret_key) = (DataKey::generate(entropy), settings.secret_key.expose().as_bytes().to_vec());
        let (cipher, nonce) = cipher(&key, name);
        cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut secret_key).expect("it is within the cipher's limit");
        let wrapped = kms.wrap(kms.default_key(), &key).await?;
        let text = |path: &std::path::PathBuf| path.to_string_lossy().into_owned();
        Ok(Self {
            name: name.to_owned(),
            endpoint: settings.endpoint.clone(),
            region: settings.region.clone(),
            access_key: settings.access_key.clone(),
            master_key: wrapped.key_id,
            data_key: wrapped.sealed,
            secret_key,
            ca_file: settings.ca_file.as_ref().map(text),
            client_identity: settings.client_identity.as_ref().map(|(cert, key)| (text(cert), text(key))),
            bandwidth: settings.bandwidth,
            health_interval: settings.health_interval,
        })
    }

    /// With a random secret key in place of the sealed one.
    pub(super) fn settings(&self, entropy: &dyn Entropy) -> RemoteTargetSettings {
        RemoteTargetSettings {
            endpoint: self.endpoint.clone(),
            region: self.region.clone(),
            access_key: self.access_key.clone(),
            secret_key: Secret::new(hex::encode(entropy.bytes::<32>())),
            ca_file: self.ca_file.as_ref().map(Into::into),
            client_identity: self.client_identity.as_ref().map(|(cert, key)| (cert.into(), key.into())),
            bandwidth: self.bandwidth,
            health_interval: self.health_interval,
        }
    }
}

/// A secret key, and the key service that can open it.
pub(super) struct Sealed(pub StoredTarget, pub Arc<Kms>);

impl Sealed {
    pub async fn open(&self) -> Result<Secret, String> {
        let Self(stored, kms) = self;
        let wrapped = WrappedKey { key_id: stored.master_key.clone(), sealed: stored.data_key.clone() };
        let key = kms.unwrap(&wrapped).await.map_err(|error| format!("its secret key cannot be opened: {error}"))?;
        let ((cipher, nonce), mut secret) = (cipher(&key, &stored.name), stored.secret_key.clone());
        let secret = cipher.open_in_place(nonce, Aad::empty(), &mut secret).map_err(|_| "its secret key is damaged")?;
        Ok(Secret::new(String::from_utf8_lossy(secret).into_owned()))
    }
}

/// The key seals one message, so its nonce can be fixed.
fn cipher(key: &DataKey, name: &str) -> (LessSafeKey, Nonce) {
    let key = UnboundKey::new(&AES_256_GCM_SIV, &key.derive("remote target", name.as_bytes()));
    (LessSafeKey::new(key.expect("the key has the cipher's length")), Nonce::assume_unique_for_key([0; 12]))
}
