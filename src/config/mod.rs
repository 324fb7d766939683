//! The versioned server config: a JSON file of version 2 to 34, and the environment over it.
//!
//! A file is parsed (`parse`), upgraded (`upgrade`), typed (`decode`, `blocks`) and checked (`rules`), and then merged
//! with the environment into `Settings`. Messages name the key and line as the user wrote them, and never hold a secret.

mod address;
pub mod blocks;
mod cache;
mod compress;
mod credential;
mod database;
mod decode;
mod document;
mod drives;
mod environment;
mod error;
mod events;
mod file;
mod identities;
mod loggers;
mod master_keys;
mod migrate;
mod minio;
mod outline;
mod overlay;
mod parse;
mod pools;
mod providers;
mod rules;
mod secret;
mod settings;
mod sites;
mod source;
mod storage;
mod text;
mod unbuilt;
mod upgrade;
pub mod values;

use std::path::Path;

pub use self::identities::{Identities, ProvisionedAccount, ProvisionedUser};
pub use address::{is_origin, parse_address, parse_network};
pub use blocks::identity::{PolicyMap, TokenAlgorithm};
pub use blocks::provision::BucketSeed;
pub use blocks::rates::RateLimits;
pub use blocks::sites::{Foreign, TARGET_NAME, is_target_name};
pub use blocks::storage::{CLASS_NAMES, DEFAULT_BACKUP_KEEP};
pub use cache::CacheSettings;
pub use compress::CompressSettings;
pub use credential::Credential;
pub use database::{DatabaseServer, DatabaseSettings};
pub use environment::Environment;
pub use error::ConfigError;
pub use events::{EventSettings, TargetKind, TargetSettings};
pub use loggers::{Feed, LoggerSettings};
pub use master_keys::{AutoEncryption, KmsSettings, MasterKey, VaultSettings};
pub use migrate::Migration;
pub use minio::command::ServerCommand;
pub use outline::Outline;
pub use pools::{PoolSettings, RemoteService, RemoteSettings};
pub use providers::{GroupSearch, LdapSettings, OpaSettings, OpenIdSettings, UserSearch};
pub use secret::{Secret, SecretSource};
pub use settings::{Limits, Loaded, LogSettings, MetaEngine, Settings, TlsFiles};
pub use sites::{RemoteTargetSettings, SiteSettings};
pub use source::Source;
pub use storage::{BackupSettings, DEFAULT_POOL, Parities, ScrubSettings, StorageSettings};

use crate::ambient::{Clock, System};
use file::ConfigFile;

/// Reads the file, if there is one, and applies the environment over it.
pub fn load(file: Option<&Path>, env: &Environment) -> Result<Loaded, ConfigError> {
    load_with_clock(file, env, &System)
}

/// As `load`, with the clock that decides whether the root credential has expired.
pub fn load_with_clock(file: Option<&Path>, env: &Environment, clock: &dyn Clock) -> Result<Loaded, ConfigError> {
    read(file, env, None, clock).map(|(_, loaded)| loaded)
}

fn read(
    file: Option<&Path>,
    env: &Environment,
    command: Option<&ServerCommand>,
    clock: &dyn Clock,
) -> Result<(ConfigFile, Loaded), ConfigError> {
    let mut file = file.map(ConfigFile::read).transpose()?.unwrap_or_default();
    unbuilt::refuse(env)?;
    command.iter().try_for_each(|command| command.add_pool(&mut file))?;
    let mut loaded = settings::resolve(&file, env, clock.now())?;
    command.iter().try_for_each(|command| command.apply(&file, env, &mut loaded))?;
    Ok((file, loaded))
}

/// The JSON Schema of the current version.
pub fn schema() -> String {
    format!("{:#}\n", schemars::schema_for!(blocks::Config).as_value())
}
