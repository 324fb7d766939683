//! The `cache` block with its variables applied.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wildmatch::WildMatch;

use super::blocks::storage::{Cache, EXCLUSION, is_exclusion};
use super::drives::Claims;
use super::error::ConfigError;
use super::overlay::{Field, Overlay};

/// What later releases of MinIO could tune, and this cache cannot.
const UNSUPPORTED: &[&str] = &[
    "MINIO_CACHE_ENCRYPTION_MASTER_KEY",
    "MINIO_CACHE_AFTER",
    "MINIO_CACHE_WATERMARK_LOW",
    "MINIO_CACHE_WATERMARK_HIGH",
    "MINIO_CACHE_RANGE",
    "MINIO_CACHE_COMMIT",
];

#[derive(Clone, Debug)]
pub struct CacheSettings {
    /// Absolute and distinct, with ranges expanded.
    pub drives: Vec<PathBuf>,
    /// How long a chunk is kept after its last use.
    pub expiry: Duration,
    /// How full, from 1 to 100 percent, the cache may make a drive's file system.
    pub max_use: u64,
    /// Wildcards over `bucket/key`.
    pub exclude: Vec<String>,
}

impl CacheSettings {
    pub fn excludes(&self, bucket: &str, key: &str) -> bool {
        self.exclude.iter().any(|pattern| WildMatch::new(pattern).matches(&format!("{bucket}/{key}")))
    }
}

pub fn resolve(
    overlay: Overlay,
    claims: &mut Claims,
    warnings: &mut Vec<String>,
) -> Result<Option<CacheSettings>, ConfigError> {
    let block = &overlay.file.config.cache;
    let drives = overlay.text("cache.drives", "", &["MINIO_CACHE_DRIVES"])?;
    let patterns = items(&drives, &block.drives);
    if patterns.is_empty() {
        return Ok(None);
    }
    if let Some((name, _)) = overlay.env.first(UNSUPPORTED)? {
        return Err(ConfigError::in_variable(name, "stowd's cache does not support this setting; unset the variable"));
    }
    if !patterns.iter().all(|pattern| Path::new(pattern).is_absolute()) {
        return Err(drives.error("expected absolute paths"));
    }
    let paths = claims.claim("the cache", &patterns, Path::new("")).map_err(|message| {
        if drives.is_from_variable() { drives.error(&message) } else { overlay.error("cache.drives", &message) }
    })?;

    let exclusions = overlay.text("cache.exclude", "", &["MINIO_CACHE_EXCLUDE"])?;
    let exclude = items(&exclusions, &block.exclude);
    if !exclude.iter().all(|pattern| is_exclusion(pattern)) {
        return Err(exclusions.error(&format!("expected {EXCLUSION}")));
    }

    // As in MinIO, an expiry of 0 is the default, and a share of 0 caches nothing.
    let days = overlay.text("cache.expiry", &block.expiry.to_string(), &["MINIO_CACHE_EXPIRY"])?;
    let days = match days.parse(|text| text.parse::<u64>().ok(), "a whole number of days")? {
        0 => Cache::default().expiry,
        days => days,
    };
    let share =
        overlay.text("cache.maxuse", &block.maxuse.to_string(), &["MINIO_CACHE_QUOTA", "MINIO_CACHE_MAXUSE"])?;
    let max_use = share.parse(|text| text.parse().ok().filter(|share| *share <= 100), "a percentage from 0 to 100")?;
    if max_use == 0 {
        warnings.push(share.error("0 leaves no room, so the cache is off").to_string());
        return Ok(None);
    }
    let expiry = Duration::from_secs(days.saturating_mul(24 * 60 * 60));
    Ok(Some(CacheSettings { drives: paths, expiry, max_use, exclude }))
}

/// MinIO separated these lists with semicolons at first, and later with commas.
fn items(variable: &Field, written: &[String]) -> Vec<String> {
    if !variable.is_from_variable() {
        return written.to_vec();
    }
    let separator = if variable.as_str().contains(';') { ';' } else { ',' };
    variable.as_str().split(separator).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}
