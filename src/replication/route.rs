//! What a delivery to any kind of target works with, and how it can end.

use std::fmt::{self, Display};
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;

use super::Replicator;
use crate::engine::replica::Link;
use crate::engine::replica::records::Witness;
use crate::engine::{Bucket, Engine, Error};
use crate::kms::{Kms, KmsError};
use crate::meta::{Meta, MetaError};
use crate::remotes::{Remote, RemoteError};

/// A link with its bucket and its target as they are now.
#[derive(Clone)]
pub struct Route {
    pub replicator: Arc<Replicator>,
    pub remote: Arc<Remote>,
    pub bucket: Bucket,
    pub link: Link,
    /// It covers all that the target has acknowledged.
    pub witness: Arc<Mutex<Option<Witness>>>,
}

impl Route {
    pub fn new(replicator: &Arc<Replicator>, bucket: Bucket, link: Link) -> Result<Self, Failure> {
        let remote = replicator.remote(&link.target)?;
        Ok(Self { remote, replicator: replicator.clone(), bucket, link, witness: Arc::default() })
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.replicator.parts.engine
    }

    pub fn meta(&self) -> &(dyn Meta + 'static) {
        &*self.replicator.parts.meta
    }

    pub fn kms(&self) -> &Kms {
        &self.replicator.parts.kms
    }
}

impl Replicator {
    pub(super) fn remote(&self, name: &str) -> Result<Arc<Remote>, Failure> {
        let unknown =
            || Failure::Lasting(format!("there is no remote target {name}; `stowd admin target list` has them"));
        self.parts.remotes.get(name).ok_or_else(unknown)
    }
}

/// Versions above `limits::SMALL_BYTES` travel only in the large lane, where they hold up no other key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Small,
    Large,
}

/// What became of one debt.
#[derive(Clone, Debug)]
pub enum Delivery {
    Paid,
    /// It, or one that must come before it, needs the large lane.
    Large,
    /// It was not tried, since one that must come before it has failed.
    Waits,
    Failed(Failure),
}

/// Either kind is tried again until it succeeds.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Of the network, or of a server that is busy. Only if it keeps happening is the version set aside.
    Passing(String),
    /// Somebody has to see to it, so the version is set aside at once.
    Lasting(String),
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Passing(reason) | Self::Lasting(reason)) = self;
        f.write_str(reason)
    }
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        let may_pass = |status: StatusCode| match status {
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
            _ => status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED,
        };
        match &error {
            RemoteError::Refused { status, .. } if !may_pass(*status) => Self::Lasting(error.to_string()),
            _ => Self::Passing(error.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Contended
            | Error::Unavailable
            | Error::OutcomeUnknown
            | Error::StoreUnavailable(_)
            | Error::Kms(KmsError::Unavailable(_)) => Self::Passing(error.to_string()),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

impl From<MetaError> for Failure {
    fn from(error: MetaError) -> Self {
        Error::from(error).into()
    }
}

impl From<KmsError> for Failure {
    fn from(error: KmsError) -> Self {
        Error::from(error).into()
    }
}
