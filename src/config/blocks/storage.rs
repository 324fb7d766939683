//! Where and how data is kept: `metadata`, `uploads`, `pools`, `storageclass`, `cache`, `compress`, `scrub`
//! and `backup`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;
use crate::config::values::{Interval, Parity, Period};

/// The storage classes that AWS's SDKs know.
pub const CLASS_NAMES: &[&str] = &[
    "STANDARD",
    "REDUCED_REDUNDANCY",
    "STANDARD_IA",
    "ONEZONE_IA",
    "INTELLIGENT_TIERING",
    "GLACIER",
    "DEEP_ARCHIVE",
    "OUTPOSTS",
    "GLACIER_IR",
    "SNOW",
    "EXPRESS_ONEZONE",
    "FSX_OPENZFS",
    "FSX_ONTAP",
    "AWS_BACKUP_WARM",
    "AWS_BACKUP_LOW_COST_WARM",
];

/// The index of buckets and objects.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Metadata {
    pub engine: Engine,
    /// The connection URL, for the postgres engine only.
    pub url: SecretSource,
    /// The most connections that this gateway has to the database. The default is 10.
    pub connections: Option<usize>,
    /// How long a gateway can be silent before others take over its work. The default is "10s".
    pub lease: Option<Interval>,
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
            self.connections.inspect(|&count| at.key("connections").within(count as u64, 4..=1000));
            let is_sound = |lease: Interval| (1..=3600).contains(&lease.0.as_secs());
            at.key("lease").expect(self.lease.is_none_or(is_sound), r#"a duration from "1s" to "1h""#);
        } else {
            let unless = r#"no value, unless the engine is "postgres""#;
            at.key("connections").expect(self.connections.is_none(), unless);
            at.key("lease").expect(self.lease.is_none(), unless);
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
    /// Folders, in which {1...4} stands for a range.
    pub drives: Vec<String>,
    /// `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`. The prefix is optional.
    pub url: String,
    /// The store's HTTP address, if it is not the cloud's own.
    pub endpoint: String,
    /// For S3 only. The default is "us-east-1".
    pub region: String,
    /// The access key on S3, and the name of the storage account on Azure.
    pub access_key: SecretSource,
    /// The secret key on S3, the account's key on Azure, and the JSON key of a service account on GCS.
    pub secret_key: SecretSource,
    /// The certificates to trust instead of the system's.
    pub ca_file: String,
}

impl Pool {
    /// The URL's scheme in lower case, its bucket and its prefix.
    pub(in crate::config) fn place(&self) -> (String, &str, &str) {
        let (scheme, path) = self.url.split_once("://").unwrap_or_default();
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        (scheme.to_ascii_lowercase(), bucket, prefix.trim_end_matches('/'))
    }

