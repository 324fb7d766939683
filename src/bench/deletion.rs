//! The bulk delete: its document, and the check of its answer.

use anyhow::{Context, Result, bail};
use http::Method;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::client::Request;

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Entry {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Delete<'a> {
    quiet: bool,
    object: &'a [Entry],
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DeleteResult {
    error: Vec<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Failure {
    key: String,
    code: String,
}

pub fn request(target: &Target, entries: &[Entry]) -> Result<Request> {
    let document = quick_xml::se::to_string(&Delete { quiet: true, object: entries })?;
    Ok(target.bucket_request(Method::POST).query("delete", "").checked_payload(document))
}

pub fn check(answer: &[u8]) -> Result<()> {
    let result: DeleteResult = quick_xml::de::from_reader(answer).context("cannot read the answer to a bulk delete")?;
    if let Some(Failure { key, code }) = result.error.first() {
        bail!("{} objects were not deleted, such as {key:?} with {code:?}", result.error.len());
    }
    Ok(())
}
