//! CopyObject and UploadPartCopy.

use http::HeaderName;

use super::put::Draft;
use super::{classes, conditions, get, metadata, multipart};
use crate::access::Resource;
use crate::auth::Query;
use crate::engine::{Bucket, BucketName, ETag, Error, Intake, Object, ObjectKey, Unmet, VersionId, Wanted};
use crate::limits::PUT_BYTES;
use crate::s3::call::{Call, IntoResult, Wish, expect_owner};
use crate::s3::request::{Request, decode_path};
use crate::s3::response::Reply;
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error, body, facts, integrity, range, sse};

const SOURCE: &str = "x-amz-copy-source";
const SOURCE_VERSION: HeaderName = HeaderName::from_static("x-amz-copy-source-version-id");

struct Source {
    bucket: Bucket,
    key: ObjectKey,
    names_version: bool,
    object: Object,
}

impl Source {
    /// Authorizes the read, opens the object and checks the conditions on it.
    async fn open(call: &Call<'_>) -> Result<Self> {
        let (name, key, id) = parse_source(call.request.header(SOURCE)?.unwrap_or_default())?;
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

    fn version_header(&self) -> Option<VersionId> {
        self.bucket.has_history().then_some(self.object.version().summary.id)
    }
}

fn parse_source(header: &str) -> Result<(BucketName, ObjectKey, Option<VersionId>)> {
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

fn is_replaced(request: &Request, directive: &str) -> Result<bool> {
    match request.header(directive)? {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(S3Error::invalid_argument(directive, "It must be COPY or REPLACE.")),
    }
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let request = call.request;
    let (new_metadata, new_tags) =
        (is_replaced(request, "x-amz-metadata-directive")?, is_replaced(request, "x-amz-tagging-directive")?);
    let algorithm = integrity::named_algorithm(request, "x-amz-checksum-algorithm")?;
    if request.header("x-amz-copy-source-range")?.is_some() {
        return Err(S3Error::invalid_argument("x-amz-copy-source-range", "Only UploadPartCopy takes a range."));
    }
    let mut draft = Draft::of(&call, bucket, key).await?;
    let source = Source::open(&call).await?;
    let (version, new) = (source.object.version(), &mut draft.new);

    let changes_more = request.header(classes::HEADER)?.or(request.header(metadata::REDIRECT)?).is_some();
    let changes_encryption =
        sse::is_requested(request)? || draft.encryption.is_some() || version.attributes.encryption.is_some();
    let changes_nothing =
        !(new_metadata || changes_more || changes_encryption || algorithm.is_some() || source.names_version);
    if changes_nothing && source.bucket.id == new.bucket.id && source.key == new.key {
        return Err(Code::InvalidRequest.saying(
            "This copy request is illegal because it is trying to copy an object to itself without changing the object's \
             metadata, storage class, website redirect location or encryption attributes.",
        ));
    } else if version.summary.size > PUT_BYTES {
        return Err(Code::InvalidRequest.saying(format!(
            "The specified copy source is larger than the maximum allowable size for a copy source: {PUT_BYTES}"
        )));
    }
    if !new_metadata {
        // A redirect is never copied, and can be set without replacing the rest.
        new.attributes.headers.retain(|header| header.name == metadata::REDIRECT);
        new.attributes
            .headers
            .extend(version.attributes.headers.iter().filter(|header| header.name != metadata::REDIRECT).cloned());
    }
    if !new_tags {
        new.attributes.tags = version.attributes.tags.clone();
        if !new.attributes.tags.pairs().is_empty() {
            let action = if source.names_version { "s3:GetObjectVersionTagging" } else { "s3:GetObjectTagging" };
            call.allow(action, Resource::Version(&source.bucket, source.key.as_str(), version)).await?;
            let (target, tags) =
                (Resource::Key(&new.bucket, new.key.as_str()), facts::requesting(&new.attributes.tags));
            for action in ["s3:PutObject", "s3:PutObjectTagging"] {
                call.decide(action, target, &tags).await.into_result(action)?;
            }
        }
    }

    // With the same data key the copy shares its source's bytes, which is how a key is changed without rewriting them.
    let hides_md5 = version.attributes.encryption.as_ref().map(|envelope| envelope.method.hides_md5());
    let is_alike = draft.encryption.as_ref().map(|choice| choice.method().hides_md5()) == hides_md5;
    let keying = draft.prepare(&call, source.object.data_key().filter(|_| is_alike).cloned()).await?;
    let (source_version, receipt) = (source.version_header(), draft.receipt());
    let written = call.engine().copy_object(source.object, draft.new, algorithm, keying).await?;
    let mut xml = Document::new("CopyObjectResult");
    xml.time("LastModified", written.modified).etag(written.etag).typed_checksum(written.checksum.as_ref());
    receipt.announce(Reply::xml(xml), request, &written).optional(SOURCE_VERSION, source_version).done()
}

pub async fn part(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, number) = (call.engine(), multipart::part_number(call.request)?);
    let (upload, keying, stowage) = multipart::admit_part(&call, &bucket, key).await?;
    let source = Source::open(&call).await?;
    let size = source.object.version().summary.size;
    let range =
        call.request.header("x-amz-copy-source-range")?.map_or(Ok(0..size), |header| range::for_copy(header, size))?;
    let size = range.end - range.start;
    if size > PUT_BYTES {
        return Err(body::too_large(size));
    }

    let bytes = engine.read(&source.object, range).await?;
    let wanted = Wanted::default().with(upload.algorithm());
    let staged = engine.stage(bytes, Intake { size: Some(size), wanted, keying, stowage }).await?;
    let part = engine.put_part(bucket, upload, number, staged, None).await?;
    let mut xml = Document::new("CopyPartResult");
    xml.time("LastModified", part.modified).etag(Some(ETag::single(part.digest.md5)));
    xml.checksum(multipart::shown_checksum(upload, &part));
    Reply::xml(xml)
        .encryption(upload.record.attributes.encryption.as_ref(), call.request)
        .optional(SOURCE_VERSION, source.version_header())
        .done()
}
