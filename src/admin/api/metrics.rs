//! The metrics, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;

use super::health::gauges;
use super::{ANY, admit, engine_error, refuse};
use crate::admin::Parts;
use crate::admin::received::Received;

pub async fn serve(State(parts): State<Arc<Parts>>, received: Received) -> Response {
    let text = async {
        admit(&parts, &received, received.authenticate_scraper(&parts).await?, "Prometheus", ANY).await?;
        let events = parts.events.metrics().await.map_err(engine_error)?;
        let replication = parts.replicator.metrics().await.map_err(engine_error)?;
        parts.sites.refresh().await.map_err(engine_error)?;
        let own = gauges::render(&parts).await.map_err(engine_error)?;
        Ok([parts.journal.metrics(), own, events, replication, parts.sites.metrics()].concat())
    };
    match text.await {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(error) => refuse(&received, error),
    }
}
