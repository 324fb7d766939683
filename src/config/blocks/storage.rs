//! The blocks that say where and how data is kept: `metadata`, `uploads`, `pools`, `storageclass`, `cache`, `compress`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;
use crate::config::values::{Interval, Parity};

/// The index of buckets and objects.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Metadata {
    pub engine: Engine,
    /// The connection URL, for the postgres engine only.
    pub url: SecretSource,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Fjall,
    Sled,
    Postgres,
}

impl Rules for Metadata {
    fn check(&self, at: &At) {
        if self.engine == Engine::Postgres {
            // Only the scheme is checked, because PostgreSQL's URLs may name several hosts or none.
            let is_postgres = |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
            at.key("url").expect(self.url.text().is_none_or(is_postgres), "a URL that starts with postgres://");
        } else {
            at.key("url").expect(!self.url.is_set(), r#"no URL, unless the engine is "postgres""#);
        }
    }
}

/// Multipart uploads.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Uploads {
    /// The age at which an unfinished upload is removed. The default is "7d".
    pub expire_after: Interval,
}

impl Default for Uploads {
    fn default() -> Self {
        Self { expire_after: Interval(Duration::from_hours(7 * 24)) }
    }
}

/// Either local drives, or a place in another object store.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    pub drives: Vec<String>,
    /// Such as `s3://bucket/prefix`.
    pub url: String,
    pub endpoint: String,
    pub region: String,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
}

impl Rules for Pool {
    fn check(&self, at: &At) {
        at.expect(self.drives.is_empty() == self.url.is_set(), r#"either "drives" or "url""#);
        at.key("drives").each(|drive| !drive.is_empty(), "the path of a folder");
        if self.url.is_set() {
            at.key("url").url(&self.url, &["s3", "gs", "az"]);
        }
        if self.endpoint.is_set() {
            at.key("endpoint").http_url(&self.endpoint);
        }
    }
}

/// What each storage class means. Parity has no effect on a single drive.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StorageClasses {
    /// The parity of STANDARD.
    pub standard: Parity,
    /// The parity of REDUCED_REDUNDANCY.
    pub rrs: Parity,
    /// Further classes, by their S3 name.
    pub classes: BTreeMap<String, StorageClass>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StorageClass {
    /// The pool that holds objects of this class.
    pub pool: String,
}

impl StorageClasses {
    pub(super) fn check(&self, at: &At, pools: &BTreeMap<String, Pool>) {
        for (name, StorageClass { pool }) in &self.classes {
            let exists = pool == "default" || pools.contains_key(pool);
            at.key("classes").key(name).key("pool").expect(exists, r#""default", or a name in "pools""#);
        }
    }
}

/// A read cache, which is on when it has drives.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cache {
    /// Absolute folders, in which {1...4} stands for a range.
    pub drives: Vec<String>,
    /// The days for which an object is kept.
    pub expiry: u64,
    /// The most of each drive to use, in percent.
    pub maxuse: u64,
    /// Wildcards over bucket/key that are never cached.
    pub exclude: Vec<String>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { drives: Vec::new(), expiry: 90, maxuse: 80, exclude: Vec::new() }
    }
}

impl Rules for Cache {
    fn check(&self, at: &At) {
        at.key("drives").each(|drive| Path::new(drive).is_absolute(), "an absolute path");
        let is_pattern = |pattern: &str| !pattern.is_empty() && !pattern.starts_with('/');
        at.key("exclude").each(is_pattern, "a bucket/key pattern that is not empty and does not start with /");
    }
}

/// Compression at rest, for objects that match either list. If a list is empty, every object matches.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Compress {
    pub enabled: bool,
    /// Key suffixes, such as ".log".
    pub extensions: Vec<String>,
    /// Content-Type wildcards, such as "text/*".
    #[serde(rename = "mime-types")]
    pub mime_types: Vec<String>,
}
