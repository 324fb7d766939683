//! The admin API under `/_stowd/admin/`, and AWS's IAM and STS APIs on `/`.
//!
//! Each API is a table. A call is authenticated and authorized from its row before any handler sees it, and a
//! parameter that the row does not list is refused.

pub mod api;
mod call;
pub mod deputy;
mod elsewhere;
mod inquiries;
mod params;
mod query;
mod received;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::get;
use rustls::pki_types::CertificateDer;

pub use self::api::config::{Reload, Reloaded, Running};
pub use self::api::{PREFIX, engine_error};
pub use self::call::{Call, date};
pub use self::elsewhere::{Decider, pass_to};
pub use self::inquiries::Inquiries;
pub use self::params::Params;
pub use self::received::Received;
use crate::access::Authorizer;
use crate::ambient::Entropy;
use crate::auth::Authenticator;
use crate::engine::Engine;
use crate::events::Events;
use crate::iam::Iam;
use crate::kms::Kms;
use crate::remotes::Remotes;
use crate::replication::Replicator;
use crate::sites::Sites;
use crate::telemetry::Journal;

pub struct Parts {
    pub authenticator: Arc<Authenticator>,
    pub authorizer: Arc<Authorizer>,
    pub iam: Arc<Iam>,
    pub engine: Arc<Engine>,
    pub kms: Arc<Kms>,
    pub events: Arc<Events>,
    pub remotes: Arc<Remotes>,
    pub replicator: Arc<Replicator>,
    pub sites: Arc<Sites>,
    pub journal: Arc<Journal>,
    pub inquiries: Inquiries,
    pub config: Arc<dyn Reload>,
    /// The one that TLS is served with now.
    pub certificate: Box<dyn Fn() -> Option<CertificateDer<'static>> + Send + Sync>,
    pub public_url: Option<String>,
    /// Where S3 is served.
    pub address: SocketAddr,
    pub entropy: Arc<dyn Entropy>,
}

/// Marks a request that came to S3's port, where the config has moved administration to another.
#[derive(Clone, Copy)]
pub struct Misdirected;

impl Misdirected {
    pub const MESSAGE: &str = "This port serves S3 and STS. The console, the admin API and IAM are at adminAddress.";
}

/// Every request carries its `Circumstances`, `RequestId` and `Entrance` as extensions, and its whole body.
pub fn routes(parts: Arc<Parts>) -> axum::Router {
    api::routes().route("/", get(query::serve).post(query::serve)).with_state(parts)
}
