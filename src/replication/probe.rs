//! Looks at a target's bucket: whether it can take replicas, and whether it still has those that it took.

use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;

use super::limits::MESSAGE_BYTES;
use super::route::{Failure, Route};
use super::wire::{PEER_HEADER, Standing};
use super::{Replicator, foreign, peer};
use crate::engine::replica::records::Witness;
use crate::engine::settings::ReplicationRule;
use crate::engine::{Bucket, BucketName};
use crate::outbound::s3::bucket_configuration;
use crate::remotes::{Call, Remote, RemoteError};

pub enum Probe {
    Ready { witness: Witness, has_lost: bool },
    NoBucket(Failure),
    Unfit(Failure),
}

/// The fields of a versioning or a lock configuration.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Switches {
    status: String,
    object_lock_enabled: String,
}

impl Switches {
    fn of(body: &[u8]) -> Self {
        quick_xml::de::from_reader(body).unwrap_or_default()
    }
}

fn setting(method: Method, bucket: &BucketName, name: &str) -> Call {
    Call::new(method, &format!("/{bucket}")).query(name, "")
}

/// What a stowd says of its bucket, and whether that has versioning and Object Lock.
async fn standing(
    remote: &Remote,
    bucket: &BucketName,
    is_stowd: bool,
    asks_lock: bool,
) -> Result<(Option<Standing>, bool, bool), RemoteError> {
    if !is_stowd {
        let asking = setting(Method::GET, bucket, "versioning").header(HeaderName::from_static(PEER_HEADER), 1.into());
        let answer = remote.fetch(asking, MESSAGE_BYTES).await?;
        if !answer.headers().contains_key(PEER_HEADER) {
            let has_lock = asks_lock
                && match remote.fetch(setting(Method::GET, bucket, "object-lock"), MESSAGE_BYTES).await {
                    Err(RemoteError::Refused { status, .. }) if matches!(status.as_u16(), 404 | 501) => false,
                    answer => Switches::of(answer?.body()).object_lock_enabled == "Enabled",
                };
            return Ok((None, Switches::of(answer.body()).status == "Enabled", has_lock));
        }
    }
    let standing: Option<Standing> = peer::ask(remote, peer::call(Method::GET, bucket, "")).await?;
    let standing =
        standing.ok_or_else(|| RemoteError::Interrupted("its answer is not one that this stowd can read".into()))?;
    let Standing { is_versioned, has_lock, .. } = standing;
    Ok((Some(standing), is_versioned, has_lock))
}

impl Replicator {
    /// `None` for a server of another maker.
    async fn look(
        &self,
        source: &Bucket,
        remote: &Remote,
        bucket: &BucketName,
        is_stowd: bool,
    ) -> Result<Option<Standing>, Probe> {
        let answer = standing(remote, bucket, is_stowd, source.lock.is_some()).await;
        let is_source = match &answer {
            Ok((Some(Standing { mark, .. }), ..)) => {
                self.is_own(*mark, source).await.map_err(|error| Probe::Unfit(error.into()))?
            }
            _ => false,
        };
        let fault = match answer {
            Err(RemoteError::Refused { code, .. }) if code == "NoSuchBucket" => {
                return Err(Probe::NoBucket(Failure::Lasting(format!("{} has no bucket {bucket}", remote.name))));
            }
            Err(error) => return Err(Probe::Unfit(error.into())),
            Ok(_) if is_source => "is the source itself",
            Ok((_, false, _)) => "does not have versioning enabled",
            Ok((.., false)) if source.lock.is_some() => "does not have Object Lock, as its source has",
            Ok((standing, ..)) => return Ok(standing),
        };
        Err(Probe::Unfit(Failure::Lasting(format!("the bucket {bucket} at {} {fault}", remote.name))))
    }

    /// Says what is wrong with a rule's destination. One that does not answer passes.
    pub async fn check_destination(&self, source: &Bucket, rule: &ReplicationRule) -> Result<(), String> {
        let remote = self.remote(&rule.target).map_err(|failure| failure.to_string())?;
        match self.look(source, &remote, &rule.bucket, false).await {
            Err(Probe::NoBucket(Failure::Lasting(reason)) | Probe::Unfit(Failure::Lasting(reason))) => Err(reason),
            _ => Ok(()),
        }
    }
}

pub async fn probe(route: &Route, was_up: bool) -> Probe {
    let before = *route.witness.lock();
    // Another server can have taken a target's place while it was down.
    let is_stowd = route.link.is_inner || (was_up && matches!(before, Some(Witness::Stowd(_))));
    let standing = match route.replicator.look(&route.bucket, &route.remote, &route.link.bucket, is_stowd).await {
        Ok(standing) => standing,
        Err(unready) => return unready,
    };
    // What was acknowledged during the probe can be ahead of its answer, but only within one run.
    let after = *route.witness.lock();
    let has_lost = match (before, after, &standing) {
        (None, ..) => false,
        (Some(Witness::Foreign), _, None) => match foreign::has_lost_copies(route).await {
            Ok(has_lost) => has_lost,
            Err(failure) => return Probe::Unfit(failure),
        },
        (Some(Witness::Stowd(before)), Some(Witness::Stowd(after)), Some(standing)) => {
            !standing.has_kept(if standing.mark.run == before.run { before } else { after })
        }
        _ => true,
    };
    Probe::Ready { witness: standing.map_or(Witness::Foreign, |standing| Witness::Stowd(standing.mark)), has_lost }
}

/// For a target that had the bucket once.
pub async fn recreate(route: &Route) -> Result<(), RemoteError> {
    let (remote, bucket) = (&route.remote, &route.link.bucket);
    let mut create = Call::new(Method::PUT, &format!("/{bucket}"));
    if route.bucket.lock.is_some() {
        create = create
            .header(HeaderName::from_static("x-amz-bucket-object-lock-enabled"), HeaderValue::from_static("true"));
    }
    if !matches!(remote.region.as_str(), "" | "us-east-1") {
        create = create.bytes(bucket_configuration(&remote.region).into());
    }
    remote.fetch(create, MESSAGE_BYTES).await?;
    let enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    remote.fetch(setting(Method::PUT, bucket, "versioning").bytes(enabled.into()), MESSAGE_BYTES).await.map(drop)
}
