//! The remote targets with their secrets read, and this server's place among sites.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::blocks::sites::{Foreign, RemoteTarget, Site};
use super::error::ConfigError;
use super::overlay::Overlay;
use super::secret::Secret;

#[derive(Clone, Debug)]
pub struct RemoteTargetSettings {
    /// With no slash at the end.
    pub endpoint: String,
    /// May be empty.
    pub region: String,
    pub access_key: String,
    pub secret_key: Secret,
    pub ca_file: Option<PathBuf>,
    /// A certificate and its key.
    pub client_identity: Option<(PathBuf, PathBuf)>,
    /// Bytes a second.
    pub bandwidth: Option<u64>,
    pub health_interval: Option<Duration>,
}

/// A text that is not set is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SiteSettings {
    pub name: String,
    pub zone: String,
    pub subzone: String,
    pub primary: String,
    /// Each once, and never this site.
    pub peers: Vec<String>,
    pub foreign: Foreign,
    pub read_order: Vec<String>,
}

pub fn remote_targets(overlay: Overlay) -> Result<BTreeMap<String, RemoteTargetSettings>, ConfigError> {
    let blocks = overlay.file.config.remote_targets.iter();
    blocks.map(|(name, block)| Ok((name.clone(), remote_target(overlay, name, block)?))).collect()
}

fn remote_target(overlay: Overlay, name: &str, block: &RemoteTarget) -> Result<RemoteTargetSettings, ConfigError> {
    let [access_key, secret_key] = ["accessKey", "secretKey"].map(|key| format!("remoteTargets.{name}.{key}"));
    let access_key = overlay.secret(&access_key, &block.access_key, &[])?;
    Ok(RemoteTargetSettings {
        endpoint: block.endpoint.trim_end_matches('/').to_owned(),
        region: block.region.clone(),
        access_key: access_key.access_key()?,
        secret_key: overlay.secret(&secret_key, &block.secret_key, &[])?.required()?,
        ca_file: overlay.path(&block.ca_file),
        client_identity: overlay.path(&block.client_cert).zip(overlay.path(&block.client_key)),
        bandwidth: block.bandwidth.0,
        health_interval: block.health_interval.map(|interval| interval.0),
    })
}

pub fn site(block: &Site) -> Option<SiteSettings> {
    let mut peers = Vec::new();
    // Sites often share one template, which names them all.
    for peer in &block.peers {
        if *peer != block.name && !peers.contains(peer) {
            peers.push(peer.clone());
        }
    }
    block.is_set().then(|| SiteSettings {
        name: block.name.clone(),
        zone: block.zone.clone(),
        subzone: block.subzone.clone(),
        primary: block.primary.clone(),
        peers,
        foreign: block.foreign,
        read_order: block.read_order.clone(),
    })
}
