//! Hands MinIO's export of its identities to the target, which reads it.

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::Import;
use super::lane::{Lane, text};
use crate::client::{Error, Request};

#[derive(Deserialize)]
struct Answer {
    counts: Value,
    left: Vec<Left>,
}

#[derive(Deserialize)]
struct Left {
    what: String,
    why: String,
}

impl Import {
    /// Returns how many of each kind there are, or `None` if the source gives none out.
    pub async fn carry_identities(&self, source_key: &str, apply: bool) -> Result<Option<Value>> {
        let mut lane = Lane::new(&self.source, &self.target);
        let archive = match lane.source.fetch(Request::new(Method::GET, "/minio/admin/v3/export-iam")).await {
            Ok((headers, archive)) if text(&headers, "content-type") == Some("application/zip") => archive,
            Ok(_) => return Ok(self.none_because("the source is not a MinIO")),
            Err(Error::Refused(refusal)) if refusal.status == StatusCode::INTERNAL_SERVER_ERROR => {
                return Ok(
                    self.none_because(&format!("a policy with NotAction may be what stops the export; {refusal}"))
                );
            }
            Err(Error::Refused(refusal)) => {
                return Ok(self.none_because(&format!("only MinIO exports them, and to an administrator; {refusal}")));
            }
            Err(error) => return Err(error.into()),
        };
        let request = Request::new(Method::PUT, "/minio/admin/v3/import-iam-v2").query("dryRun", &(!apply).to_string());
        // The export does not name its root user, whose service accounts it has.
        let request = request.query("root", source_key);
        let answer = lane.target.fetch(request.signed_payload(Bytes::from(archive).into())).await;
        let (_, body) = answer.context("the target does not take the identities; --skip-identities leaves them out")?;
        let Answer { counts, left } = serde_json::from_slice(&body).context("the target's answer cannot be read")?;
        left.into_iter().for_each(|Left { what, why }| self.report.note(what, why));
        Ok(Some(counts))
    }

    fn none_because(&self, why: &str) -> Option<Value> {
        self.report.note("the users, groups, policies and keys", why);
        None
    }
}
