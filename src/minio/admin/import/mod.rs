//! Brings in the identities that MinIO's `export-iam` gives, in one change. Doing it again changes nothing.

mod carry;
mod export;

use serde_json::Value;

use self::carry::Root;
use self::export::Export;
pub use self::export::{ZIP_BYTES, document};
use super::request::Request;
use super::routes::Answer;
use crate::admin::Parts;
use crate::iam::{Code, Edit, Result};

/// `root` is the access key of MinIO's root user, if that is not this server's. The export does not tell.
pub fn run<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (is_dry, zip) = (request.flag("dryRun")?, request.body.clone());
        let export = tokio::task::spawn_blocking(move || Export::read(&zip)).await;
        let export = export.map_err(|panic| Code::ServiceFailure.saying(panic))??;
        let root =
            Root { key: request.get("root").unwrap_or(&request.root_key), is_caller: request.own_user() == Some(None) };
        let change = |edit: &mut Edit<'_>| -> Result<Value> {
            let mut report = carry::all(edit, &export, &root, request.call.circumstances.time.into());
            report["dryRun"] = is_dry.into();
            Ok(report)
        };
        if is_dry { parts.iam.rehearse(change).await } else { request.call.change(parts, change).await }
    })
}
