//! `MINIO_DEFAULT_BUCKETS`: names, each with an optional policy of `mc anonymous set`, as in `logs,media:download`.

use std::collections::BTreeMap;

use serde_json::json;

use crate::config::blocks::provision::BucketSeed;
use crate::config::environment::Environment;
use crate::config::error::ConfigError;

const NAME: &str = "MINIO_DEFAULT_BUCKETS";

/// The actions on the bucket, and those on its objects.
type Rights = [&'static [&'static str]; 2];

const DOWNLOAD: Rights = [&["s3:ListBucket"], &["s3:GetObject"]];
const UPLOAD: Rights = [
    &["s3:ListBucketMultipartUploads"],
    &["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:ListMultipartUploadParts", "s3:PutObject"],
];

pub fn add(env: &Environment, buckets: &mut BTreeMap<String, BucketSeed>) -> Result<(), ConfigError> {
    for entry in env.get(NAME)?.unwrap_or_default().split([',', ';', ' ']).filter(|entry| !entry.is_empty()) {
        let (name, policy) = entry.split_once(':').unwrap_or((entry, ""));
        let seed = buckets.entry(name.to_owned()).or_default();
        let rights: &[Rights] = match policy {
            "" | "none" | "private" => continue,
            "download" => &[DOWNLOAD],
            "upload" => &[UPLOAD],
            "public" => &[DOWNLOAD, UPLOAD],
            _ => {
                let message = format!("expected none, download, upload or public after \"{name}:\"");
                return Err(ConfigError::in_variable(NAME, &message));
            }
        };
        let statement = |level: usize, first: &[&str], suffix: &str| {
            let actions: Vec<_> = first.iter().chain(rights.iter().flat_map(|rights| rights[level])).collect();
            let resource = format!("arn:aws:s3:::{name}{suffix}");
            json!({"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": actions, "Resource": [resource]})
        };
        let statements = [statement(0, &["s3:GetBucketLocation"], ""), statement(1, &[], "/*")];
        seed.policy = json!({"Version": "2012-10-17", "Statement": statements}).as_object().cloned();
    }
    Ok(())
}
