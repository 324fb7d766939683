//! GetObject and HeadObject.

use std::ops::Range;

use http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, LAST_MODIFIED};
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::{conditions, metadata};
use crate::engine::records::{Summary, Version};
use crate::engine::{Bucket, Checksum, ETag, Error, Object, ObjectKey, PartNumber, Unmet};
use crate::s3::call::Call;
use crate::s3::request::Request;
use crate::s3::response::{CHECKSUM_TYPE, Reply, VERSION_ID, http_date};
use crate::s3::{Code, Response, ResponseBody, Result, range};

const PARTS_COUNT: HeaderName = HeaderName::from_static("x-amz-mp-parts-count");
const TAG_COUNT: HeaderName = HeaderName::from_static("x-amz-tagging-count");

/// The bytes that are asked for.
struct Selection {
    /// `None` for the whole object.
    range: Option<Range<u64>>,
    /// Only one that covers exactly these bytes.
    checksum: Option<Checksum>,
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, request) = (call.engine(), call.request);
    let (id, part) = (request.version_id()?, request.query.get("partNumber").map(PartNumber::parse).transpose()?);
    if part.is_some() && request.header("range")?.is_some() {
        return Err(Code::InvalidRequest.saying("Cannot specify both Range header and partNumber query parameter"));
    }
    let (opened, headed);
    let (object, version) = if request.method == Method::HEAD && part.is_none() {
        headed = engine.head_object(&bucket, &key, id).await?;
        (None, &headed)
    } else {
        opened = engine.open_object(&bucket, &key, id).await?;
        (Some(&opened), opened.version())
    };
    let Version { summary, attributes, .. } = version;

    let reply = Reply::ok().etag(summary.etag).header(LAST_MODIFIED, http_date(summary.modified));
    let reply = reply.optional(VERSION_ID, bucket.has_history().then_some(summary.id));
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

    let selection = match part.zip(object) {
        Some((number, object)) => select_part(&call, object, number).await?,
        None => select_range(request, summary)?,
    };
    let tags = attributes.tags.pairs().len();
    let mut reply = metadata::add_to_download(reply, &attributes.headers, request)?
        .value(ACCEPT_RANGES, HeaderValue::from_static("bytes"))
        .optional(TAG_COUNT, (tags > 0).then_some(tags))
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
    if let Some(object) = object.filter(|_| request.method == Method::GET) {
        reply = reply.body(ResponseBody::Stream { bytes: engine.read(object, range).await?, remaining, id: call.id });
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
async fn select_part(call: &Call<'_>, object: &Object, number: PartNumber) -> Result<Selection> {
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
