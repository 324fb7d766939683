//! CopyObject and UploadPartCopy.

use std::ops::Range;

use http::HeaderName;

use super::far_source::{self, Found};
use super::put::Draft;
use super::{adoption, classes, conditions, get, metadata, multipart};
use crate::access::Resource;
use crate::auth::Query;
use crate::engine::records::Event;
use crate::engine::{
    Algorithm, Bucket, BucketName, ETag, Error, Header, Intake, NewObject, Object, ObjectKey, Tags, Unmet, VersionId,
    Wanted,
};
use crate::limits::PUT_BYTES;
use crate::s3::call::{Call, Caller, IntoResult, Wish, expect_owner};
use crate::s3::request::{Request, decode_path};
use crate::s3::response::Reply;
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error, body, facts, integrity, range, sse};

const SOURCE: &str = "x-amz-copy-source";
const SOURCE_VERSION: HeaderName = HeaderName::from_static("x-amz-copy-source-version-id");

pub struct Source {
    bucket: Bucket,
    key: ObjectKey,
    names_version: bool,
    pub object: Object,
}

impl Source {
    /// Authorizes the read, opens the object and checks the conditions on it.
    pub async fn open(call: &Caller<'_>) -> Result<Self> {
        let (name, key, id) = named_source(call.request)?;
        let bucket =
            call.engine().bucket(&name).await.map_err(|error| S3Error::from(error).detail("BucketName", &name))?;
        expect_owner(call.request, "x-amz-source-expected-bucket-owner", &bucket)?;
        let action = if id.is_some() { "s3:GetObjectVersion" } else { "s3:GetObject" };
        let found = call.find(Wish { bucket: &bucket, key: &key, id, action, reads_bytes: true }).await;
        let object = found.map_err(|error| match error.code() {
            Code::MethodNotAllowed => Code::InvalidRequest
                .saying("The source of a copy request may not specifically refer to a delete marker by version id."),
            Code::NoSuchKey | Code::NoSuchVersion => error.detail("Key", key.as_str()),
            _ => error,
        })?;
        let object = get::unlock_with(call, object, sse::OF_COPY_SOURCE).await?;
        match conditions::for_read(call.request, conditions::OF_COPY_SOURCE)?.check(&object.version().summary) {
            Ok(()) => Ok(Self { bucket, key, names_version: id.is_some(), object }),
            Err(Unmet::Changed(condition) | Unmet::NotModified(condition)) => {
                Err(Error::PreconditionFailed(condition).into())
            }
        }
    }

    /// Copying them needs the right to read them.
    pub async fn tags(&self, call: &Caller<'_>) -> Result<Tags> {
        let version = self.object.version();
        if !version.attributes.tags.pairs().is_empty() {
            let action = if self.names_version { "s3:GetObjectVersionTagging" } else { "s3:GetObjectTagging" };
            call.allow(action, Resource::Version(&self.bucket, self.key.as_str(), version)).await?;
        }
        Ok(version.attributes.tags.clone())
    }

    pub fn range_for_object(&self) -> Result<Range<u64>> {
        match self.object.version().summary.size {
            size @ ..=PUT_BYTES => Ok(0..size),
            _ => Err(Code::InvalidRequest.saying(format!(
                "The specified copy source is larger than the maximum allowable size for a copy source: {PUT_BYTES}"
            ))),
        }
    }

    pub fn range_for_part(&self, request: &Request) -> Result<Range<u64>> {
        let size = self.object.version().summary.size;
        let range =
            request.header("x-amz-copy-source-range")?.map_or(Ok(0..size), |header| range::for_copy(header, size))?;
        match range.end - range.start {
            ..=PUT_BYTES => Ok(range),
            size => Err(body::too_large(size)),
        }
    }

    pub fn version_header(&self) -> Option<VersionId> {
        self.bucket.has_history().then_some(self.object.version().summary.id)
    }
}

pub fn named_source(request: &Request) -> Result<(BucketName, ObjectKey, Option<VersionId>)> {
    let header = request.header(SOURCE)?.unwrap_or_default();
    let invalid = || {
        S3Error::invalid_argument(
            SOURCE,
            "It must have the form BUCKET/KEY, percent-encoded, and may end in ?versionId=ID.",
        )
    };
    let (path, id) = match header.split_once('?') {
        Some((path, query)) => (
            path,
            Some(VersionId::parse(Query::parse(query).ok_or_else(invalid)?.get("versionId").ok_or_else(invalid)?)?),
        ),
        None => (header, None),
    };
    // Some clients escape the slash after the bucket too, so the whole is decoded first.
    let path = decode_path(path)?;
    let (bucket, key) = path.strip_prefix('/').unwrap_or(&path).split_once('/').ok_or_else(invalid)?;
    Ok((BucketName::new(bucket)?, ObjectKey::new(key.into())?, id))
}

