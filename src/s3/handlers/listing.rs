//! ListObjects in both versions, ListObjectVersions and ListMultipartUploads.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::utf8_percent_encode;

use super::{classes, multipart};
use crate::access::Accounts;
use crate::auth::URI_PATH;
use crate::engine::records::Summary;
use crate::engine::{Bucket, Entry, ListQuery, Page, Time, VersionId};
use crate::limits::PAGE_ENTRIES;
use crate::s3::call::Call;
use crate::s3::minio::listing::Details;
use crate::s3::response::{BUCKET_REGION, Reply};
use crate::s3::xml::Document;
use crate::s3::{Response, Result, S3Error, upload_ids};

/// About what one object takes in a listing.
const ENTRY_BYTES: usize = 320;

pub fn encode_token(last: &str) -> String {
    URL_SAFE_NO_PAD.encode(last)
}

pub fn decode_token(token: &str) -> Result<String> {
    let last = URL_SAFE_NO_PAD
        .decode(token)
        .ok()
        .and_then(|last| String::from_utf8(last).ok())
        .filter(|last| !last.is_empty());
    last.ok_or_else(|| S3Error::invalid_argument("continuation-token", "The continuation token provided is incorrect"))
}

/// What all four listings have in common.
struct Listing<'r> {
    query: ListQuery<'r>,
    /// As the client gave it, which may be above the limit.
    requested: u32,
    encodes_keys: bool,
    /// The present time, if restores are to be shown.
    restores_at: Option<Time>,
    accounts: Arc<Accounts>,
    bucket: &'r Bucket,
    details: Details,
}

impl<'r> Listing<'r> {
    fn read(call: &'r Call<'_>, bucket: &'r Bucket, limit_parameter: &str, marker: &'r str) -> Result<Self> {
        let request = call.request;
        let encodes_keys = match request.query_text("encoding-type") {
            "" => false,
            "url" => true,
            _ => return Err(S3Error::invalid_argument("encoding-type", "The only encoding is url.")),
        };
        let requested = request.query_number(limit_parameter)?.unwrap_or(1000);
        let (prefix, delimiter) = (request.query_text("prefix"), request.query_text("delimiter"));
        Ok(Self {
            query: ListQuery { prefix, delimiter, marker, limit: PAGE_ENTRIES.min(requested as usize) },
            requested,
            encodes_keys,
            restores_at: classes::lists_restores(request)?.then(|| call.engine().now()),
            accounts: call.accounts(),
            bucket,
            details: Details::default(),
        })
    }

    /// Reads what MinIO's `metadata=true` asks for.
    async fn detail<T>(&mut self, call: &Call<'_>, page: &Page<T>, summary: fn(&T) -> &Summary) -> Result<()> {
        if call.request.query_text("metadata") == "true" {
            let listed = page.entries.iter().filter_map(|it| Some((&*it.key, summary(it.item.as_ref()?)))).collect();
            self.details =
                Box::pin(Details::read(call, self.bucket, listed, call.request.query.has("versions"))).await?;
        }
        Ok(())
    }

    fn key(&self, xml: &mut Document, name: &str, key: &str) {
        if self.encodes_keys {
            xml.text(name, utf8_percent_encode(key, URI_PATH))
        } else {
            xml.string(name, key)
        };
    }

    /// Ends the document with the query, the page's items and its common prefixes.
    fn finish<T>(
        &self,
        mut xml: Document,
        page: &Page<T>,
        mut write_item: impl FnMut(&mut Document, &str, &T),
    ) -> Reply {
        self.key(&mut xml, "Prefix", self.query.prefix);
        if !self.query.delimiter.is_empty() {
            self.key(&mut xml, "Delimiter", self.query.delimiter);
        }
        xml.optional("EncodingType", self.encodes_keys.then_some("url")).text("IsTruncated", page.is_truncated);
        xml.reserve(page.entries.len() * ENTRY_BYTES);
        for Entry { key, item } in &page.entries {
            item.iter().for_each(|item| write_item(&mut xml, key, item));
        }
        for entry in page.entries.iter().filter(|entry| entry.item.is_none()) {
            xml.element("CommonPrefixes", |xml| self.key(xml, "Prefix", &entry.key));
        }
        Reply::xml(xml)
    }

    fn describe(&self, xml: &mut Document, key: &str, version: &Summary, with_owner: bool) {
        self.key(xml, "Key", key);
        xml.time("LastModified", version.modified);
        if !version.is_marker() {
            xml.etag(version.etag);
            if let Some(checksum) = &version.checksum {
                xml.string("ChecksumAlgorithm", checksum.algorithm.name())
                    .string("ChecksumType", checksum.kind().name());
            }
            xml.string("Size", itoa::Buffer::new().format(version.size)).string("StorageClass", version.class.name());
            if let Some(until) = self.restores_at.and_then(|now| version.restored_at(now)) {
                xml.element("RestoreStatus", |xml| {
                    _ = xml.text("IsRestoreInProgress", false).time("RestoreExpiryDate", until)
                });
            }
        }
        self.details.write(xml, key, version);
        if with_owner {
            xml.owner("Owner", self.bucket.owner_of(version), &self.accounts);
        }
    }

