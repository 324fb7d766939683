//! A bucket's policy, its public-access block and its ownership controls.

use http::HeaderValue;
use http::header::CONTENT_TYPE;

use super::acl;
use crate::access::policy::{Policy, PolicyKind};
use crate::engine::records::BucketRecord;
use crate::engine::settings::{Ownership, PublicAccessBlock};
use crate::engine::{Bucket, BucketName};
use crate::limits::CALL_BYTES;
use crate::s3::call::Call;
use crate::s3::integrity::Integrity;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, ResponseBody, Result, S3Error};

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let policy =
        bucket.policy.clone().ok_or_else(|| Code::NoSuchBucketPolicy.saying("The bucket policy does not exist"))?;
    Reply::ok()
        .value(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .body(ResponseBody::Whole(policy.into()))
        .done()
}

pub fn read(text: &str, bucket: &BucketName) -> Result<Policy> {
    Policy::parse(text, PolicyKind::Bucket(bucket.as_str()))
        .map_err(|error| Code::MalformedPolicy.saying(error.to_string()))
}

pub fn check_blocks(record: &BucketRecord, is_public: bool) -> Result<()> {
    if is_public && record.public_access_block.is_some_and(|block| block.block_public_policy) {
        return Err(Code::AccessDenied.saying("Access Denied: this bucket blocks public policies."));
    }
    Ok(())
}

pub async fn put(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let malformed = |why: String| Code::MalformedPolicy.saying(why);
    let bytes = call.body.collect(&Integrity::of(call.caller.request)?, CALL_BYTES).await?;
    let text = String::from_utf8(bytes).map_err(|_| malformed("the policy is not UTF-8".into()))?;
    let text = text.trim_start_matches('\u{feff}');
    let is_public = read(text, &bucket.name)?.is_public();
    let change = |record: &mut BucketRecord| -> Result<()> {
        check_blocks(record, is_public)?;
        record.policy = Some(text.into());
        Ok(())
    };
    call.engine().update_bucket(bucket, change).await?;
    Reply::no_content().done()
}

pub async fn status(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let mut xml = Document::new("PolicyStatus");
    xml.text(
        "IsPublic",
        call.service.authorizer.has_public_policy(&bucket) || bucket.acl.as_ref().is_some_and(|acl| acl.is_public()),
    );
    Reply::xml(xml).done()
}

const BLOCK: &str = "PublicAccessBlockConfiguration";
const BLOCK_SWITCHES: [&str; 4] = ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"];

pub async fn get_block(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let missing =
        || Code::NoSuchPublicAccessBlockConfiguration.saying("The public access block configuration was not found");
    let block = bucket.public_access_block.ok_or_else(missing)?;
    let values =
        [block.block_public_acls, block.ignore_public_acls, block.block_public_policy, block.restrict_public_buckets];
    let mut xml = Document::new(BLOCK);
    BLOCK_SWITCHES.into_iter().zip(values).for_each(|(name, is_on)| _ = xml.text(name, is_on));
    Reply::xml(xml).done()
}

pub fn read_block(config: &Element) -> Result<PublicAccessBlock> {
    config.only(&BLOCK_SWITCHES)?;
    let [a, b, c, d] = BLOCK_SWITCHES.map(|name| config.value::<bool>(name).map(Option::unwrap_or_default));
    Ok(PublicAccessBlock {
        block_public_acls: a?,
        ignore_public_acls: b?,
        block_public_policy: c?,
        restrict_public_buckets: d?,
    })
}

pub async fn put_block(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let block = read_block(&call.xml(BLOCK).await?)?;
    call.update_bucket(bucket, |record| record.public_access_block = Some(block)).await?;
    Reply::ok().done()
}

const OWNERSHIPS: [(Ownership, &str); 3] = [
    (Ownership::ObjectWriter, "ObjectWriter"),
    (Ownership::BucketOwnerPreferred, "BucketOwnerPreferred"),
    (Ownership::BucketOwnerEnforced, "BucketOwnerEnforced"),
];

pub fn parse_ownership(name: &str) -> Option<Ownership> {
    OWNERSHIPS.into_iter().find(|&(_, known)| known == name).map(|(ownership, _)| ownership)
}

/// ACLs can be turned off only while the bucket's own grants nothing to others.
pub fn check_ownership(record: &BucketRecord) -> Result<()> {
    let is_shared = record.acl.as_ref().is_some_and(|list| acl::reaches_beyond(list, &[record.owner]));
    if is_shared && record.ownership == Some(Ownership::BucketOwnerEnforced) {
        return Err(Code::InvalidBucketAclWithObjectOwnership
            .saying("Bucket cannot have ACLs set with ObjectOwnership's BucketOwnerEnforced setting"));
    }
    Ok(())
}

pub async fn get_ownership(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let found = OWNERSHIPS.into_iter().find(|&(ownership, _)| Some(ownership) == bucket.ownership);
    let (_, name) = found
        .ok_or_else(|| Code::OwnershipControlsNotFoundError.saying("The bucket ownership controls were not found"))?;
    let mut xml = Document::new("OwnershipControls");
    xml.element("Rule", |xml| _ = xml.text("ObjectOwnership", name));
    Reply::xml(xml).done()
}

pub fn read_ownership(config: &Element) -> Result<Ownership> {
    config.only(&["Rule"])?.required("Rule")?.word("ObjectOwnership")?.and_then(parse_ownership).ok_or_else(|| {
        S3Error::malformed_xml("ObjectOwnership must be ObjectWriter, BucketOwnerPreferred or BucketOwnerEnforced")
    })
}

pub async fn put_ownership(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let ownership = read_ownership(&call.xml("OwnershipControls").await?)?;
    let change = |record: &mut BucketRecord| {
        record.ownership = Some(ownership);
        check_ownership(record)
    };
    call.engine().update_bucket(bucket, change).await?;
    Reply::ok().done()
}
