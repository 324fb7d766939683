//! Multipart uploads.

use http::HeaderName;

use super::put::{Draft, Receipt};
use super::{adoption, conditions};
use crate::engine::records::{Part, UploadRecord};
use crate::engine::{
    Algorithm, Bucket, Checksum, ChecksumType, Completion, ETag, Error, Keying, ListedPart, NewObject, ObjectKey,
    PartNumber, Stowage, Upload, UploadId, UploadStart, WriteCondition,
};
use crate::limits::{PAGE_ENTRIES, PARTS, XML_BYTES};
use crate::s3::call::{Call, Caller};
use crate::s3::integrity::{self, Integrity};
use crate::s3::request::Request;
use crate::s3::response::{CHECKSUM_TYPE, Reply};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error, facts, sse, upload_ids};

const CHECKSUM_ALGORITHM: HeaderName = HeaderName::from_static("x-amz-checksum-algorithm");

fn upload_id(request: &Request) -> Result<UploadId> {
    upload_ids::parse(request.query_text("uploadId"))
}

pub fn part_number(request: &Request) -> Result<PartNumber> {
    Ok(PartNumber::parse(request.query_text("partNumber"))?)
}

/// The upload that a part is for, the key that its parts are encrypted with, and how they are kept.
pub async fn admit_part<'c>(
    caller: &'c Caller<'_>,
    bucket: &Bucket,
    key: ObjectKey,
) -> Result<(&'c Upload, Option<Keying>, Stowage)> {
    let upload = caller.upload()?;
    let stowage = caller.engine().stowage_of_parts(&key, upload);
    // Parts are counted only when they become an object, but a bucket that is full takes none.
    if upload.record.provenance.is_none() {
        caller.engine().check_quota(bucket, &key, 1).await?;
    }
    caller.engine().check_write(&NewObject::plain(bucket.clone(), key, upload.record.owner)).await?;
    let envelope = upload.record.attributes.encryption.as_ref();
    let key = sse::open(caller, envelope, sse::OF_OBJECT).await?;
    let keying = key.zip(envelope).map(|(key, envelope)| Keying { key, hides_md5: envelope.method.hides_md5() });
    Ok((upload, keying, stowage))
}

/// The checksum that the client knows the part by: in the upload's algorithm, or else in the one that it sent.
pub fn shown_checksum<'p>(upload: &Upload, part: &'p Part) -> Option<&'p Checksum> {
    upload.record.checksum.map(|_| &part.digest.checksum).or(part.sent_checksum.as_ref())
}

pub fn describe(xml: &mut Document, upload: &UploadRecord, caller: &Caller<'_>) {
    let accounts = &caller.accounts();
    xml.text("UploadId", upload_ids::show(caller.service, upload.id))
        .owner("Initiator", upload.initiator.unwrap_or(upload.owner), accounts)
        .owner("Owner", upload.owner, accounts)
        .text("StorageClass", upload.class);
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
    let (mut draft, checksum) = (Draft::of(&call, bucket, key).await?, requested_checksum(call.request)?);
    // A condition binds on completion. Sent here too, it saves uploading in vain.
    draft.prepare(&call, None).await?;
    let Receipt { bucket, key, envelope, .. } = draft.receipt();
    let start =
        UploadStart { initiator: call.account_in(&bucket), checksum, conditions: facts::lasting_headers(call.request) };
    let upload = call.engine().create_upload(draft.new, start).await?;
    xml.text("UploadId", upload_ids::show(call.service, upload.id));
    let reply = Reply::xml(xml).encryption(envelope.as_ref(), call.request).abortion(&bucket, &key, upload.initiated);
    let reply = reply.optional(CHECKSUM_ALGORITHM, checksum.map(|(algorithm, _)| algorithm.name()));
    reply.optional(CHECKSUM_TYPE, checksum.map(|(_, kind)| kind.name())).done()
}

