//! Multipart uploads.

use http::HeaderName;

use super::{STANDARD, conditions, put};
use crate::engine::records::{Part, UploadRecord};
use crate::engine::{
    Algorithm, Bucket, Checksum, ChecksumType, Completion, ETag, Error, ListedPart, ObjectKey, PartNumber, Upload,
    UploadId,
};
use crate::limits::{PAGE_ENTRIES, PARTS};
use crate::s3::call::Call;
use crate::s3::integrity::{self, Integrity};
use crate::s3::request::Request;
use crate::s3::response::{CHECKSUM_TYPE, Reply};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const CHECKSUM_ALGORITHM: HeaderName = HeaderName::from_static("x-amz-checksum-algorithm");

fn upload_id(request: &Request) -> Result<UploadId> {
    Ok(UploadId::parse(request.query_text("uploadId"))?)
}

pub fn part_number(request: &Request) -> Result<PartNumber> {
    Ok(PartNumber::parse(request.query_text("partNumber"))?)
}

pub async fn find(call: &Call<'_>, bucket: &Bucket, key: &ObjectKey) -> Result<Upload> {
    Ok(call.engine().upload(bucket, key, upload_id(call.request)?).await?)
}

/// The checksum that the client knows the part by: in the upload's algorithm, or else in the one that it sent.
pub fn shown_checksum<'p>(upload: &Upload, part: &'p Part) -> Option<&'p Checksum> {
    upload.record.checksum.map(|_| &part.digest.checksum).or(part.sent_checksum.as_ref())
}

pub fn describe(xml: &mut Document, upload: &UploadRecord) {
    xml.text("UploadId", upload.id)
        .owner("Initiator", upload.owner)
        .owner("Owner", upload.owner)
        .text("StorageClass", STANDARD);
    if let Some((algorithm, kind)) = upload.checksum {
        xml.text("ChecksumAlgorithm", algorithm.name()).text("ChecksumType", kind.name());
    }
}

fn checksum_type(request: &Request) -> Result<Option<ChecksumType>> {
    let invalid = || Code::InvalidRequest.saying("Value for x-amz-checksum-type header is invalid.");
    request.header(CHECKSUM_TYPE.as_str())?.map(|name| ChecksumType::parse(name).ok_or_else(invalid)).transpose()
}

fn requested_checksum(request: &Request) -> Result<Option<(Algorithm, ChecksumType)>> {
    match (integrity::named_algorithm(request, CHECKSUM_ALGORITHM.as_str())?, checksum_type(request)?) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(Code::InvalidRequest
            .saying("The x-amz-checksum-type header can only be used with the x-amz-checksum-algorithm header.")),
        (Some(algorithm), Some(kind)) if !algorithm.multipart_types().contains(&kind) => Err(Code::InvalidRequest
            .saying(format!(
                "The {} checksum type cannot be used with the {} checksum algorithm.",
                kind.name(),
                algorithm.name()
            ))),
        (Some(algorithm), kind) => {
            Ok(kind.or(algorithm.multipart_types().first().copied()).map(|kind| (algorithm, kind)))
        }
    }
}

pub async fn create(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let mut xml = Document::new("InitiateMultipartUploadResult");
    xml.text("Bucket", &bucket.name).text("Key", key.as_str());
    let (new, checksum) = (put::new_object(&call, bucket, key)?, requested_checksum(call.request)?);
    // A condition binds on completion. Sent here too, it saves uploading in vain.
    call.engine().check_write(&new).await?;
    xml.text("UploadId", call.engine().create_upload(new, checksum).await?);
    let reply = Reply::xml(xml).optional(CHECKSUM_ALGORITHM, checksum.map(|(algorithm, _)| algorithm.name()));
    reply.optional(CHECKSUM_TYPE, checksum.map(|(_, kind)| kind.name())).done()
}

