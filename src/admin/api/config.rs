//! The admin routes for the running config.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};

use super::{ANY, Answer, Route};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::admin::call::Handler::Async;
use crate::iam::Result;

pub(super) const ROUTES: &[Route] = &[
    Route("config/show", "ConfigUpdate", ANY, &[], Async(show)),
    Route("config/reload", "ConfigUpdate", ANY, &["check"], Async(reload)),
];

/// The config of this gateway.
#[async_trait]
pub trait Reload: Send + Sync {
    fn running(&self) -> Running;

    /// A check changes nothing, and tells what a reload would do.
    async fn reload(self: Arc<Self>, is_check: bool) -> Result<Reloaded>;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub file: Option<String>,
    /// With its secrets hidden.
    pub config: Value,
    /// As of the last reload.
    pub needs_restart: Vec<String>,
    /// The names of those that can override the file.
    pub variables: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloaded {
    pub applied: Vec<String>,
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
}

fn show<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move { Ok(json!(parts.config.running())) })
}

fn reload<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move { Ok(json!(parts.config.clone().reload(call.params.flag("check")?).await?)) })
}
