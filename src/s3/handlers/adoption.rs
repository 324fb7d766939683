//! The requests with which MinIO replicates, and `stowd import` imports: plain S3 calls that name a version's id in the
//! query, and its time and ETag in headers.
//!
//! Those headers count only beside `x-amz-replication-status: REPLICA`, which a signature has to cover, and with the
//! right to replicate.

use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;

use super::{copy, lock, tagging};
use crate::access::{NoFacts, Resource};
use crate::engine::records::Provenance;
use crate::engine::{Amendment, Bucket, Dated, ETag, Error, NewObject, ObjectKey, VersionId};
use crate::s3::call::{Call, Caller, IntoResult};
use crate::s3::operations::Operation;
use crate::s3::request::Request;
use crate::s3::response::{DELETE_MARKER, Reply, VERSION_ID};
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error};

pub const STATUS: &str = "x-amz-replication-status";
pub const TIME: &str = "x-minio-source-mtime";
pub const ETAG: &str = "x-minio-source-etag";
pub const MARKER: &str = "x-minio-source-deletemarker";
/// Marks an import. Its value places the version among those of its key, in microseconds since 1970.
pub const IMPORT: &str = "x-amz-stowd-import";

const OPERATIONS: [&str; 6] =
    ["PutObject", "CopyObject", "DeleteObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"];

pub fn is_asked(request: &Request) -> bool {
    request.headers.get(STATUS).is_some_and(|status| status == "REPLICA")
}

pub fn is_taken(request: &Request, operation: &Operation) -> bool {
    is_asked(request) && OPERATIONS.contains(&operation.name)
}

/// MinIO sends a delete marker only once a HEAD has said that the target is ready for it.
pub fn is_probe(method: &Method, headers: &HeaderMap) -> bool {
    method == Method::HEAD && headers.contains_key("x-minio-check-replication-ready")
}

pub fn answer_probe(headers: &mut HeaderMap) {
    headers.insert("x-minio-replication-ready", HeaderValue::from_static("true"));
}

fn time_in(request: &Request, name: &str) -> Result<Option<Timestamp>> {
    let invalid = |_| S3Error::invalid_argument(name, "It must be an RFC 3339 time.");
    request.header(name)?.map(|text| text.parse().map_err(invalid)).transpose()
}

fn tick(time: Timestamp) -> u64 {
    time.as_microsecond().try_into().unwrap_or(0)
}

fn named_version(request: &Request) -> Result<VersionId> {
    request.version_id()?.ok_or_else(|| S3Error::invalid_argument("versionId", "A replica must name its version."))
}

/// Comes after the authorization, which is all that MinIO wants to know with such a request.
fn answer_check(request: &Request) -> Result<()> {
    match request.header("x-minio-source-replication-check")? {
        Some(_) => Err(Code::ReplicationPermissionCheck.saying("The credential may replicate. Nothing was changed.")),
        None => Ok(()),
    }
}

/// `None` for an ordinary write.
pub async fn provenance(caller: &Caller<'_>, new: &NewObject) -> Result<Option<Provenance>> {
    if !is_asked(caller.request) {
        return Ok(None);
    }
    caller.allow("s3:ReplicateObject", Resource::Key(&new.bucket, new.key.as_str())).await?;
    answer_check(caller.request)?;
    if caller.request.headers.keys().any(|name| name.as_str().starts_with("x-minio-replication-server-side-")) {
        return Err(S3Error::not_implemented("Replicating an SSE-C object, which comes in MinIO's own format,"));
    }
    read(caller).map(Some)
}

fn read(caller: &Caller<'_>) -> Result<Provenance> {
    let (request, now) = (caller.request, caller.engine().now().timestamp());
    let (time, place) = (time_in(request, TIME)?.unwrap_or(now), request.header_number(IMPORT)?);
    Ok(Provenance {
        id: named_version(request)?,
        modified: time.into(),
        tick: place.unwrap_or(tick(time)),
        etag: request.header(ETAG)?.and_then(ETag::parse),
        is_replica: place.is_none(),
    })
}

