//! The admin API under `/_stowd/admin/`, and AWS's IAM and STS APIs on `/`.

use std::sync::Arc;

use crate::access::Authorizer;
use crate::auth::Authenticator;
use crate::engine::Engine;
use crate::iam::Iam;
use crate::kms::Kms;

pub struct Parts {
    pub authenticator: Arc<Authenticator>,
    pub authorizer: Arc<Authorizer>,
    pub iam: Arc<Iam>,
    pub engine: Arc<Engine>,
    pub kms: Arc<Kms>,
}

/// Every request carries its `Circumstances` and its `RequestId` as extensions, and its whole body.
pub fn routes(_: Parts) -> axum::Router {
    axum::Router::new()
}
