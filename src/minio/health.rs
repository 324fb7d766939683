//! MinIO's probes. They need no credentials and have no body, and `live` waits for nothing.

use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::routing::get;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::config::DEFAULT_POOL;
use crate::engine::Engine;
use crate::meta::Meta;

pub const PREFIX: &str = "/minio/health/";

/// In drives of the default pool. The data folder or a remote store counts as one.
pub(super) struct Quorum {
    pub online: usize,
    pub to_read: usize,
    pub to_write: usize,
}

impl Quorum {
    pub fn of(engine: &Engine) -> Self {
        let pool = engine.storage().drive_sets().find(|set| set.name == DEFAULT_POOL);
        let (online, to_read, to_write) = pool.map_or((1, 1, 1), |set| set.quorum());
        Self { online, to_read, to_write }
    }
}

#[derive(Clone)]
struct Probe {
    stopping: CancellationToken,
    meta: Arc<dyn Meta>,
    engine: Arc<Engine>,
}

pub fn routes(stopping: CancellationToken, meta: Arc<dyn Meta>, engine: Arc<Engine>) -> Router {
    Router::new()
        .route("/minio/health/live", get(async || ()))
        .route("/minio/health/ready", get(async |State(probe): State<Probe>| status(probe.is_ready())))
        .route("/minio/health/cluster", get(cluster::<true>))
        .route("/minio/health/cluster/read", get(cluster::<false>))
        .with_state(Probe { stopping, meta, engine })
}

impl Probe {
    fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled() && self.meta.is_reachable()
    }

    async fn has_other_gateway(&self) -> bool {
        self.engine.is_shared() && self.engine.gateways().await.is_ok_and(|gateways| gateways.len() > 1)
    }
}

fn status(is_well: bool) -> StatusCode {
    if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// With `maintenance=true`, the question is whether the store would be served without this process.
async fn cluster<const WRITES: bool>(
    State(probe): State<Probe>,
    RawQuery(query): RawQuery,
) -> (StatusCode, [(&'static str, String); 1]) {
    let Quorum { online, to_read, to_write } = Quorum::of(&probe.engine);
    let (header, needed) = if WRITES { ("x-minio-write-quorum", to_write) } else { ("x-minio-read-quorum", to_read) };
    let is_well = probe.is_ready() && online >= needed;
    let is_maintenance = query.unwrap_or_default().split('&').any(|pair| pair == "maintenance=true");
    let is_needed = is_maintenance && !(is_well && probe.has_other_gateway().await);
    (if is_needed { StatusCode::PRECONDITION_FAILED } else { status(is_well) }, [(header, needed.to_string())])
}
