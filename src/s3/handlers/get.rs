//! GetObject and HeadObject.

use std::ops::Range;

use futures_util::StreamExt;
use http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, LAST_MODIFIED};
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::{conditions, lock, metadata};
use crate::access::Resource;
use crate::engine::records::{Summary, Version};
use crate::engine::{Bucket, Checksum, ETag, Error, Object, ObjectKey, PartNumber, Unmet};
use crate::s3::call::{Call, Caller};
use crate::s3::request::Request;
use crate::s3::response::{CHECKSUM_TYPE, Reply, http_date};
use crate::s3::{Code, Response, ResponseBody, Result, range, sse};

const PARTS_COUNT: HeaderName = HeaderName::from_static("x-amz-mp-parts-count");
const REPLICATION_STATUS: HeaderName = HeaderName::from_static("x-amz-replication-status");
const TAG_COUNT: HeaderName = HeaderName::from_static("x-amz-tagging-count");

/// The bytes that are asked for.
struct Selection {
    /// `None` for the whole object.
    range: Option<Range<u64>>,
    /// Only one that covers exactly these bytes.
    checksum: Option<Checksum>,
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    respond(&call, &bucket, &key, object).await
}

/// Gives the object its data key, if it is encrypted.
pub async fn unlock(caller: &Caller<'_>, object: Object) -> Result<Object> {
    unlock_with(caller, object, sse::OF_OBJECT).await
}

pub async fn unlock_with(caller: &Caller<'_>, mut object: Object, customer_headers: &str) -> Result<Object> {
    if let Some(key) = sse::open(caller, object.version().attributes.encryption.as_ref(), customer_headers).await? {
        object.unlock(key);
    }
    Ok(object)
}

pub async fn respond(call: &Caller<'_>, bucket: &Bucket, key: &ObjectKey, object: Object) -> Result<Response> {
    let (engine, request) = (call.engine(), call.request);
    let part = request.query.get("partNumber").filter(|_| !request.is_website).map(PartNumber::parse).transpose()?;
    if part.is_some() && request.header("range")?.is_some() {
        return Err(Code::InvalidRequest.saying("Cannot specify both Range header and partNumber query parameter"));
    } else if call.account().is_none() && request.query.iter().any(|(name, _)| name.starts_with("response-")) {
        return Err(
            Code::InvalidRequest.saying("Request specific response headers cannot be used for anonymous GET requests.")
        );
    }
    sse::refuse_on_read(request)?;
    // A HEAD proves a customer's key, but needs no key service.
    let object = match request.method {
        Method::HEAD => sse::open_as_customer(call, object.version().attributes.encryption.as_ref(), sse::OF_OBJECT)
            .map(|_| object)?,
        _ => unlock(call, object).await?,
    };
    let version = object.version();
    let resource = Resource::Version(bucket, key.as_str(), version);
    let Version { summary, attributes, .. } = version;

    let reply = Reply::ok().etag(summary.etag).header(LAST_MODIFIED, http_date(summary.modified));
    let reply = reply.version(bucket, summary.id);
    match conditions::for_read(request, conditions::OF_DOWNLOAD)?.check(summary) {
        Ok(()) => {}
        Err(Unmet::Changed(condition)) => return Err(Error::PreconditionFailed(condition).into()),
        Err(Unmet::NotModified(_)) => {
            let reply = reply.status(StatusCode::NOT_MODIFIED);
            return metadata::add_stored(reply, &attributes.headers, |name| {
                matches!(name, "cache-control" | "expires")
            })?
            .done();
        }
    }

    let selection = match part {
        Some(number) => select_part(call, &object, number).await?,
        None => select_range(request, summary)?,
    };
    let tags = attributes.tags.pairs().len();
    let shows_tags = tags > 0 && call.may("s3:GetObjectTagging", resource).await;
    let mut reply =
        lock::add_headers(reply, call, resource, version).await.encryption(attributes.encryption.as_ref(), request);
    if object.is_current() {
        reply = reply.expiration(bucket, key, summary, &attributes.tags);
    }
    if version.trail.is_some() || !bucket.links().is_empty() {
        reply = reply.optional(REPLICATION_STATUS, Box::pin(engine.replication_status(bucket, key, version)).await?);
    }
    reply = metadata::add_to_download(reply, &attributes.headers, request)?
        .value(ACCEPT_RANGES, HeaderValue::from_static("bytes"))
        .storage_class(summary, engine.now())
        .optional(TAG_COUNT, shows_tags.then_some(tags))
        .optional(PARTS_COUNT, part.and(summary.etag).and_then(|etag| etag.parts));
    if request.header("x-amz-checksum-mode")?.is_some_and(|mode| mode.eq_ignore_ascii_case("ENABLED")) {
        let kind = selection.checksum.as_ref().and(summary.checksum.as_ref()).map(|whole| whole.kind().name());
        reply = reply.checksum(selection.checksum.as_ref()).optional(CHECKSUM_TYPE, kind);
    }
    if let Some(Range { start, end }) = selection.range.clone().filter(|range| !range.is_empty()) {
        let range = format_args!("bytes {start}-{}/{}", end - 1, summary.size);
        reply = reply.status(StatusCode::PARTIAL_CONTENT).header(CONTENT_RANGE, range);
    }

    let range = selection.range.unwrap_or(0..summary.size);
    let remaining = range.end - range.start;
    if request.method == Method::GET {
        let mut share = None;
        call.service.allowance.cover_transfer(&mut share, remaining)?;
        let mut bytes = engine.read(&object, range).await?;
        if let Some(share) = share {
            bytes = Box::pin(bytes.inspect(move |_| {
                let _held = &share;
            }));
        }
        reply = reply.body(ResponseBody::Stream { bytes, remaining, id: call.id });
    }
    reply.value(CONTENT_LENGTH, remaining.into()).done()
}

fn select_range(request: &Request, object: &Summary) -> Result<Selection> {
    let is_unchanged = |validator: &str| match conditions::parse_date(validator) {
        Some(seconds) => seconds == object.modified.seconds(),
        None => ETag::parse(validator) == object.etag,
    };
    let range = match request.header("range")? {
        Some(header) if request.header("if-range")?.is_none_or(is_unchanged) => {
            range::for_download(header, object.size)?
        }
        _ => None,
    };
    let is_whole = range.as_ref().is_none_or(|range| *range == (0..object.size));
    Ok(Selection { range, checksum: object.checksum.clone().filter(|_| is_whole) })
}

/// An object that was not uploaded in parts has one.
async fn select_part(call: &Caller<'_>, object: &Object, number: PartNumber) -> Result<Selection> {
    let summary = &object.version().summary;
    let count = summary.etag.and_then(|etag| etag.parts);
    let selection = match count {
        None => {
            (number.get() == 1).then(|| Selection { range: Some(0..summary.size), checksum: summary.checksum.clone() })
        }
        Some(_) => {
            let part = call.engine().object_parts(object, u32::from(number.get()) - 1, 1).await?.pop();
            part.map(|(range, extent)| Selection {
                range: Some(range),
                checksum: extent.part.map(|part| part.checksum),
            })
        }
    };
    selection.ok_or_else(|| {
        let error = Code::InvalidPartNumber.saying("The requested partnumber is not satisfiable");
        error.detail("PartNumberRequested", number).detail("ActualPartCount", count.unwrap_or(1))
    })
}
