//! The `pools` block, with its drives expanded and its secrets read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::blocks::storage::Pool;
use super::drives::Claims;
use super::error::ConfigError;
use super::overlay::Overlay;
use super::rules::Text;
use super::secret::Secret;

const DEFAULT_REGION: &str = "us-east-1";

#[derive(Clone, Debug)]
pub enum PoolSettings {
    /// Absolute and distinct, with ranges expanded.
    Drives(Vec<PathBuf>),
    Remote(RemoteSettings),
}

#[derive(Clone, Debug)]
pub struct RemoteSettings {
    /// As in `s3://bucket/prefix`, with no slash at the end. It holds no secret.
    pub url: String,
    pub service: RemoteService,
    /// On Azure, the container.
    pub bucket: String,
    /// May be empty, and has no slash at either end.
    pub prefix: String,
    /// With no slash at the end. `None` is the cloud's own.
    pub endpoint: Option<String>,
    /// The secret key on S3, the account's key on Azure, and the service account's JSON on GCS.
    pub secret_key: Secret,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemoteService {
    S3 { region: String, access_key: String },
    Gcs,
    Azure { account: String },
}

impl RemoteSettings {
    /// Two pools in one place would delete each other's blobs.
    fn shares_place_with(&self, other: &Self) -> bool {
        let is_same_account = !matches!(self.service, RemoteService::Azure { .. }) || self.service == other.service;
        self.url == other.url && self.endpoint == other.endpoint && is_same_account
    }
}

pub fn resolve(overlay: Overlay, claims: &mut Claims) -> Result<BTreeMap<String, PoolSettings>, ConfigError> {
    let mut pools = BTreeMap::new();
    for (name, pool) in &overlay.file.config.pools {
        let key = format!("pools.{name}");
        let settings = if pool.url.is_set() {
            let remote = remote(overlay, &key, pool)?;
            let is_twin = |pool: &_| matches!(pool, PoolSettings::Remote(other) if remote.shares_place_with(other));
            if let Some((twin, _)) = pools.iter().find(|(_, pool)| is_twin(pool)) {
                let message = format!("pools.{twin} is in the same place; give each pool a prefix of its own");
                return Err(overlay.error(&format!("{key}.url"), &message));
            }
            PoolSettings::Remote(remote)
        } else {
            let drives = claims.claim(&key, &pool.drives, overlay.file.folder());
            PoolSettings::Drives(drives.map_err(|message| overlay.error(&format!("{key}.drives"), &message))?)
        };
        pools.insert(name.clone(), settings);
    }
    Ok(pools)
}

fn remote(overlay: Overlay, key: &str, pool: &Pool) -> Result<RemoteSettings, ConfigError> {
    let [access_key, secret_key] = ["accessKey", "secretKey"].map(|name| format!("{key}.{name}"));
    let access_key = overlay.secret(&access_key, &pool.access_key, &[])?;
    let secret_key = overlay.secret(&secret_key, &pool.secret_key, &[])?;
    let (scheme, bucket, prefix) = pool.place();
    let service = match scheme.as_str() {
        "gs" => {
            let is_account = |text: &str| {
                let account: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
                ["private_key", "private_key_id", "client_email"].iter().all(|name| account[name].is_string())
            };
            secret_key.such_that(is_account, "the JSON key of a service account")?;
            RemoteService::Gcs
        }
        "az" => {
            let is_account = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
            RemoteService::Azure { account: access_key.such_that(is_account, "the name of a storage account")? }
        }
        _ => RemoteService::S3 {
            region: if pool.region.is_set() { &pool.region } else { DEFAULT_REGION }.to_owned(),
            access_key: access_key.access_key()?,
        },
    };
    Ok(RemoteSettings {
        url: format!("{scheme}://{bucket}/{prefix}").trim_end_matches('/').to_owned(),
        service,
        bucket: bucket.to_owned(),
        prefix: prefix.to_owned(),
        endpoint: pool.endpoint.is_set().then(|| pool.endpoint.trim_end_matches('/').to_owned()),
        secret_key: secret_key.required()?,
        ca_file: overlay.path(&pool.ca_file),
    })
}
