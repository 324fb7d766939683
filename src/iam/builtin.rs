//! The policies that every account can attach and none can change: MinIO's five, and five of AWS's.

use std::sync::LazyLock;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::records::{Dialect, ManagedPolicy, PolicyVersion, Tags};
use crate::engine::Time;

const BUCKETS: &str = "arn:aws:s3:::*";

const DIAGNOSTICS: &[&str] = &[
    "admin:BandwidthMonitor",
    "admin:ConsoleLog",
    "admin:OBDInfo",
    "admin:Profiling",
    "admin:Prometheus",
    "admin:ServerInfo",
    "admin:ServerTrace",
    "admin:TopLocksInfo",
];

/// Each allows some actions on a resource.
const DEFINITIONS: [(&str, &[&str], &str); 10] = [
    ("AdministratorAccess", &["*"], "*"),
    ("AmazonS3FullAccess", &["s3:*"], "*"),
    ("AmazonS3ReadOnlyAccess", &["s3:Get*", "s3:List*", "s3:Describe*"], "*"),
    ("consoleAdmin", &["admin:*", "kms:*", "s3:*"], "*"),
    ("diagnostics", DIAGNOSTICS, "*"),
    ("IAMFullAccess", &["iam:*"], "*"),
    ("IAMReadOnlyAccess", &["iam:Get*", "iam:List*", "iam:Simulate*"], "*"),
    ("readonly", &["s3:GetBucketLocation", "s3:GetObject"], BUCKETS),
    ("readwrite", &["s3:*"], BUCKETS),
    ("writeonly", &["s3:PutObject"], BUCKETS),
];

pub fn policies() -> &'static [ManagedPolicy] {
    static POLICIES: LazyLock<[ManagedPolicy; 10]> = LazyLock::new(|| DEFINITIONS.map(policy));
    &*POLICIES
}

/// MinIO's five again, with MinIO's meaning and under the path `/minio/`. Its admin API attaches these.
pub fn of_minio() -> &'static [ManagedPolicy] {
    static POLICIES: LazyLock<Vec<ManagedPolicy>> = LazyLock::new(|| {
        let twin = |mut policy: ManagedPolicy| {
            (policy.path, policy.default.dialect) = ("/minio/".into(), Some(Dialect::Minio));
            ManagedPolicy { id: format!("{}M", policy.id), ..policy }
        };
        policies().iter().filter(|policy| policy.name.starts_with(char::is_lowercase)).cloned().map(twin).collect()
    });
    &POLICIES
}

fn policy((name, actions, resource): (&str, &[&str], &str)) -> ManagedPolicy {
    let statement = json!({"Effect": "Allow", "Action": actions, "Resource": resource});
    let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    ManagedPolicy {
        account: None,
        name: name.into(),
        id: format!("ANPA{}", hex::encode_upper(&Sha256::digest(name)[..8])),
        path: "/".into(),
        description: None,
        created: Time(0),
        tags: Tags::new(),
        default: PolicyVersion { number: 1, document, created: Time(0), dialect: None },
        others: Vec::new(),
        last_number: 1,
    }
}