    fn finish_objects(
        &self,
        call: &Call<'_>,
        bucket: &Bucket,
        mut xml: Document,
        page: &Page<Summary>,
        with_owner: bool,
    ) -> Result<Response> {
        xml.text("Name", &bucket.name).text("MaxKeys", self.requested);
        let reply = self.finish(xml, page, |xml, key, object| {
            _ = xml.element("Contents", |xml| self.describe(xml, key, object, with_owner))
        });
        reply.header(BUCKET_REGION, call.service.region_of(Some(bucket))).done()
    }
}

/// Where the next page starts, if there is one.
fn resume_after<T>(page: &Page<T>) -> Option<&Entry<T>> {
    page.entries.last().filter(|_| page.is_truncated)
}

pub async fn objects(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let listing = Listing::read(&call, &bucket, "max-keys", call.request.query_text("marker"))?;
    let page = call.engine().list_objects(&bucket, &listing.query).await?;
    let mut xml = Document::new("ListBucketResult");
    listing.key(&mut xml, "Marker", listing.query.marker);
    // Without a delimiter, the client goes on from the last key.
    if let Some(last) = resume_after(&page).filter(|_| !listing.query.delimiter.is_empty()) {
        listing.key(&mut xml, "NextMarker", &last.key);
    }
    listing.finish_objects(&call, &bucket, xml, &page, true)
}

pub async fn objects_v2(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let request = call.request;
    if request.query_text("list-type") != "2" {
        return Err(S3Error::invalid_argument("list-type", "The only type is 2."));
    }
    let (token, start_after) = (request.query.get("continuation-token"), request.query_text("start-after"));
    let marker = token.map(decode_token).transpose()?;
    let mut listing = Listing::read(&call, &bucket, "max-keys", marker.as_deref().unwrap_or(start_after))?;
    let page = call.engine().list_objects(&bucket, &listing.query).await?;
    listing.detail(&call, &page, |summary| summary).await?;

    let mut xml = Document::new("ListBucketResult");
    xml.text("KeyCount", page.entries.len()).optional("ContinuationToken", token);
    xml.optional("NextContinuationToken", resume_after(&page).map(|last| encode_token(&last.key)));
    if !start_after.is_empty() {
        listing.key(&mut xml, "StartAfter", start_after);
    }
    listing.finish_objects(&call, &bucket, xml, &page, request.query_text("fetch-owner").eq_ignore_ascii_case("true"))
}

pub async fn versions(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let mut listing = Listing::read(&call, &bucket, "max-keys", call.request.query_text("key-marker"))?;
    let id_marker = call.request.query_text("version-id-marker");
    let after = (!id_marker.is_empty()).then(|| VersionId::parse(id_marker)).transpose()?;
    if after.is_some() && listing.query.marker.is_empty() {
        return Err(S3Error::invalid_argument(
            "version-id-marker",
            "A version-id marker cannot be specified without a key marker.",
        ));
    }
    let page = call.engine().list_versions(&bucket, &listing.query, after).await?;
    listing.detail(&call, &page, |(summary, _)| summary).await?;

    let mut xml = Document::new("ListVersionsResult");
    xml.text("Name", &bucket.name).text("MaxKeys", listing.requested).text("VersionIdMarker", id_marker);
    listing.key(&mut xml, "KeyMarker", listing.query.marker);
    if let Some(last) = resume_after(&page) {
        listing.key(&mut xml, "NextKeyMarker", &last.key);
        xml.optional("NextVersionIdMarker", last.item.as_ref().map(|(version, _)| version.id));
    }
    let reply = listing.finish(xml, &page, |xml, key, (version, is_latest)| {
        xml.element(if version.is_marker() { "DeleteMarker" } else { "Version" }, |xml| {
            listing.describe(xml, key, version, true);
            xml.text("VersionId", version.id).text("IsLatest", is_latest);
        });
    });
    reply.done()
}

pub async fn uploads(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let listing = Listing::read(&call, &bucket, "max-uploads", call.request.query_text("key-marker"))?;
    let id_marker = if listing.query.marker.is_empty() { "" } else { call.request.query_text("upload-id-marker") };
    let after = (!id_marker.is_empty()).then(|| upload_ids::parse(id_marker)).transpose();
    let after = after.map_err(|_| S3Error::invalid_argument("upload-id-marker", "It is not an upload's id."))?;
    let page = call.engine().list_uploads(&bucket, &listing.query, after).await?;

    let mut xml = Document::new("ListMultipartUploadsResult");
    xml.text("Bucket", &bucket.name).text("MaxUploads", listing.requested).text("UploadIdMarker", id_marker);
    listing.key(&mut xml, "KeyMarker", listing.query.marker);
    if let Some(last) = page.entries.last() {
        listing.key(&mut xml, "NextKeyMarker", &last.key);
        xml.optional("NextUploadIdMarker", last.item.as_ref().map(|upload| upload_ids::show(call.service, upload.id)));
    }
    let reply = listing.finish(xml, &page, |xml, key, upload| {
        xml.element("Upload", |xml| {
            listing.key(xml, "Key", key);
            multipart::describe(xml, upload, &call);
            xml.time("Initiated", upload.initiated);
        });
    });
    reply.done()
}
