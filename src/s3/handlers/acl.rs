//! ACLs. Every bucket and object has the private one: full control for its owner, and nothing else.

use crate::access::canonical_id;
use crate::engine::{AccountId, Bucket, ObjectKey};
use crate::s3::call::Call;
use crate::s3::integrity::Integrity;
use crate::s3::response::{Reply, VERSION_ID};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

pub async fn get_for_bucket(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    Reply::xml(private(bucket.owner)).done()
}

pub async fn put_for_bucket(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    expect_private(&mut call, bucket.owner).await?;
    Reply::ok().done()
}

pub async fn get_for_object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let object = call.engine().head_object(&bucket, &key, call.request.version_id()?).await?.summary;
    Reply::xml(private(object.owner)).optional(VERSION_ID, bucket.has_history().then_some(object.id)).done()
}

pub async fn put_for_object(mut call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let object = call.engine().head_object(&bucket, &key, call.request.version_id()?).await?.summary;
    expect_private(&mut call, object.owner).await?;
    Reply::ok().optional(VERSION_ID, bucket.has_history().then_some(object.id)).done()
}

fn private(owner: AccountId) -> Document {
    let user = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser""#;
    let mut xml = Document::new("AccessControlPolicy");
    xml.owner("Owner", owner).element("AccessControlList", |xml| {
        xml.element("Grant", |xml| {
            xml.element_with("Grantee", user, |xml| xml.account(owner)).text("Permission", "FULL_CONTROL");
        });
    });
    xml
}

/// Canned ACLs and grants in headers were checked before the handler ran.
async fn expect_private(call: &mut Call<'_>, owner: AccountId) -> Result<()> {
    let policy = call.optional_xml("AccessControlPolicy", &Integrity::of(call.request)?).await?;
    let is_private = |grant: &Element| {
        let is_owner = grant.required("Grantee")?.word("ID")? == Some(&canonical_id(owner));
        Ok::<_, S3Error>(is_owner && grant.word("Permission")? == Some("FULL_CONTROL"))
    };
    match (policy, call.request.header("x-amz-acl")?) {
        (None, Some(_)) => Ok(()),
        (Some(policy), None) => match &policy.required("AccessControlList")?.children[..] {
            [grant] if is_private(grant)? => Ok(()),
            _ => Err(S3Error::not_implemented("An ACL other than the private one")),
        },
        _ => Err(Code::InvalidRequest.saying("Give an ACL either in x-amz-acl or in the body.")),
    }
}
