//! DeleteObject and DeleteObjects.

use futures_util::future::join_all;

use super::{adoption, conditions};
use crate::access::Resource;

use crate::engine::{Bucket, Deleted, Deletion, ETagList, ObjectKey, VersionId};
use crate::limits::{PAGE_ENTRIES, XML_BYTES};
use crate::s3::call::{Call, IntoResult};
use crate::s3::integrity::Integrity;
use crate::s3::response::{DELETE_MARKER, Reply, VERSION_ID};
use crate::s3::xml::{Document, Element};
use crate::s3::{Response, Result, S3Error};

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    if adoption::is_asked(call.request) {
        return Box::pin(adoption::delete(call, bucket, key)).await;
    }
    let (id, if_match) = (call.request.version_id()?, conditions::etags(call.request, "if-match")?);
    let Deleted { version, is_marker } = delete(&call, bucket, key, id, if_match).await?;
    Reply::no_content().optional(VERSION_ID, version).optional(DELETE_MARKER, is_marker.then_some(true)).done()
}

async fn delete(
    call: &Call<'_>,
    bucket: Bucket,
    key: ObjectKey,
    version: Option<VersionId>,
    if_match: Option<ETagList>,
) -> Result<Deleted> {
    if if_match.is_some() {
        call.check_is_home(&bucket, "Use DeleteObject, which is passed on to it.")?;
    }
    let (caller, bypass) =
        (call.account_in(&bucket), version.is_some() && call.bypasses_governance(&bucket, &key).await?);
    Ok(call.engine().delete_object(bucket, key, Deletion { version, if_match, caller, bypass }).await?)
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

    async fn authorize(&self, call: &Call<'_>, bucket: &Bucket) -> Result<(ObjectKey, Option<VersionId>)> {
        let (key, id) = (ObjectKey::new(self.key.into())?, self.version.map(VersionId::parse).transpose()?);
        let action = if id.is_some() { "s3:DeleteObjectVersion" } else { "s3:DeleteObject" };
        let facts = |name: &str| match name {
            "s3:versionid" => id.map(|id| vec![id.to_string()]),
            "s3:if-match" => self.etag.map(|etag| vec![etag.into()]),
            _ => None,
        };
        call.decide(action, Resource::Key(bucket, key.as_str()), &facts).await.into_result(action)?;
        Ok((key, id))
    }
}

pub async fn objects(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    // Only a policy or an ACL could give a stranger any key.
    if call.account().is_none() && bucket.policy.is_none() && bucket.acl.is_none() {
        return Err(S3Error::access_denied());
    }
    call.engine().check_delete()?;
    let request =
        call.body.xml("Delete", &Integrity::of(call.caller.request)?.required()?, XML_BYTES).await?.unwrap_or_default();
    let is_quiet = request.only(&["Object", "Quiet"])?.value("Quiet")?.unwrap_or(false);
    let targets = request.all("Object").map(Target::read).collect::<Result<Vec<_>>>()?;
    if !(1..=PAGE_ENTRIES).contains(&targets.len()) {
        return Err(S3Error::malformed_xml(format_args!("a Delete names 1 to {PAGE_ENTRIES} objects")));
    }

    let mut authorized = Vec::with_capacity(targets.len());
    for target in &targets {
        authorized.push(target.authorize(&call, &bucket).await);
        // A policy can be costly to match, and other requests must not wait for a thousand matches.
        tokio::task::yield_now().await;
    }
    // All at once, so that they share their syncs.
    let deletes = targets.iter().zip(authorized).map(async |(target, authorized)| {
        let (key, id) = authorized?;
        delete(&call, bucket.clone(), key, id, target.etag.map(ETagList::parse)).await
    });
    let results = join_all(deletes).await;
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