pub async fn put_part(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, number, integrity) = (call.engine(), part_number(call.request)?, Integrity::of(call.request)?);
    let (upload, sent) = (find(&call, &bucket, &key).await?, integrity.algorithm());
    if let (Some((expected, _)), Some(sent)) = (upload.record.checksum, sent)
        && expected != sent
    {
        let [expected, sent] = [expected, sent].map(|algorithm| algorithm.name().to_lowercase());
        let message = format!(
            "Checksum Type mismatch occurred, expected checksum Type: {expected}, actual checksum Type: {sent}"
        );
        return Err(Code::InvalidRequest.saying(message));
    }
    let staged = call.body.stage_part(engine, &integrity, upload.algorithm()).await?;
    let part = engine.put_part(bucket, &upload, number, staged, sent).await?;
    let checksum = shown_checksum(&upload, &part).or(sent.map(|_| &part.digest.checksum));
    Reply::ok().etag(Some(ETag::single(part.digest.md5))).checksum(checksum).done()
}

pub async fn list_parts(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let most: u32 = call.request.query_number("max-parts")?.unwrap_or(1000);
    let marker: u32 = call.request.query_number("part-number-marker")?.unwrap_or(0);
    let upload = find(&call, &bucket, &key).await?;
    let (after, limit) = (u16::try_from(marker).unwrap_or(PARTS), PAGE_ENTRIES.min(most as usize));
    let (parts, is_truncated) = call.engine().list_parts(&upload, after, limit).await?;

    let mut xml = Document::new("ListPartsResult");
    xml.text("Bucket", &bucket.name).text("Key", key.as_str());
    describe(&mut xml, &upload.record);
    xml.text("PartNumberMarker", marker)
        .text("NextPartNumberMarker", parts.last().map_or(0, |part| part.digest.number.get()));
    xml.text("MaxParts", most).text("IsTruncated", is_truncated);
    for part in &parts {
        xml.element("Part", |xml| {
            xml.text("PartNumber", part.digest.number).time("LastModified", part.modified);
            xml.etag(Some(ETag::single(part.digest.md5)))
                .text("Size", part.blob.size)
                .checksum(shown_checksum(&upload, part));
        });
    }
    Reply::xml(xml).done()
}

pub async fn abort(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    call.engine().abort_upload(find(&call, &bucket, &key).await?).await?;
    Reply::no_content().done()
}

fn listed_part(part: &Element) -> Result<ListedPart> {
    let number = PartNumber::parse(part.required("PartNumber")?.text.trim())?;
    let mut checksums = Vec::new();
    for child in part.children.iter().filter(|child| !child.text.trim().is_empty()) {
        if let Some(name) = child.name.strip_prefix("Checksum") {
            checksums.push(
                Checksum::parse(integrity::algorithm(name)?, child.text.trim()).ok_or(Error::InvalidPart(number))?,
            );
        }
    }
    Ok(ListedPart { number, etag: ETag::parse(&part.required("ETag")?.text), checksums })
}

pub async fn complete(mut call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (request, id) = (call.request, upload_id(call.request)?);
    let body = call.optional_xml("CompleteMultipartUpload", &Integrity::md5_only(request)?).await?.unwrap_or_default();
    let completion = Completion {
        parts: body.only(&["Part"])?.all("Part").map(listed_part).collect::<Result<_>>()?,
        condition: conditions::for_write(request)?,
        size: request.header_number("x-amz-mp-object-size")?,
        checksum: integrity::header_checksum(request)?,
        checksum_type: checksum_type(request)?,
    };
    if completion.parts.is_empty() {
        return Err(S3Error::malformed_xml("it must name at least one part"));
    }

    let mut xml = Document::new("CompleteMultipartUploadResult");
    xml.text("Location", request.url()).text("Bucket", &bucket.name).text("Key", key.as_str());
    let written = call.engine().complete_upload(bucket, key, id, completion).await?;
    xml.etag(written.etag).typed_checksum(written.checksum.as_ref());
    Reply::xml(xml).new_version(written.id).done()
}