/// MinIO tells the time of a version in parts only with the completion.
pub fn completed(call: &Call<'_>) -> Result<Option<Provenance>> {
    let Some(begun) = call.upload.as_ref().and_then(|upload| upload.record.provenance) else { return Ok(None) };
    let etag = call.request.header(ETAG)?.and_then(ETag::parse).or(begun.etag);
    Ok(Some(match time_in(call.request, TIME)? {
        Some(time) if begun.is_replica => Provenance { modified: time.into(), tick: tick(time), etag, ..begun },
        _ => begun,
    }))
}

/// A copy of a version onto itself brings its tags and locks up to date.
pub async fn revise(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (request, resource) = (call.request, Resource::Key(&bucket, key.as_str()));
    call.allow("s3:ReplicateObject", resource).await?;
    let (id, (source_bucket, source_key, source_id)) = (named_version(request)?, copy::named_source(request)?);
    if (&source_bucket, &source_key, source_id.unwrap_or(id)) != (&bucket.name, &key, id) {
        return Err(Code::InvalidRequest.saying("A replica can be copied only onto itself."));
    }
    let changed =
        |part| time_in(request, &format!("x-minio-source-replication-{part}-timestamp")).map(|time| time.map(tick));
    let (retention, legal_hold) = lock::from_headers(&call, &bucket, &key).await?;
    let (retained, held, tagged) = (changed("retention")?, changed("legalhold")?, changed("tagging")?);
    let is_told = retention.is_some() || retained.is_some() || request.header(IMPORT)?.is_some();
    let has_tags =
        request.headers.contains_key("x-amz-tagging") || copy::is_replaced(request, "x-amz-tagging-directive")?;
    for (is_set, action) in
        [(has_tags, "s3:PutObjectTagging"), (is_told && bucket.lock.is_some(), "s3:PutObjectRetention")]
    {
        if is_set {
            call.allow(action, resource).await?;
        }
    }
    let tags = tagging::from_header(request)?;
    let news = Amendment {
        tags: has_tags.then_some(Dated { value: tags, tick: tagged }),
        retention: is_told.then_some(Dated { value: retention, tick: retained }),
        legal_hold: legal_hold.map(|value| Dated { value, tick: held }),
        bypass: bucket.lock.is_some() && call.may("s3:BypassGovernanceRetention", resource).await,
    };
    let revised = call.engine().revise(bucket, &key, id, &news).await?;
    let mut xml = Document::new("CopyObjectResult");
    xml.time("LastModified", revised.modified).etag(revised.etag);
    Reply::xml(xml).new_version(id).done()
}

/// Makes the named delete marker, or destroys the named version.
pub async fn delete(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let is_marker = call.request.header(MARKER)? == Some("true");
    // The right to replicate does not outweigh a `Deny` of what it does.
    for action in ["s3:DeleteObject"].into_iter().chain((!is_marker).then_some("s3:DeleteObjectVersion")) {
        let decision = call.decide(action, Resource::Key(&bucket, key.as_str()), &NoFacts).await;
        if decision.is_explicit_deny() {
            decision.into_result(action)?;
        }
    }
    answer_check(call.request)?;
    let source = read(&call)?;
    let done = if is_marker {
        let owner = call.account_in(&bucket);
        let provenance = Some(Provenance { etag: None, ..source });
        call.engine().adopt_marker(NewObject { provenance, ..NewObject::plain(bucket, key, owner) }).await
    } else {
        let resource = Resource::Key(&bucket, key.as_str());
        let bypass = bucket.lock.is_some() && call.may("s3:BypassGovernanceRetention", resource).await;
        call.engine().disown(bucket, &key, source.id, bypass).await
    };
    match done {
        // There is nothing to do, and MinIO would try a refused deletion again for ever.
        Err(Error::PreconditionFailed(_)) if source.is_replica => {}
        done => done?,
    }
    Reply::no_content().header(VERSION_ID, source.id).optional(DELETE_MARKER, is_marker.then_some(true)).done()
}
