//! A bucket's quota and its replication targets, through the server's own admin routes.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::request::Request;
use super::routes::Answer;
use crate::admin::api::perform;
use crate::admin::{Parts, engine_error};
use crate::engine::records::Versioning;
use crate::engine::{Bucket, BucketName};
use crate::iam::{Code, Error, Result};
use crate::remotes::{Remote, arn};

/// `mc` sends it when it is not given one. It would hide a target's return for a minute.
const MC_HEALTH_NANOSECONDS: u64 = 60_000_000_000;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Quota {
    quota: u64,
    size: u64,
    rate: u64,
    requests: u64,
    quotatype: String,
}

/// Clients send back the fields about its health too.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Target {
    endpoint: String,
    secure: bool,
    credentials: Credentials,
    targetbucket: String,
    arn: String,
    path: String,
    region: String,
    bandwidthlimit: u64,
    storageclass: String,
    replication_sync: bool,
    health_check_duration: u64,
    disable_proxy: bool,
    edge: bool,
    #[serde(rename = "insecureTLS")]
    insecure_tls: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Credentials {
    access_key: String,
    secret_key: String,
    session_token: String,
}

fn refuse_any(unbuilt: &[(bool, &str, &str)]) -> Result<()> {
    match unbuilt.iter().find(|(is_asked, ..)| *is_asked) {
        Some((_, what, instead)) => {
            Err(Code::NotImplemented.saying(format_args!("{what} is not supported; use {instead}.")))
        }
        None => Ok(()),
    }
}

async fn bucket(request: &Request, parts: &Parts) -> Result<Bucket> {
    parts.engine.bucket(&BucketName::new(request.text("bucket")?).map_err(engine_error)?).await.map_err(engine_error)
}

pub fn quota<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let bytes = bucket(request, parts).await?.quota.and_then(|quota| quota.bytes);
        let (size, kind) = bytes.map_or((0, ""), |bytes| (bytes, "hard"));
        Ok(json!({"quota": size, "size": size, "rate": 0, "requests": 0, "quotatype": kind}))
    })
}

/// A limit on the number of objects stays.
pub fn set_quota<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (Quota { quota, size, rate, requests, quotatype }, bucket) =
            (request.json()?, bucket(request, parts).await?);
        refuse_any(&[
            (rate > 0 || requests > 0, "A quota's rate or requests", "rateLimits in the config file"),
            (!matches!(quotatype.as_str(), "" | "hard"), "This quotatype", "hard"),
        ])?;
        let (bytes, objects) =
            ([size, quota].into_iter().find(|&bytes| bytes > 0), bucket.quota.and_then(|it| it.objects));
        let fields = json!({"bucket": bucket.name.as_str(), "bytes": bytes, "objects": objects});
        perform(parts, &request.call, "quota/set", fields).await.map(|_| Value::Null)
    })
}

/// The same source and destination give the same target, so that rules which are exported can be imported again.
pub fn set_target<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (target, source) = (request.json::<Target>()?, bucket(request, parts).await?);
        refuse_any(&[
            (target.replication_sync, "Synchronous replication", "`stowd admin replication wait`"),
            (request.flag("proxy")? && !target.disable_proxy, "Proxying reads to a target", "a group of sites"),
            (target.path == "off", "Addressing a target's bucket by host name", "--path auto"),
            (!target.storageclass.is_empty(), "A target's storageclass", "that of the rule"),
            (!target.credentials.session_token.is_empty(), "A target's sessionToken", "a lasting key"),
            (target.edge, "An edge target", "a lifecycle rule to expire what has been replicated"),
            (target.insecure_tls, "insecureTLS", "`stowd admin target add` with a CA file"),
        ])?;
        if source.versioning != Versioning::Enabled {
            return Err(Error::invalid(format_args!(
                "The bucket {} needs versioning first: `mc version enable`.",
                source.name
            )));
        }
        let endpoint = format!("http{}://{}", if target.secure { "s" } else { "" }, target.endpoint);
        let name = if request.flag("update")? {
            let name = name_in(&target.arn)?;
            remote(parts, name).await?;
            if !arn::is_from_mc(name) {
                return Err(Error::invalid(format_args!(
                    "The target {name} was not added by mc; use `stowd admin target`."
                )));
            }
            name.to_owned()
        } else {
            arn::mc_name(&Sha256::digest(format!("{}/{}/{endpoint}", source.name, target.targetbucket)).into())
        };
        let interval = Some(target.health_check_duration).filter(|&time| time > 0 && time != MC_HEALTH_NANOSECONDS);
        let fields = json!({
            "name": name,
            "endpoint": endpoint,
            "region": target.region,
            "accessKey": target.credentials.access_key,
            "secretKey": target.credentials.secret_key,
            "bandwidth": Some(target.bandwidthlimit).filter(|&bytes| bytes > 0),
            "healthIntervalMs": interval.map(|nanoseconds| nanoseconds / 1_000_000),
            "bucket": target.targetbucket,
            "lock": source.lock.is_some(),
            "replace": true,
        });
        perform(parts, &request.call, "target/add", fields).await.map(|_| arn::of(&name, &target.targetbucket).into())
    })
}

fn name_in(text: &str) -> Result<&str> {
    Ok(arn::parse(text).ok_or_else(|| Error::invalid("A target's ARN is arn:minio:replication::TARGET:BUCKET."))?.0)
}

async fn remote(parts: &Parts, name: &str) -> Result<std::sync::Arc<Remote>> {
    parts.remotes.refresh().await?;
    parts.remotes.get(name).ok_or_else(|| Error::missing("remote target", name))
}

/// Those that the bucket's rules name.
pub fn targets<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let source = bucket(request, parts).await?;
        parts.remotes.refresh().await?;
        let rules = source.replication.iter().flat_map(|replication| &replication.rules);
        let rules = rules.filter(|_| request.get("type").is_none_or(|kind| kind == "replication"));
        let destinations: BTreeSet<_> = rules.map(|rule| (rule.target.as_str(), rule.bucket.as_str())).collect();
        let described = destinations.into_iter().filter_map(|(name, bucket)| {
            let remote = parts.remotes.get(name)?;
            let (scheme, host) = remote.endpoint.split_once("://")?;
            Some(json!({
                "sourcebucket": source.name.as_str(),
                "endpoint": host,
                "secure": scheme == "https",
                "credentials": {"accessKey": remote.access_key()},
                "targetbucket": bucket,
                "arn": arn::of(name, bucket),
                "path": "auto",
                "api": "s3v4",
                "type": "replication",
                "region": remote.region,
                "bandwidthlimit": remote.bandwidth().unwrap_or(0),
                "healthCheckDuration": remote.health_interval().map_or(0, |interval| interval.as_nanos()),
                "replicationSync": false,
                "disableProxy": true,
                "isOnline": remote.is_up(),
            }))
        });
        Ok(described.collect())
    })
}

/// `mc` asks for this after it removes any rule. So a target stays that another rule uses, or that `mc` did not add.
pub fn remove_target<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let name = name_in(request.text("arn")?)?;
        remote(parts, name).await?;
        if !arn::is_from_mc(name) {
            return Ok(Value::Null);
        }
        match perform(parts, &request.call, "target/remove", json!({"name": name})).await {
            Err(error) if error.code == Code::DeleteConflict => Ok(Value::Null),
            result => result,
        }
    })
}
