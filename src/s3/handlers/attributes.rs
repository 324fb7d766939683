//! GetObjectAttributes.

use http::header::LAST_MODIFIED;

use crate::engine::{Bucket, Checksum, ChecksumType, Object, ObjectKey};
use crate::limits::PAGE_ENTRIES;
use crate::s3::call::Call;
use crate::s3::response::{Reply, http_date};
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error, sse};

const HEADER: &str = "x-amz-object-attributes";

pub async fn get(call: Call<'_>, bucket: Bucket, _: ObjectKey, object: Object) -> Result<Response> {
    let request = call.request;
    let lists = request.headers.get_all(HEADER).iter().map(|list| list.to_str().unwrap_or_default());
    let wanted: Vec<&str> =
        lists.flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty()).collect();
    if wanted.is_empty() {
        return Err(Code::InvalidRequest.saying(format!(
            "The {HEADER} header specifying the attributes to be retrieved is either missing or empty"
        )));
    } else if let Some(name) =
        wanted.iter().find(|name| !["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"].contains(name))
    {
        return Err(S3Error::invalid_argument(HEADER, format_args!("There is no attribute {name}.")));
    }
    let wants = |name| wanted.contains(&name);
    let after: u32 = request.header_number("x-amz-part-number-marker")?.unwrap_or(0);
    let most: usize = request.header_number("x-amz-max-parts")?.unwrap_or(PAGE_ENTRIES);

    sse::open_as_customer(&call, object.version().attributes.encryption.as_ref(), sse::OF_OBJECT)?;
    let summary = &object.version().summary;
    let mut xml = Document::new("GetObjectAttributesResponse");
    xml.optional("ETag", summary.etag.filter(|_| wants("ETag")));
    if let Some(checksum) = summary.checksum.as_ref().filter(|_| wants("Checksum")) {
        // Only here does AWS leave the count of parts off a composite checksum.
        let bare = Checksum { parts: None, ..checksum.clone() };
        xml.element("Checksum", |xml| _ = xml.checksum(Some(&bare)).text("ChecksumType", checksum.kind().name()));
    }
    if let Some(count) = summary.etag.and_then(|etag| etag.parts).filter(|_| wants("ObjectParts")) {
        // AWS lists the parts only where their checksums are needed to verify the object's.
        let is_listed = summary.checksum.as_ref().is_some_and(|checksum| checksum.kind() == ChecksumType::Composite);
        let parts =
            call.engine().object_parts(&object, after, if is_listed { most.min(PAGE_ENTRIES) } else { 0 }).await?;
        let next = after as usize + parts.len();
        xml.element("ObjectParts", |xml| {
            xml.text("PartsCount", count);
            if is_listed {
                xml.text("PartNumberMarker", after).text("NextPartNumberMarker", next).text("MaxParts", most);
                xml.text("IsTruncated", next < count.into());
            }
            for (number, (_, extent)) in (after as usize + 1..).zip(&parts) {
                xml.element("Part", |xml| {
                    xml.text("PartNumber", number).text("Size", extent.blob.size);
                    xml.checksum(extent.part.as_ref().map(|part| &part.checksum));
                });
            }
        });
    }
    xml.optional("StorageClass", wants("StorageClass").then_some(summary.class));
    xml.optional("ObjectSize", wants("ObjectSize").then_some(summary.size));
    let reply = Reply::xml(xml).header(LAST_MODIFIED, http_date(summary.modified));
    reply.version(&bucket, summary.id).done()
}
