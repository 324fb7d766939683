//! The admin routes for remote targets.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{ANY, Answer, Async, Route, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::admin::params::Params;
use crate::config::values::Bandwidth;
use crate::config::{RemoteTargetSettings, TARGET_NAME, is_origin, is_target_name};
use crate::engine::BucketName;
use crate::iam::limits::PAGE_ITEMS;
use crate::iam::{Code, Error, Result};
use crate::outbound::s3::is_region;
use crate::remotes::{ChangeError, Expectations, Remote, Remotes};

#[rustfmt::skip]
const NEW_TARGET: &[&str] = &[
    "name", "endpoint", "region", "accessKey", "secretKey", "caFile", "clientCert", "clientKey", "bandwidth",
    "healthIntervalMs", "bucket", "lock", "replace",
];

pub(super) const ROUTES: &[Route] = &[
    Route("target/list", "GetBucketTarget", ANY, &[], Async(list)),
    Route("target/test", "GetBucketTarget", ANY, &["name", "bucket", "lock"], Async(test)),
    Route("target/add", "SetBucketTarget", ANY, NEW_TARGET, Async(add)),
    Route("target/remove", "SetBucketTarget", ANY, &["name"], Async(remove)),
];

async fn current(parts: &Parts) -> Result<&Arc<Remotes>> {
    parts.remotes.refresh().await.map(|()| &parts.remotes).map_err(|error| refusal(error.into()))
}

fn list<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move { Ok(current(parts).await?.all().iter().map(|remote| describe(remote)).collect()) })
}

fn describe(remote: &Remote) -> Value {
    let (error_time, error) = remote.last_error().unzip();
    json!({
        "name": remote.name, "endpoint": remote.endpoint, "region": remote.region,
        "from": if remote.is_from_config() { "config" } else { "command" }, "bandwidthBytes": remote.bandwidth(),
        "state": if remote.is_up() { "up" } else { "down" },
        "lastErrorAt": error_time.map(|time| date(time.into())), "lastError": error,
    })
}

fn test<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let name = call.params.text("name")?;
        let remote = current(parts).await?.get(name).ok_or_else(|| refusal(ChangeError::Unknown(name.into())))?;
        diagnose(&remote, &call.params).await?;
        Ok(json!({"name": name, "bucket": call.params.get("bucket"), "passed": true}))
    })
}

async fn diagnose(remote: &Remote, params: &Params) -> Result<()> {
    let expected = Expectations { bucket: params.get("bucket"), object_lock: params.flag("lock")? };
    match expected.bucket {
        Some(bucket) => drop(BucketName::new(bucket).map_err(engine_error)?),
        None if expected.object_lock => return Err(Error::invalid("Testing for Object Lock needs a bucket.")),
        None => {}
    }
    let failed = |finding| Error::invalid(format_args!("The target {} failed its test: {finding}", remote.name));
    remote.diagnose(expected).await.map_err(failed)
}

fn add<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (name, settings) = (call.params.text("name")?, settings(&call.params)?);
        match current(parts).await?.get(name) {
            None if !is_target_name(name) => return Err(Error::invalid(format_args!("A target needs {TARGET_NAME}."))),
            Some(old) if old.is_from_config() => return Err(refusal(ChangeError::InConfig(name.into()))),
            Some(_) if !call.params.flag("replace")? => {
                let message = format_args!("There is a remote target {name} already. Add --replace to change it.");
                return Err(Code::EntityAlreadyExists.saying(message));
            }
            _ => {}
        }
        diagnose(&parts.remotes.candidate(name, settings.clone()), &call.params).await?;
        // In a task of its own, so that a disconnect cannot leave it stored but not in use.
        let (remotes, name) = (parts.remotes.clone(), name.to_owned());
        let added = tokio::spawn(async move { remotes.add(&name, &settings).await }).await;
        Ok(describe(&*added.map_err(|panic| engine_error(panic.into()))?.map_err(refusal)?))
    })
}

fn settings(params: &Params) -> Result<RemoteTargetSettings> {
    let file = |name| match params.get(name).map(PathBuf::from) {
        Some(path) if path.is_relative() => Err(Error::invalid(format_args!("{name} must be an absolute path."))),
        path => Ok(path),
    };
    let (cert, key) = (file("clientCert")?, file("clientKey")?);
    let is_half = cert.is_some() != key.is_some();
    let settings = RemoteTargetSettings {
        endpoint: params.text("endpoint")?.trim_end_matches('/').to_owned(),
        region: params.get("region").unwrap_or_default().to_owned(),
        access_key: params.text("accessKey")?.to_owned(),
        secret_key: params.secret("secretKey")?,
        ca_file: file("caFile")?,
        client_identity: cert.zip(key),
        bandwidth: params.parsed("bandwidth")?,
        health_interval: params.parsed::<u32>("healthIntervalMs")?.map(|ms| Duration::from_millis(ms.max(1).into())),
    };
    let RemoteTargetSettings { endpoint, region, access_key, secret_key, ca_file, client_identity, .. } = &settings;
    let faults = [
        (!is_origin(endpoint), "The endpoint must be http://HOST[:PORT] or https://HOST[:PORT]."),
        (!region.is_empty() && !is_region(region), "The region must be a name such as eu-west-1."),
        (access_key.is_empty() || secret_key.expose().is_empty(), "Neither half of the key pair can be empty."),
        (!access_key.bytes().all(|byte| byte.is_ascii_graphic()), "The access key must be ASCII, with no spaces."),
        (is_half, "A client certificate and its key go together."),
        (
            (ca_file.is_some() || client_identity.is_some()) && !endpoint.starts_with("https"),
            "Certificates need https.",
        ),
        (settings.bandwidth.is_some_and(|bytes| bytes < Bandwidth::LEAST), "The bandwidth must be at least 1KiB."),
    ];
    faults.into_iter().find(|fault| fault.0).map_or(Ok(settings), |fault| Err(Error::invalid(fault.1)))
}

fn remove<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let name = call.params.text("name")?;
        if let Some(user) = user_of(name, parts).await? {
            return Err(Code::DeleteConflict.saying(format_args!("The remote target {name} is in use by {user}.")));
        }
        let (remotes, name) = (current(parts).await?.clone(), name.to_owned());
        let removed = tokio::spawn(async move { remotes.remove(&name).await }).await;
        removed.map_err(|panic| engine_error(panic.into()))?.map(|()| Value::Null).map_err(refusal)
    })
}

async fn user_of(name: &str, parts: &Parts) -> Result<Option<String>> {
    let mut after = String::new();
    loop {
        let (buckets, has_more) =
            parts.engine.list_buckets("", &after, PAGE_ITEMS, |_| true).await.map_err(engine_error)?;
        for bucket in &buckets {
            if bucket.replication.iter().flat_map(|it| &it.rules).any(|rule| rule.target == name) {
                return Ok(Some(format!("a replication rule of the bucket {}", bucket.name)));
            }
        }
        let Some(last) = buckets.last().filter(|_| has_more) else { return Ok(None) };
        after = last.name.to_string();
    }
}

fn refusal(error: ChangeError) -> Error {
    match error {
        ChangeError::Unknown(_) => Code::NoSuchEntity.saying(error),
        ChangeError::InConfig(_) => Error::invalid(error),
        ChangeError::TooMany => Code::LimitExceeded.saying(error),
        ChangeError::OutcomeUnknown => Code::ServiceUnavailable.saying(error),
        ChangeError::Kms(error) => engine_error(error.into()),
        ChangeError::Meta(error) => engine_error(error.into()),
    }
}
