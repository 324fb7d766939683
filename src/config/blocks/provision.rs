//! The `provision` block: what must exist once the server has started.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;
use crate::config::values::Size;

/// What the server creates at start and at each reload, each by name.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Provision {
    pub buckets: BTreeMap<String, BucketSeed>,
    pub accounts: BTreeMap<String, AccountSeed>,
    /// IAM policy documents.
    pub policies: BTreeMap<String, Document>,
    pub users: BTreeMap<String, UserSeed>,
}

impl Rules for Provision {
    fn check(&self, at: &At) {
        let accounts = self.accounts.iter().map(|(name, seed)| ("accounts", name, &seed.access_key, &seed.secret_key));
        let users = self.users.iter().map(|(name, seed)| ("users", name, &seed.access_key, &seed.secret_key));
        for (kind, name, access_key, secret_key) in accounts.chain(users) {
            let at = at.key(kind).key(name);
            at.key("accessKey").required(access_key);
            at.key("secretKey").required(secret_key);
        }
    }
}

type Document = serde_json::Map<String, serde_json::Value>;

/// Without a key, the bucket's own setting stands. An empty object takes a setting off.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BucketSeed {
    /// The default is the server's. It cannot change later.
    pub region: Option<String>,
    /// Whether the bucket keeps versions. Object Lock and replication turn it on.
    pub versioning: Option<bool>,
    /// True, or what `aws s3api put-object-lock-configuration` takes. It cannot be turned off again.
    #[schemars(extend("type" = ["boolean", "object", "null"]))]
    pub object_lock: Option<serde_json::Value>,
    /// What `aws s3api put-bucket-lifecycle-configuration` takes.
    pub lifecycle: Option<Document>,
    /// What `aws s3api put-bucket-encryption` takes.
    pub encryption: Option<Document>,
    /// A bucket policy.
    pub policy: Option<Document>,
    /// What `aws s3api put-bucket-cors` takes.
    pub cors: Option<Document>,
    /// What `aws s3api put-bucket-notification-configuration` takes.
    pub notifications: Option<Document>,
    /// What `aws s3api put-bucket-replication` takes.
    pub replication: Option<Document>,
    pub quota: Option<QuotaSeed>,
    /// What `aws s3api put-bucket-tagging` takes.
    pub tags: Option<Document>,
    /// What `aws s3api put-bucket-website` takes.
    pub website: Option<Document>,
    /// What `aws s3api put-public-access-block` takes.
    pub public_access_block: Option<Document>,
    /// What `aws s3api put-bucket-ownership-controls` takes.
    pub ownership: Option<Document>,
}

/// The most that all of a bucket's versions may take. A limit that is left out is lifted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaSeed {
    pub bytes: Option<Size>,
    pub objects: Option<u64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccountSeed {
    pub email: String,
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UserSeed {
    pub access_key: SecretSource,
    pub secret_key: SecretSource,
    /// The names of built-in or provisioned policies.
    pub policies: Vec<String>,
}
