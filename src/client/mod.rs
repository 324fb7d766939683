//! A lean HTTP/1.1 client that signs with SigV4, for the commands that talk to a running server.
//!
//! It speaks to the one endpoint that it was given: it follows no redirect, refuses link-local addresses and looks
//! nowhere for credentials. Every request has a deadline, and is repeated only to correct its signing region.

mod args;
mod connection;
mod error;
#[cfg(test)]
pub(crate) mod mock;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use aws_credential_types::Credentials;

pub use self::args::{ClientArgs, EndpointArgs};
pub use self::connection::{Connection, Reply};
pub use self::error::Error;
use crate::ambient::Clock;
pub use crate::outbound::s3::{DEFAULT_REGION, Endpoint, Payload, Refusal, Request};

/// What all connections to one server share.
pub struct Client {
    endpoint: Endpoint,
    credentials: Option<Credentials>,
    /// Replaced when the server names another, so that only the first request pays for a wrong guess.
    region: ArcSwap<String>,
    /// For a whole request, from connecting to the last byte of the reply.
    timeout: Duration,
    clock: Arc<dyn Clock>,
}

impl Client {
    /// Without credentials, requests go unsigned.
    pub fn new(
        endpoint: Endpoint,
        credentials: Option<Credentials>,
        region: &str,
        timeout: Duration,
        clock: Arc<dyn Clock>,
    ) -> Arc<Self> {
        Arc::new(Self { endpoint, credentials, region: ArcSwap::from_pointee(region.to_owned()), timeout, clock })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The region that the next request will be signed for.
    pub fn region(&self) -> Arc<String> {
        self.region.load_full()
    }

    /// A connection that opens on first use.
    pub fn connection(self: &Arc<Self>) -> Connection {
        Connection::new(self.clone())
    }
}
