//! A target's endpoint with its certificates, which are read again when they change. A bad renewal keeps the old ones.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::RemoteError;
use crate::config::RemoteTargetSettings;
use crate::outbound::s3::Endpoint;
use crate::outbound::{tls_config, tls_config_as, trusted_certificates, trusted_roots};

pub(super) struct Trust {
    url: String,
    ca_file: Option<PathBuf>,
    client_identity: Option<(PathBuf, PathBuf)>,
    /// A file that is missing at the start makes the target unreachable until it is there.
    endpoint: Mutex<Result<Arc<Endpoint>, String>>,
    /// Of what the files held when last read, so that bad ones are reported once.
    seen: Mutex<Option<[u8; 32]>>,
}

impl Trust {
    pub fn new(settings: &RemoteTargetSettings) -> Self {
        let trust = Self {
            url: settings.endpoint.clone(),
            ca_file: settings.ca_file.clone(),
            client_identity: settings.client_identity.clone(),
            endpoint: Mutex::new(Err(String::new())),
            seen: Mutex::default(),
        };
        trust.reload();
        trust
    }

    pub fn endpoint(&self) -> Result<Arc<Endpoint>, RemoteError> {
        self.endpoint.lock().clone().map_err(RemoteError::Unreachable)
    }

    pub fn has_files(&self) -> bool {
        self.ca_file.is_some() || self.client_identity.is_some()
    }

    /// Blocks. `None` if the files are as they were.
    pub fn reload(&self) -> Option<Result<(), String>> {
        let digest = Some(self.digest());
        if std::mem::replace(&mut *self.seen.lock(), digest) == digest {
            return None;
        }
        let loaded = self.load().map(Arc::new).map_err(|error| format!("{error:#}"));
        let mut endpoint = self.endpoint.lock();
        if loaded.is_ok() || endpoint.is_err() {
            endpoint.clone_from(&loaded);
        }
        Some(loaded.map(drop))
    }

    fn digest(&self) -> [u8; 32] {
        let mut hasher = Sha256::new();
        let authorities = self.ca_file.iter().flat_map(|path| trusted_certificates(Some(path))).flatten();
        authorities.for_each(|certificate| hasher.update(certificate));
        let identity = self.client_identity.iter().flat_map(|(cert, key)| [cert, key]);
        identity.flat_map(fs::read).for_each(|contents| hasher.update(contents));
        hasher.finalize().into()
    }

    fn load(&self) -> Result<Endpoint> {
        Endpoint::with_tls(&self.url, || {
            let roots = trusted_roots(self.ca_file.as_deref())?;
            ensure!(!roots.is_empty(), "this system has no certificate to trust: give the target a CA file");
            match &self.client_identity {
                Some((cert, key)) => tls_config_as(roots, cert, key),
                None => tls_config(roots),
            }
        })
    }
}
