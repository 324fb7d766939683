//! Making, finding, listing and deleting buckets.

use http::header::LOCATION;

use super::listing::{decode_token, encode_token};
use super::{acl, policy, tagging};
use crate::access::Resource;
use crate::engine::records::{BucketRecord, Versioning};
use crate::engine::settings::LockConfig;
use crate::engine::{Bucket, BucketName, Error, Tags};
use crate::limits::{BUCKET_TAGS, BUCKETS_PER_PAGE};
use crate::s3::call::Call;

use crate::s3::response::{BUCKET_REGION, Reply};
use crate::s3::xml::Document;
use crate::s3::{Code, DEFAULT_REGION, Response, Result, S3Error};

pub async fn create(mut call: Call<'_>, name: BucketName) -> Result<Response> {
    let mut record = settings_in_headers(&call, &name).await?;
    let config = call.optional_xml("CreateBucketConfiguration").await?.unwrap_or_default();
    if config
        .only(&["LocationConstraint", "Tags", "Location", "Bucket"])?
        .only(&["LocationConstraint", "Tags"])
        .is_err()
    {
        return Err(S3Error::not_implemented("A directory bucket"));
    }
    record.tags = config.optional("Tags")?.map_or(Ok(Tags::default()), |tags| tagging::read_set(tags, BUCKET_TAGS))?;
    if !record.tags.pairs().is_empty() {
        call.allow("s3:PutBucketTagging", Resource::Own(&format!("arn:aws:s3:::{name}"))).await?;
    }
    let site = call.service.called_region(call.request);
    let region = config.word("LocationConstraint")?.or(site);
    record.region = region.map(Into::into);
    let created = match call.service.sites.group() {
        Some(group) => {
            // Only now is it known which regions the other sites have.
            group.confirm_primacy().await?;
            let called = call.request.visit.as_ref().map_or(group.name(), |visit| &visit.origin);
            let unserved = || wrong_location(region, format!("the regions here are {}", group.regions().join(", ")));
            let Some(home) = group.site_in(region, called) else {
                group.check_regions_known()?;
                return Err(unserved());
            };
            check_location(region, None)?;
            group.create_bucket(&name, &home, record.clone()).await
        }
        None => {
            check_location(region, site)?;
            call.engine().create_bucket(&name, record.clone()).await
        }
    };
    match created {
        Err(Error::BucketExists) => {
            let bucket = call.engine().bucket(&name).await?;
            // A 200 must not pass for settings that were not applied.
            let differs = (record.acl.is_some() && record.acl != bucket.acl)
                || (record.ownership.is_some() && record.ownership != bucket.ownership)
                || (record.lock.is_some() && bucket.lock.is_none());
            if bucket.owner != record.owner || differs {
                return Err(Error::BucketExists.into());
            } else if site.is_some_and(|site| site != DEFAULT_REGION) {
                let message = "Your previous request to create the named bucket succeeded and you already own it.";
                return Err(Code::BucketAlreadyOwnedByYou.saying(message));
            }
        }
        result => result?,
    }
    Reply::ok().header(LOCATION, format_args!("/{name}")).done()
}

/// Each setting needs the right that it would need afterwards.
async fn settings_in_headers(call: &Call<'_>, name: &BucketName) -> Result<BucketRecord> {
    let owner = call.account().ok_or_else(S3Error::access_denied)?;
    let mut record = BucketRecord { owner, ..BucketRecord::default() };
    record.acl =
        acl::from_headers(call, owner, owner)?.map(|list| acl::admit(list, owner, &record)).transpose()?.flatten();
    let invalid = || {
        S3Error::invalid_argument(
            "x-amz-object-ownership",
            "It must be ObjectWriter, BucketOwnerPreferred or BucketOwnerEnforced.",
        )
    };
    record.ownership = call
        .request
        .header("x-amz-object-ownership")?
        .map(|name| policy::parse_ownership(name).ok_or_else(invalid))
        .transpose()?;
    policy::check_ownership(&record)?;
    match call.request.header("x-amz-bucket-object-lock-enabled")?.map(str::to_ascii_lowercase).as_deref() {
        None | Some("false") => {}
        Some("true") => (record.lock, record.versioning) = (Some(LockConfig::default()), Versioning::Enabled),
        Some(_) => {
            return Err(S3Error::invalid_argument("x-amz-bucket-object-lock-enabled", "It must be true or false."));
        }
    }
    for (is_set, action) in [
        (record.acl.is_some(), "s3:PutBucketAcl"),
        (record.ownership.is_some(), "s3:PutBucketOwnershipControls"),
        (record.lock.is_some(), "s3:PutBucketObjectLockConfiguration"),
        (record.lock.is_some(), "s3:PutBucketVersioning"),
    ] {
        if is_set {
            call.allow(action, Resource::Own(&format!("arn:aws:s3:::{name}"))).await?;
        }
    }
    Ok(record)
}

