//! MinIO's additions to S3. Each one works, or is refused by name with what to use instead.

pub mod listing;
pub mod veeam;

use http::HeaderName;

use super::request::Request;
use super::xml::Element;
use super::{Code, Result, S3Error};

const HEADERS: [(&str, &str); 5] = [
    ("x-minio-force-delete", "`mc rm --recursive --versions --force` or `mc rb --force`"),
    ("x-minio-force-create", "`mc mb --ignore-existing`"),
    ("x-minio-extract", "`mc cp`, and unzip the copy"),
    ("x-amz-meta-snowball-auto-extract", "`mc mirror` on the unpacked archive"),
    ("x-amz-snowball-auto-extract", "`mc mirror` on the unpacked archive"),
];

/// After `x-minio-`, how the headers of a MinIO server that replicates here start.
const OF_PEERS: [&str; 5] = ["source-", "replication-", "check-replication-", "internal-", "deployment-id"];

const PARAMETERS: [(&str, &str, &str); 2] = [
    ("select", "S3 Select (`mc sql`)", "`mc cat`, or an engine that reads S3, such as DuckDB"),
    ("lambdaArn", "Object Lambda (lambdaArn)", "a proxy that transforms the object"),
];

const ELEMENTS: [(&str, &str); 5] = [
    ("ExcludedPrefixes", "a lifecycle rule that expires the prefix's noncurrent versions"),
    ("ExcludeFolders", "a lifecycle rule that expires noncurrent versions"),
    ("ExpiredObjectAllVersions", "Expiration with NoncurrentVersionExpiration"),
    ("AllVersionsExpiration", "Expiration with NoncurrentVersionExpiration"),
    ("DelMarkerExpiration", "NoncurrentVersionExpiration with ExpiredObjectDeleteMarker"),
];

/// The answer to a HEAD has no body, so MinIO's clients look in these headers too.
fn unsupported(what: &str, instead: &str) -> S3Error {
    let message = format!("{what} is not supported; use {instead}.");
    Code::NotImplemented
        .saying(message.clone())
        .header(HeaderName::from_static("x-minio-error-code"), "NotImplemented")
        .header(HeaderName::from_static("x-minio-error-desc"), message)
}

pub fn refuse_extensions(request: &Request) -> Result<()> {
    for (name, value) in &request.headers {
        let name = name.as_str();
        let is_other = || name.strip_prefix("x-minio-").is_some_and(|it| !OF_PEERS.iter().any(|of| it.starts_with(of)));
        let known = HEADERS.iter().find(|(header, _)| *header == name).map(|&(_, instead)| instead);
        if let Some(instead) = known.or_else(|| is_other().then_some("plain S3 requests"))
            && !(value.is_empty() || value.as_bytes().eq_ignore_ascii_case(b"false"))
        {
            return Err(unsupported(&format!("MinIO's header {name}"), instead).detail("Header", name));
        }
    }
    match PARAMETERS.iter().find(|(name, ..)| request.key.is_some() && request.query.has(name)) {
        Some((_, what, instead)) => Err(unsupported(what, instead)),
        None => Ok(()),
    }
}

/// Looks at the children of a versioning or lifecycle element.
pub fn refuse_elements(parent: &Element) -> Result<()> {
    match ELEMENTS.iter().find(|(name, _)| parent.all(name).next().is_some()) {
        Some((name, instead)) => Err(unsupported(&format!("MinIO's {name}"), instead)),
        None => Ok(()),
    }
}
