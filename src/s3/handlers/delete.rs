//! DeleteObject and DeleteObjects.

use futures_util::future::join_all;

use super::conditions;
use crate::access::Action;
use crate::engine::{Bucket, Deleted, ETagList, ObjectKey, VersionId};
use crate::limits::PAGE_ENTRIES;
use crate::s3::call::Call;
use crate::s3::integrity::Integrity;
use crate::s3::response::{DELETE_MARKER, Reply, VERSION_ID};
use crate::s3::xml::{Document, Element};
use crate::s3::{Response, Result, S3Error};

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (id, if_match) = (call.request.version_id()?, conditions::etags(call.request, "if-match")?);
    let Deleted { version, is_marker } = call.engine().delete_object(bucket, key, id, if_match, call.account).await?;
    Reply::no_content().optional(VERSION_ID, version).optional(DELETE_MARKER, is_marker.then_some(true)).done()
}

struct Target<'t> {
    key: &'t str,
    version: Option<&'t str>,
    etag: Option<&'t str>,
}

impl<'t> Target<'t> {
    fn read(object: &'t Element) -> Result<Self> {
        if let Some(condition) = object.all("Size").chain(object.all("LastModifiedTime")).next() {
            return Err(S3Error::not_implemented(format_args!(
                "The condition {}, which is for directory buckets,",
                condition.name
            )));
        }
        object.only(&["Key", "VersionId", "ETag"])?;
        Ok(Self { key: &object.required("Key")?.text, version: object.word("VersionId")?, etag: object.word("ETag")? })
    }

    async fn delete(&self, call: &Call<'_>, bucket: &Bucket) -> Result<Deleted> {
        let (key, id) = (ObjectKey::new(self.key.into())?, self.version.map(VersionId::parse).transpose()?);
        call.allow(Action(if id.is_some() { "s3:DeleteObjectVersion" } else { "s3:DeleteObject" }), bucket)?;
        Ok(call.engine().delete_object(bucket.clone(), key, id, self.etag.map(ETagList::parse), call.account).await?)
    }
}

pub async fn objects(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let request = call.optional_xml("Delete", &Integrity::of(call.request)?.required()?).await?.unwrap_or_default();
    let is_quiet = request.only(&["Object", "Quiet"])?.value("Quiet")?.unwrap_or(false);
    let targets = request.all("Object").map(Target::read).collect::<Result<Vec<_>>>()?;
    if !(1..=PAGE_ENTRIES).contains(&targets.len()) {
        return Err(S3Error::malformed_xml(format_args!("a Delete names 1 to {PAGE_ENTRIES} objects")));
    }

    // All at once, so that they share their syncs.
    let results = join_all(targets.iter().map(|target| target.delete(&call, &bucket))).await;
    let mut xml = Document::new("DeleteResult");
    for (target, result) in targets.iter().zip(results) {
        match result {
            Ok(_) if is_quiet => {}
            Ok(deleted) => {
                _ = xml.element("Deleted", |xml| {
                    xml.text("Key", target.key).optional("VersionId", target.version);
                    if deleted.is_marker {
                        xml.text("DeleteMarker", true).optional("DeleteMarkerVersionId", deleted.version);
                    }
                })
            }
            Err(error) => {
                _ = xml.element("Error", |xml| {
                    if let Some(cause) = error.cause() {
                        tracing::error!(request_id = %call.id, key = target.key, cause, "cannot delete");
                    }
                    xml.text("Key", target.key).optional("VersionId", target.version);
                    xml.text("Code", error.code().name()).text("Message", error.message());
                })
            }
        }
    }
    Reply::xml(xml).done()
}
