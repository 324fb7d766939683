//! The routes that probes ask. They need no credentials and tell nothing about the data.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::meta::Meta;

/// Requests are taken only once the store is open, and a full drive still serves reads.
pub fn routes(stopping: CancellationToken, meta: Arc<dyn Meta>) -> Router {
    let ready = async move || match (stopping.is_cancelled(), meta.is_reachable()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable\n"),
        _ => (StatusCode::OK, "ready\n"),
    };
    Router::new().route("/_stowd/health/live", get(async || "live\n")).route("/_stowd/health/ready", get(ready))
}
