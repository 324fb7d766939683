//! One object as a multipart upload, whose parts go one after another on one connection.

use anyhow::{Context, Result};
use http::Method;
use http::header::ETAG;
use serde::{Deserialize, Serialize};

use super::bodies;
use super::job::Job;
use super::keys::Key;
use super::listing::MAX_PAGE_BYTES;
use crate::client::{Connection, Request};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Started {
    upload_id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct CompleteMultipartUpload {
    part: Vec<Part>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Part {
    part_number: u64,
    e_tag: String,
}

/// S3 may answer a completion with status 200 and an error, which has no ETag.
#[derive(Deserialize)]
struct Completed {
    #[serde(rename = "ETag")]
    etag: Option<String>,
    #[serde(rename = "Code", default)]
    code: String,
}

pub async fn upload(job: &Job, connection: &mut Connection, key: Key, part_size: u64) -> Result<()> {
    let answer = connection.fetch(&job.write_request(Method::POST, key).query("uploads", ""), MAX_PAGE_BYTES).await?;
    let Started { upload_id } = quick_xml::de::from_reader(answer.as_slice()).context("cannot read the upload's id")?;
    let request = |method| job.target.object_request(method, key).query("uploadId", &upload_id);
    let sent = send_parts(job, connection, key, part_size, &request).await;
    if sent.is_err() {
        // The clean-up goes by listing objects, and would not find it.
        let _ = connection.fetch(&request(Method::DELETE), MAX_PAGE_BYTES).await;
    }
    sent
}

async fn send_parts(
    job: &Job,
    connection: &mut Connection,
    key: Key,
    part_size: u64,
    request: &impl Fn(Method) -> Request,
) -> Result<()> {
    let (size, mut parts) = (job.plan.size, Vec::new());
    for part_number in 1..=size.div_ceil(part_size).max(1) {
        let payload =
            job.content.payload(key.index(), (part_number - 1) * part_size..size.min(part_number * part_size));
        let part = request(Method::PUT).query("partNumber", &part_number.to_string());
        let mut reply = connection.send(&bodies::attach(part, payload, job.plan.proof).await?).await?;
        let e_tag = reply.headers().get(ETAG).context("a part got no ETag")?.to_str()?.to_owned();
        reply.read_into(&mut Vec::new(), MAX_PAGE_BYTES).await?;
        parts.push(Part { part_number, e_tag });
    }
    let document = quick_xml::se::to_string(&CompleteMultipartUpload { part: parts })?;
    let answer = connection.fetch(&request(Method::POST).signed_payload(document.into()), MAX_PAGE_BYTES).await?;
    let Completed { etag, code } =
        quick_xml::de::from_reader(answer.as_slice()).context("cannot read the completion")?;
    etag.map(drop).with_context(|| format!("the completion failed with {code:?}"))
}
