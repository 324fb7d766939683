//! Looks at, tags, brings back and deletes objects.

use http::Method;
use serde_json::{Map, Value, json};

use super::{Answer, Deputy, Failure, Params, Result, header, of_object, of_version, settings, with_header};
use crate::limits::PUT_BYTES;
use crate::outbound::s3::escape_query;
use crate::s3::documents::{to_json, to_xml};

const CLASS: &str = "x-amz-storage-class";
const ENCRYPTION: &str = "x-amz-server-side-encryption";
const KMS_KEY: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const SHOWN: [(&str, &str); 13] = [
    ("contentType", "content-type"),
    ("contentEncoding", "content-encoding"),
    ("etag", "etag"),
    ("versionId", "x-amz-version-id"),
    ("class", CLASS),
    ("encryption", ENCRYPTION),
    ("kmsKey", KMS_KEY),
    ("lockMode", "x-amz-object-lock-mode"),
    ("retainUntil", "x-amz-object-lock-retain-until-date"),
    ("legalHold", "x-amz-object-lock-legal-hold"),
    ("replication", "x-amz-replication-status"),
    ("expiration", "x-amz-expiration"),
    ("restore", "x-amz-restore"),
];

pub fn show<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let headers = deputy.head(params).await?;
        let modified = header(&headers, "last-modified").and_then(|date| jiff::fmt::rfc2822::parse(date).ok());
        let mut fields = json!({
            "key": params.text("key")?, "bytes": size(&headers), "modified": modified.map(|time| time.timestamp()),
        });
        SHOWN.into_iter().for_each(|(field, name)| fields[field] = header(&headers, name).into());
        let metadata = headers.iter().filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix("x-amz-meta-")?, String::from_utf8_lossy(value.as_bytes())))
        });
        fields["metadata"] = metadata.collect();
        Ok(fields)
    })
}

fn size(headers: &http::HeaderMap) -> Option<u64> {
    header(headers, "content-length")?.parse().ok()
}

pub fn remove<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move { deputy.send(of_version(Method::DELETE, params)?).await })
}

/// Copies an older version over the current one, in its class and under its key.
pub fn revert<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let (bucket, key, version) = (params.text("bucket")?, params.text("key")?, params.text("versionId")?);
        let headers = deputy.head(params).await?;
        // Otherwise the copy would take the place of the `null` version.
        if settings::load(deputy, bucket, "versioning").await?["Status"] != "Enabled" {
            return Err(Failure::invalid("Versioning must be on, or this would destroy a version."));
        } else if size(&headers) > Some(PUT_BYTES) {
            return Err(Failure::invalid("S3 copies up to 5 GiB. A rewind with this key as its prefix has no limit."));
        }
        let source = format!("{}?versionId={}", escape_query(&format!("{bucket}/{key}")), escape_query(version));
        let mut request = with_header(of_object(Method::PUT, bucket, key, None)?, "x-amz-copy-source", &source)?;
        for name in [CLASS, ENCRYPTION, KMS_KEY] {
            if let Some(value) = header(&headers, name) {
                request = with_header(request, name, value)?;
            }
        }
        Ok(json!({"versionId": header(&deputy.fetch(request).await?.0, "x-amz-version-id")}))
    })
}

/// Makes an object of an archive class readable.
pub fn restore<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let days = params.parsed::<u32>("days")?.unwrap_or(1);
        let document = format!("<RestoreRequest><Days>{days}</Days></RestoreRequest>");
        deputy.send(of_version(Method::POST, params)?.query("restore", "").checked_payload(document)).await
    })
}

async fn read_tags(deputy: &Deputy, params: &Params) -> Result<Map<String, Value>> {
    let (_, xml) = deputy.fetch(of_version(Method::GET, params)?.query("tagging", "")).await?;
    let document = to_json("Tagging", &xml).map_err(Failure::internal)?;
    let tags = document["TagSet"].as_array().into_iter().flatten();
    Ok(tags.filter_map(|tag| Some((tag["Key"].as_str()?.into(), tag["Value"].clone()))).collect())
}

pub fn tags<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let tags = read_tags(deputy, params).await?;
        Ok(tags.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect())
    })
}

pub fn set_tag<'c, const IS_SET: bool>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let (name, mut tags) = (params.text("name")?, read_tags(deputy, params).await?);
        tags.shift_remove(name);
        tags.extend(IS_SET.then(|| (name.into(), params.get("value").unwrap_or_default().into())));
        let set: Value = tags.into_iter().map(|(name, value)| json!({"Key": name, "Value": value})).collect();
        let xml = to_xml("Tagging", &json!({"TagSet": set})).map_err(Failure::invalid)?;
        deputy.send(of_version(Method::PUT, params)?.query("tagging", "").checked_payload(xml)).await
    })
}