pub fn check_location(region: Option<&str>, site: Option<&str>) -> Result<()> {
    let is_name = |region: &str| {
        region.len() <= 64 && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let why = match (region, site) {
        (Some(region), Some(site)) if region != site => format!("this server's region is {site}"),
        (Some(region), None) if !is_name(region) => {
            "a region has up to 64 letters, digits, hyphens, underscores and dots".into()
        }
        _ => return Ok(()),
    };
    Err(wrong_location(region, why))
}

fn wrong_location(region: Option<&str>, why: String) -> S3Error {
    let error =
        Code::InvalidLocationConstraint.saying(format!("The specified location-constraint is not valid: {why}."));
    error.detail("LocationConstraint", region.unwrap_or_default())
}

pub async fn delete(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    match call.service.sites.group() {
        Some(group) => {
            if let Some(site) = group.delete_bucket(&bucket).await? {
                let message = format!("{} The site {site} still has some.", Error::BucketNotEmpty);
                return Err(Code::BucketNotEmpty.saying(message));
            }
        }
        None => call.engine().delete_bucket(bucket).await?,
    }
    Reply::no_content().done()
}

pub async fn head(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    Reply::ok().header(BUCKET_REGION, call.service.region_of(Some(&bucket))).done()
}

pub async fn location(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let region = call.service.region_of(Some(&bucket));
    let mut xml = Document::new("LocationConstraint");
    xml.content(if region == DEFAULT_REGION { "" } else { region });
    Reply::xml(xml).done()
}

pub async fn list(call: Call<'_>) -> Result<Response> {
    let (request, service) = (call.request, call.service);
    let account = call.account().ok_or_else(S3Error::access_denied)?;
    let limit = match request.query_number("max-buckets")? {
        Some(limit @ 1..=BUCKETS_PER_PAGE) => limit,
        Some(_) => {
            return Err(S3Error::invalid_argument(
                "max-buckets",
                format_args!("It must be from 1 to {BUCKETS_PER_PAGE}."),
            ));
        }
        // A client that asks for no page does not know to ask for the next.
        None => usize::MAX,
    };
    let after =
        request.query.get("continuation-token").filter(|token| !token.is_empty()).map(decode_token).transpose()?;
    let (prefix, region) = (request.query.get("prefix"), request.query.get("bucket-region"));
    let keep = |bucket: &Bucket| {
        bucket.owner == account && region.is_none_or(|region| region == service.region_of(Some(bucket)))
    };
    let sees_all = !call.identity.principal().has_minio_policy()
        || call.may("s3:ListAllMyBuckets", Resource::Own("arn:aws:s3:::*")).await;
    let (after, most) = (after.unwrap_or_default(), if sees_all { limit } else { usize::MAX });
    let (mut buckets, mut has_more) =
        call.engine().list_buckets(prefix.unwrap_or_default(), &after, most, keep).await?;
    if !sees_all {
        buckets = permitted(&call, buckets).await?;
        has_more = buckets.len() > limit;
        buckets.truncate(limit);
    }

    let mut xml = Document::new("ListAllMyBucketsResult");
    xml.owner("Owner", account, &call.accounts()).element("Buckets", |xml| {
        for bucket in &buckets {
            xml.element("Bucket", |xml| {
                xml.text("Name", &bucket.name).time("CreationDate", bucket.created);
                xml.text("BucketRegion", service.region_of(Some(bucket)));
            });
        }
    });
    let token = buckets.last().filter(|_| has_more).map(|last| encode_token(last.name.as_str()));
    xml.optional("ContinuationToken", token).optional("Prefix", prefix);
    Reply::xml(xml).done()
}

/// MinIO shows a caller who may not list all buckets those that they may list or locate, if there are any.
async fn permitted(call: &Call<'_>, buckets: Vec<Bucket>) -> Result<Vec<Bucket>> {
    let top = |key: &str| match key {
        "s3:prefix" => Some(vec![String::new()]),
        "s3:delimiter" => Some(vec!["/".into()]),
        _ => None,
    };
    let mut kept = Vec::new();
    for bucket in buckets {
        let resource = Resource::Bucket(&bucket);
        if call.decide("s3:ListBucket", resource, &top).await.is_allowed
            || call.decide("s3:GetBucketLocation", resource, &top).await.is_allowed
        {
            kept.push(bucket);
        }
    }
    if kept.is_empty() {
        Err(S3Error::access_denied().because("no policy lets the caller see a bucket"))
    } else {
        Ok(kept)
    }
}
