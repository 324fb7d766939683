//! Where and how objects are kept: pools, classes, the cache, compression and the scrub.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::secret::Secret;

/// The pool of every class that names no other. If the config has none of this name, it is the data folder.
pub const DEFAULT_POOL: &str = "default";

#[derive(Clone, Debug, Default)]
pub struct StorageSettings {
    pub pools: BTreeMap<String, PoolSettings>,
    /// The pool of each class that the config names.
    pub classes: BTreeMap<String, String>,
    pub parities: Parities,
    pub cache: Option<CacheSettings>,
    pub compress: Option<CompressSettings>,
    pub scrub: ScrubSettings,
}

#[derive(Clone, Debug)]
pub enum PoolSettings {
    /// Absolute and distinct, with ranges expanded.
    Drives(Vec<PathBuf>),
    Remote(RemoteSettings),
}

#[derive(Clone, Debug)]
pub struct RemoteSettings {
    pub url: String,
    pub secret_key: Secret,
}

/// `None` leaves one to the number of drives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parities {
    pub standard: Option<u16>,
    pub reduced: Option<u16>,
}

#[derive(Clone, Debug)]
pub struct CacheSettings {
    pub drives: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct CompressSettings {
    pub extensions: Vec<String>,
    pub mime_types: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct ScrubSettings {
    /// From the end of one pass to the start of the next. `None` leaves passes to the operator.
    pub every: Option<Duration>,
    pub bytes_per_second: u64,
}

impl Default for ScrubSettings {
    fn default() -> Self {
        Self { every: Some(Duration::from_hours(30 * 24)), bytes_per_second: 64 * crate::limits::MIB }
    }
}