pub fn is_replaced(request: &Request, directive: &str) -> Result<bool> {
    match request.header(directive)? {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(S3Error::invalid_argument(directive, "It must be COPY or REPLACE.")),
    }
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let request = call.request;
    if adoption::is_asked(request) {
        return Box::pin(adoption::revise(call, bucket, key)).await;
    }
    let (new_metadata, new_tags) =
        (is_replaced(request, "x-amz-metadata-directive")?, is_replaced(request, "x-amz-tagging-directive")?);
    let algorithm = integrity::named_algorithm(request, "x-amz-checksum-algorithm")?;
    if request.header("x-amz-copy-source-range")?.is_some() {
        return Err(S3Error::invalid_argument("x-amz-copy-source-range", "Only UploadPartCopy takes a range."));
    }
    let mut draft = Draft::of(&call, bucket, key).await?;
    let (source_version, receipt, written) = match Box::pin(far_source::find(&call)).await? {
        Found::Refused(response) => return Ok(response),
        Found::Far(source, bytes) => {
            let (headers, tags) = ((!new_metadata).then_some(&source.headers[..]), (!new_tags).then_some(source.tags));
            inherit(&call, &mut draft.new, headers, tags).await?;
            let (engine, algorithm) = (call.engine(), algorithm.or(source.algorithm).unwrap_or(Algorithm::DEFAULT));
            let (keying, wanted) = (draft.prepare(&call, None).await?, Wanted::default().with(algorithm));
            let intake = Intake { size: Some(source.size), wanted, keying, stowage: draft.stowage(engine) };
            let staged = engine.stage(bytes, intake).await?;
            (source.version, draft.receipt(), engine.put_object(draft.new, staged, algorithm, Event::Copied).await?)
        }
        Found::Here => {
            let source = Source::open(&call).await?;
            check_changes(request, &source, &draft, new_metadata || algorithm.is_some())?;
            source.range_for_object()?;
            let (attributes, tags) =
                (&source.object.version().attributes, if new_tags { None } else { Some(source.tags(&call).await?) });
            inherit(&call, &mut draft.new, (!new_metadata).then_some(&attributes.headers), tags).await?;
            // With the same data key the copy shares its source's bytes, which is how a key is changed without
            // rewriting them.
            let hides_md5 = attributes.encryption.as_ref().map(|envelope| envelope.method.hides_md5());
            let is_alike = draft.encryption.as_ref().map(|choice| choice.method().hides_md5()) == hides_md5;
            let keying = draft.prepare(&call, source.object.data_key().filter(|_| is_alike).cloned()).await?;
            let (version, receipt) = (source.version_header(), draft.receipt());
            (version, receipt, call.engine().copy_object(source.object, draft.new, algorithm, keying).await?)
        }
    };
    let mut xml = Document::new("CopyObjectResult");
    xml.time("LastModified", written.modified).etag(written.etag).typed_checksum(written.checksum.as_ref());
    receipt.announce(Reply::xml(xml), request, &written).optional(SOURCE_VERSION, source_version).done()
}

fn check_changes(request: &Request, source: &Source, draft: &Draft, is_changed: bool) -> Result<()> {
    let changes_more = request.header(classes::HEADER)?.or(request.header(metadata::REDIRECT)?).is_some();
    let changes_encryption = sse::is_requested(request)?
        || draft.encryption.is_some()
        || source.object.version().attributes.encryption.is_some();
    let changes_nothing = !(is_changed || changes_more || changes_encryption || source.names_version);
    if changes_nothing && source.bucket.id == draft.new.bucket.id && source.key == draft.new.key {
        return Err(Code::InvalidRequest.saying(
            "This copy request is illegal because it is trying to copy an object to itself without changing the object's \
             metadata, storage class, website redirect location or encryption attributes.",
        ));
    }
    Ok(())
}

/// Gives the copy those of its source's attributes that the request does not replace.
async fn inherit(call: &Call<'_>, new: &mut NewObject, headers: Option<&[Header]>, tags: Option<Tags>) -> Result<()> {
    if let Some(headers) = headers {
        // A redirect is never copied, and can be set without replacing the rest.
        new.attributes.headers.retain(|header| header.name == metadata::REDIRECT);
        new.attributes.headers.extend(headers.iter().filter(|header| header.name != metadata::REDIRECT).cloned());
    }
    if let Some(tags) = tags {
        if !tags.pairs().is_empty() {
            let (target, facts) = (Resource::Key(&new.bucket, new.key.as_str()), facts::requesting(&tags));
            for action in ["s3:PutObject", "s3:PutObjectTagging"] {
                call.decide(action, target, &facts).await.into_result(action)?;
            }
        }
        new.attributes.tags = tags;
    }
    Ok(())
}

pub async fn part(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, number) = (call.engine(), multipart::part_number(call.request)?);
    let (upload, keying, stowage) = multipart::admit_part(&call, &bucket, key).await?;
    let (source_version, size, bytes) = match Box::pin(far_source::find(&call)).await? {
        Found::Refused(response) => return Ok(response),
        Found::Far(source, bytes) => (source.version, source.size, bytes),
        Found::Here => {
            let source = Source::open(&call).await?;
            let range = source.range_for_part(call.request)?;
            (source.version_header(), range.end - range.start, engine.read(&source.object, range).await?)
        }
    };
    let wanted = Wanted::default().with(upload.algorithm());
    let staged = engine.stage(bytes, Intake { size: Some(size), wanted, keying, stowage }).await?;
    let part = engine.put_part(bucket, upload, number, staged, None).await?;
    let mut xml = Document::new("CopyPartResult");
    xml.time("LastModified", part.modified).etag(Some(ETag::single(part.digest.md5)));
    xml.checksum(multipart::shown_checksum(upload, &part));
    Reply::xml(xml)
        .encryption(upload.record.attributes.encryption.as_ref(), call.request)
        .optional(SOURCE_VERSION, source_version)
        .done()
}
