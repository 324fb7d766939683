//! The routes that probes ask. They need no credentials and tell nothing about the data.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

/// The port opens only once the store is open, and a full drive still serves reads, so only a stop is not ready.
pub fn routes(stopping: CancellationToken) -> Router {
    let ready = async move || match stopping.is_cancelled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ready\n"),
    };
    Router::new().route("/_stowd/health/live", get(async || "live\n")).route("/_stowd/health/ready", get(ready))
}