pub async fn put_part(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let Call { caller: call, body } = call;
    let (engine, number, integrity) = (call.engine(), part_number(call.request)?, Integrity::of(call.request)?);
    let ((upload, keying, stowage), sent) = (admit_part(&call, &bucket, key).await?, integrity.algorithm());
    if let (Some((expected, _)), Some(sent)) = (upload.record.checksum, sent)
        && expected != sent
    {
        let [expected, sent] = [expected, sent].map(|algorithm| algorithm.name().to_lowercase());
        let message = format!(
            "Checksum Type mismatch occurred, expected checksum Type: {expected}, actual checksum Type: {sent}"
        );
        return Err(Code::InvalidRequest.saying(message));
    }
    let staged = body.stage(engine, &integrity, upload.algorithm(), keying, stowage).await?;
    let part = engine.put_part(bucket, upload, number, staged, sent).await?;
    let checksum = shown_checksum(upload, &part).or(sent.map(|_| &part.digest.checksum));
    Reply::ok()
        .etag(Some(ETag::single(part.digest.md5)))
        .checksum(checksum)
        .encryption(upload.record.attributes.encryption.as_ref(), call.request)
        .done()
}

pub async fn list_parts(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let most: u32 = call.request.query_number("max-parts")?.unwrap_or(1000);
    let marker: u32 = call.request.query_number("part-number-marker")?.unwrap_or(0);
    let upload = call.upload()?;
    let (after, limit) = (u16::try_from(marker).unwrap_or(PARTS), PAGE_ENTRIES.min(most as usize));
    let (parts, is_truncated) = call.engine().list_parts(upload, after, limit).await?;

    // Checksums tell of the plain text, so under SSE-C they are for those who have the key.
    let shows_checksums =
        sse::open_as_customer(&call, upload.record.attributes.encryption.as_ref(), sse::OF_OBJECT).is_ok();

    let mut xml = Document::new("ListPartsResult");
    xml.text("Bucket", &bucket.name).text("Key", key.as_str());
    describe(&mut xml, &upload.record, &call);
    xml.text("PartNumberMarker", marker)
        .text("NextPartNumberMarker", parts.last().map_or(0, |part| part.digest.number.get()));
    xml.text("MaxParts", most).text("IsTruncated", is_truncated);
    for part in &parts {
        xml.element("Part", |xml| {
            xml.text("PartNumber", part.digest.number).time("LastModified", part.modified);
            xml.etag(Some(ETag::single(part.digest.md5)))
                .text("Size", part.blob.size)
                .checksum(shown_checksum(upload, part).filter(|_| shows_checksums));
        });
    }
    Reply::xml(xml).abortion(&bucket, &key, upload.record.initiated).done()
}

pub async fn abort(call: Call<'_>, _: Bucket, _: ObjectKey) -> Result<Response> {
    call.engine().abort_upload(call.upload()?).await?;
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

pub async fn complete(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (request, id) = (call.request, upload_id(call.request)?);
    let body =
        call.body.xml("CompleteMultipartUpload", &Integrity::md5_only(request)?, XML_BYTES).await?.unwrap_or_default();
    let completion = Completion {
        parts: body.only(&["Part"])?.all("Part").map(listed_part).collect::<Result<_>>()?,
        condition: conditions::for_write(request)?,
        size: request.header_number("x-amz-mp-object-size")?,
        checksum: integrity::header_checksum(request)
            .map_err(|error| Code::BadDigest.saying(error.message().to_owned()))?,
        checksum_type: checksum_type(request)?,
        provenance: adoption::completed(&call)?,
    };
    if completion.parts.is_empty() {
        return Err(S3Error::malformed_xml("it must name at least one part"));
    }

    if completion.condition != WriteCondition::None {
        call.check_is_home(&bucket, "Start the upload with the condition too, which takes it there.")?;
    }

    // As on AWS, a customer's key is needed here only to be told the checksum.
    if let Some(upload) = call.upload.as_ref()
        && (upload.record.checksum.is_some() || sse::customer_key(&call, sse::OF_OBJECT)?.is_some())
    {
        sse::open_as_customer(&call, upload.record.attributes.encryption.as_ref(), sse::OF_OBJECT)?;
    }
    let receipt = Receipt::of(
        &bucket,
        &key,
        &call.upload.as_ref().map(|upload| upload.record.attributes.clone()).unwrap_or_default(),
    );

    let mut xml = Document::new("CompleteMultipartUploadResult");
    xml.text("Location", request.url()).text("Bucket", &bucket.name).text("Key", key.as_str());
    let written = call.engine().complete_upload(bucket, key, id, completion).await?;
    xml.etag(written.etag).typed_checksum(written.checksum.as_ref());
    receipt.announce(Reply::xml(xml), request, &written).done()
}
