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

async fn standing(
    remote: &Remote,
    bucket: &BucketName,
    is_stowd: bool,
    asks_lock: bool,
) -> Result<Standing, RemoteError> {
    if !is_stowd {
        let asking = setting(Method::GET, bucket, "versioning").header(HeaderName::from_static(PEER_HEADER), 1.into());
        let answer = remote.fetch(asking, MESSAGE_BYTES).await?;
        if !answer.headers().contains_key(PEER_HEADER) {
            let has_lock = asks_lock
                && match remote.fetch(setting(Method::GET, bucket, "object-lock"), MESSAGE_BYTES).await {
                    Err(RemoteError::Refused { status, .. }) if matches!(status.as_u16(), 404 | 501) => false,
                    answer => Switches::of(answer?.body()).object_lock_enabled == "Enabled",
                };
            let is_versioned = Switches::of(answer.body()).status == "Enabled";
            return Ok(Standing { witness: Witness::Foreign, is_versioned, has_lock });
        }
    }
    let standing = peer::ask(remote, peer::call(Method::GET, bucket, "")).await?;
    standing.ok_or_else(|| RemoteError::Interrupted("its answer is not one that this stowd can read".into()))
}

impl Replicator {
    async fn look(&self, source: &Bucket, remote: &Remote, bucket: &BucketName, is_stowd: bool) -> Probe {
        let is_it = |witness| match (witness, self.standing(source).witness) {
            (Witness::Stowd { epoch, bucket, .. }, Witness::Stowd { epoch: own, .. }) => {
                (epoch, bucket) == (own, source.id)
            }
            _ => false,
        };
        let fault = match standing(remote, bucket, is_stowd, source.lock.is_some()).await {
            Err(RemoteError::Refused { code, .. }) if code == "NoSuchBucket" => {
                return Probe::NoBucket(Failure::Lasting(format!("{} has no bucket {bucket}", remote.name)));
            }
            Err(error) => return Probe::Unfit(error.into()),
            Ok(standing) if is_it(standing.witness) => "is the source itself",
            Ok(standing) if !standing.is_versioned => "does not have versioning enabled",
            Ok(standing) if source.lock.is_some() && !standing.has_lock => {
                "does not have Object Lock, as its source has"
            }
            Ok(standing) => return Probe::Ready { witness: standing.witness, has_lost: false },
        };
        Probe::Unfit(Failure::Lasting(format!("the bucket {bucket} at {} {fault}", remote.name)))
    }

    /// Says what is wrong with a rule's destination. One that does not answer passes.
    pub async fn check_destination(&self, source: &Bucket, rule: &ReplicationRule) -> Result<(), String> {
        let remote = self.remote(&rule.target).map_err(|failure| failure.to_string())?;
        match self.look(source, &remote, &rule.bucket, false).await {
            Probe::NoBucket(Failure::Lasting(reason)) | Probe::Unfit(Failure::Lasting(reason)) => Err(reason),
            _ => Ok(()),
        }
    }
}

/// `known` is what the last probe that succeeded has found.
pub async fn probe(route: &Route, known: Option<Witness>, was_up: bool) -> Probe {
    // Another server can have taken a target's place while it was down.
    let is_stowd = route.link.is_inner || (was_up && matches!(known, Some(Witness::Stowd { .. })));
    let witness = match route.replicator.look(&route.bucket, &route.remote, &route.link.bucket, is_stowd).await {
        Probe::Ready { witness, .. } => witness,
        unready => return unready,
    };
    let has_lost = match (known, witness) {
        (None, _) => false,
        (Some(Witness::Foreign), Witness::Foreign) => match foreign::has_lost_copies(route).await {
            Ok(has_lost) => has_lost,
            Err(failure) => return Probe::Unfit(failure),
        },
        (Some(Witness::Stowd { epoch, bucket, changes }), Witness::Stowd { epoch: e, bucket: b, changes: now }) => {
            (epoch, bucket) != (e, b) || now < changes
        }
        _ => true,
    };
    Probe::Ready { witness, has_lost }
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
        let region = quick_xml::escape::escape(&remote.region);
        let location = format!("<LocationConstraint>{region}</LocationConstraint>");
        create = create.bytes(format!("<CreateBucketConfiguration>{location}</CreateBucketConfiguration>").into());
    }
    remote.fetch(create, MESSAGE_BYTES).await?;
    let enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    remote.fetch(setting(Method::PUT, bucket, "versioning").bytes(enabled.into()), MESSAGE_BYTES).await.map(drop)
}