    fn check_remote(&self, at: &At) {
        let (scheme, bucket, prefix) = self.place();
        let is_segment = |text| is_word(text, "-_.") && !matches!(text, "." | "..");
        let is_place = is_segment(bucket) && (prefix.is_empty() || prefix.split('/').all(is_segment));
        let expected = "s3://, gs:// or az://, then BUCKET or BUCKET/PREFIX, of letters, digits and - _ . /";
        at.key("url").expect(is_place && matches!(scheme.as_str(), "s3" | "gs" | "az"), expected);
        if self.endpoint.is_set() {
            at.key("endpoint").http_url(&self.endpoint);
            at.key("endpoint").expect(!self.endpoint.contains(['@', '?', '#']), "a URL with no user name or query");
        }
        if self.region.is_set() {
            at.key("region").expect(scheme == "s3", "no region, unless the URL starts with s3://");
            at.key("region").expect(is_word(&self.region, "-_."), "a name of letters, digits and - _ .");
        }
        if scheme == "gs" {
            at.key("accessKey").expect(!self.access_key.is_set(), r#"no access key: on GCS, "secretKey" holds it all"#);
        } else {
            at.key("accessKey").required(&self.access_key);
        }
        at.key("secretKey").required(&self.secret_key);
    }
}

impl Rules for Pool {
    fn check(&self, at: &At) {
        at.expect(self.drives.is_empty() == self.url.is_set(), r#"either "drives" or "url""#);
        at.key("drives").each(|drive| !drive.is_empty(), "the path of a folder");
        if self.url.is_set() {
            return self.check_remote(at);
        }
        let remote_keys: [(_, &dyn Text); _] = [
            ("endpoint", &self.endpoint),
            ("region", &self.region),
            ("accessKey", &self.access_key),
            ("secretKey", &self.secret_key),
            ("caFile", &self.ca_file),
        ];
        for (key, value) in remote_keys {
            at.key(key).expect(!value.is_set(), r#"this key only in a pool that has a "url""#);
        }
    }
}

pub(super) fn check_pools(at: &At, pools: &BTreeMap<String, Pool>) {
    for name in pools.keys() {
        at.key(name).expect(name.len() <= 64 && is_word(name, "-_"), "a name of 1 to 64 letters, digits, - and _");
    }
    pools.check(at);
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
}

/// What each storage class means. Parity has no effect on a single drive.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StorageClasses {
    /// The parity of STANDARD.
    pub standard: Parity,
    /// The parity of REDUCED_REDUNDANCY.
    pub rrs: Parity,
    /// The pool of each class, by its S3 name. STANDARD and REDUCED_REDUNDANCY otherwise use the default pool.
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
            if !CLASS_NAMES.contains(&name.as_str()) {
                at.key("classes").key(name).report(format!("expected one of {}", CLASS_NAMES.join(", ")));
            }
            let exists = pool == "default" || pools.contains_key(pool);
            at.key("classes").key(name).key("pool").expect(exists, r#""default", or a name in "pools""#);
        }
    }
}

/// A read cache of remote pools, which is on when it has drives.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cache {
    /// Absolute folders, in which {1...4} stands for a range.
    pub drives: Vec<String>,
    /// The days for which data is kept after its last use. 0 is the default, 90.
    pub expiry: u64,
    /// How full the cache may make each drive, in percent. 0 turns the cache off.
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
        at.key("exclude").each(is_exclusion, EXCLUSION);
    }
}

pub(in crate::config) const EXCLUSION: &str = "a bucket/key pattern that is not empty and does not start with /";

pub(in crate::config) fn is_exclusion(pattern: &str) -> bool {
    !pattern.is_empty() && !pattern.starts_with('/')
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

/// The background pass that verifies stored data and repairs what it can.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Scrub {
    /// From the end of one pass to the start of the next. The default is "30d".
    pub every: Period,
    /// How fast a pass reads.
    pub mib_per_second: u64,
}

impl Default for Scrub {
    fn default() -> Self {
        Self { every: Period(Some(Duration::from_hours(30 * 24))), mib_per_second: 64 }
    }
}

impl Rules for Scrub {
    fn check(&self, at: &At) {
        at.key("mibPerSecond").within(self.mib_per_second, 1..=1_000_000);
    }
}

/// Backups of the index on a schedule, which are on when they have a folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Backup {
    /// Where they go. It should be on another drive than the index.
    pub folder: String,
    /// From the start of one to the start of the next. The default is "1d".
    pub every: Option<Interval>,
    /// How long each is kept, with the blobs that it needs. The default is "7d".
    pub keep: Option<Interval>,
}

pub const DEFAULT_BACKUP_KEEP: Duration = Duration::from_hours(7 * 24);

impl Backup {
    pub(in crate::config) fn every(&self) -> Duration {
        self.every.map_or(Duration::from_hours(24), |every| every.0)
    }

    pub(in crate::config) fn keep(&self) -> Duration {
        self.keep.map_or(DEFAULT_BACKUP_KEEP, |keep| keep.0)
    }
}

impl Rules for Backup {
    fn check(&self, at: &At) {
        if self.every.or(self.keep).is_some() {
            at.key("folder").required(&self.folder);
        }
        let why = r#"a longer time than "every", or there would be moments with no backup to restore"#;
        at.key("keep").expect(self.keep() > self.every(), why);
    }
}
