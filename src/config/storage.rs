//! Where and how objects are kept: pools, classes, the cache, compression, the scrub and backups.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::blocks::storage::Scrub;
use super::cache::{self, CacheSettings};
use super::compress::{self, CompressSettings};
use super::drives::Claims;
use super::error::ConfigError;
use super::overlay::{Field, Overlay};
use super::pools::{self, PoolSettings};
use super::values::{Parity, Spelled};
use crate::limits::MIB;

/// The pool of every class that names no other. If the config has none of this name, it is the data folder.
pub const DEFAULT_POOL: &str = "default";

const MOST_PARITY: usize = 8;

const BUILT_IN_CLASSES: [&str; 2] = ["STANDARD", "REDUCED_REDUNDANCY"];

#[derive(Clone, Debug, Default)]
pub struct StorageSettings {
    pub pools: BTreeMap<String, PoolSettings>,
    /// The pool of each class that the config names.
    pub classes: BTreeMap<String, String>,
    pub parities: Parities,
    pub cache: Option<CacheSettings>,
    pub compress: Option<CompressSettings>,
    pub scrub: ScrubSettings,
    pub backup: Option<BackupSettings>,
    /// Whether a pool opens with fewer drives than it needs. Only a flag sets it.
    pub accepts_lost_drives: bool,
}

impl StorageSettings {
    /// The name of the pool that holds a class, if the server has the class.
    pub fn pool_of(&self, class: &str) -> Option<&str> {
        self.classes.get(class).map(String::as_str).or(BUILT_IN_CLASSES.contains(&class).then_some(DEFAULT_POOL))
    }

    pub fn writes_to_data_folder(&self) -> bool {
        let mut classes = self.classes.keys().map(String::as_str).chain(BUILT_IN_CLASSES);
        !self.pools.contains_key(DEFAULT_POOL) && classes.any(|class| self.pool_of(class) == Some(DEFAULT_POOL))
    }
}

/// `None` leaves one to the number of drives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parities {
    pub standard: Option<u16>,
    pub reduced: Option<u16>,
}

impl Parities {
    /// The parity shards of a stripe over this many drives.
    pub fn of(self, drives: usize, is_reduced: bool) -> usize {
        let standard = self.standard.map_or((drives / 2).min(4), usize::from).min(drives / 2).min(MOST_PARITY);
        if is_reduced { self.reduced.map_or(1, usize::from).min(standard) } else { standard }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ScrubSettings {
    /// From the end of one pass to the start of the next. `None` leaves passes to the operator.
    pub every: Option<Duration>,
    pub bytes_per_second: u64,
}

impl Default for ScrubSettings {
    fn default() -> Self {
        Self::from(&Scrub::default())
    }
}

impl From<&Scrub> for ScrubSettings {
    fn from(block: &Scrub) -> Self {
        Self { every: block.every.0, bytes_per_second: block.mib_per_second * MIB }
    }
}

#[derive(Clone, Debug)]
pub struct BackupSettings {
    pub folder: PathBuf,
    pub every: Duration,
    pub keep: Duration,
}

pub fn resolve(overlay: Overlay, warnings: &mut Vec<String>) -> Result<StorageSettings, ConfigError> {
    let config = &overlay.file.config;
    let mut claims = Claims::default();
    let pools = pools::resolve(overlay, &mut claims)?;
    let cache = cache::resolve(overlay, &mut claims, warnings)?;
    if cache.is_some() && !pools.values().any(|pool| matches!(pool, PoolSettings::Remote(_))) {
        warnings.push(overlay.error("cache", "no effect: only remote pools are cached, and there is none").to_string());
    }
    let drives = match pools.get(DEFAULT_POOL) {
        Some(PoolSettings::Drives(drives)) => drives.len(),
        _ => 0,
    };
    Ok(StorageSettings {
        pools,
        classes: config.storageclass.classes.iter().map(|(name, class)| (name.clone(), class.pool.clone())).collect(),
        parities: parities(overlay, drives)?,
        cache,
        compress: compress::resolve(overlay)?,
        scrub: ScrubSettings::from(&config.scrub),
        backup: (!config.backup.folder.is_empty()).then(|| BackupSettings {
            folder: overlay.file.folder().join(&config.backup.folder),
            every: config.backup.every(),
            keep: config.backup.keep(),
        }),
        accepts_lost_drives: false,
    })
}

/// `drives` are those of the default pool. Other pools take as much of the parity as fits them.
fn parities(overlay: Overlay, drives: usize) -> Result<Parities, ConfigError> {
    let block = &overlay.file.config.storageclass;
    let field = |key, written: Parity, variables| {
        overlay.text(key, &format!("EC:{}", written.0.unwrap_or_default()), variables)
    };
    let standard = field("storageclass.standard", block.standard, &["MINIO_STORAGE_CLASS_STANDARD"])?;
    let reduced = field("storageclass.rrs", block.rrs, &["MINIO_STORAGE_CLASS_RRS"])?;
    let parse = |field: &Field| field.parse(Parity::parse, Parity::EXPECTED).map(|parity| parity.0);
    let parities = Parities { standard: parse(&standard)?, reduced: parse(&reduced)? };
    let most = parities.of(drives, false);
    let is_too_high = |parity: Option<u16>| drives >= 2 && parity.is_some_and(|parity| usize::from(parity) > most);
    if is_too_high(parities.standard) {
        let limit = format!("parity is at most {MOST_PARITY}, and half of the default pool's {drives} drives");
        return Err(standard.error(&format!("expected at most EC:{most}: {limit}")));
    }
    if is_too_high(parities.reduced) {
        return Err(reduced.error(&format!("expected at most EC:{most}, the parity of the standard class")));
    }
    Ok(parities)
}
