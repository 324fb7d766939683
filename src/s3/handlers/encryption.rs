//! A bucket's default encryption.

use crate::engine::settings::{DefaultEncryption, Method};
use crate::engine::{Bucket, Error};
use crate::kms::KmsError;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error, sse};

const ROOT: &str = "ServerSideEncryptionConfiguration";
const DEFAULT: &str = "ApplyServerSideEncryptionByDefault";
const BLOCKED: &str = "BlockedEncryptionTypes";

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let missing = || {
        Code::ServerSideEncryptionConfigurationNotFoundError
            .saying("The server side encryption configuration was not found")
    };
    let setting = bucket.encryption.as_ref().ok_or_else(missing)?;
    let mut xml = Document::new(ROOT);
    xml.element("Rule", |xml| {
        if let Some(method) = setting.method {
            xml.element(DEFAULT, |xml| {
                _ = xml
                    .text("SSEAlgorithm", sse::method_name(method))
                    .optional("KMSMasterKeyID", setting.key_id.as_ref())
            });
        }
        xml.optional("BucketKeyEnabled", setting.bucket_key);
        if let Some(is_blocked) = setting.blocks_customer_keys {
            xml.element(BLOCKED, |xml| _ = xml.text("EncryptionType", if is_blocked { "SSE-C" } else { "NONE" }));
        }
    });
    Reply::xml(xml).done()
}

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let setting = read(&call.xml(ROOT).await?)?;
    if let Some(id) = setting.key_id.as_ref().filter(|id| !call.service.kms.has_key(id)) {
        return Err(Error::from(KmsError::UnknownKey(id.clone())).into());
    }
    call.update_bucket(bucket, |record| record.encryption = Some(setting.clone())).await?;
    Reply::ok().done()
}

pub fn read(config: &Element) -> Result<DefaultEncryption> {
    let rule = config.only(&["Rule"])?.required("Rule")?.only(&[DEFAULT, "BucketKeyEnabled", BLOCKED])?;
    let default =
        rule.optional(DEFAULT)?.map(|default| default.only(&["SSEAlgorithm", "KMSMasterKeyID"])).transpose()?;
    let method = default.map(|default| sse::parse_method(default.required("SSEAlgorithm")?.text.trim())).transpose()?;
    let key_id = default.map(|default| default.word("KMSMasterKeyID")).transpose()?.flatten();
    if key_id.is_some() && method != Some(Method::Kms) {
        return Err(S3Error::invalid_argument("KMSMasterKeyID", "It needs the algorithm aws:kms."));
    }
    let blocks_customer_keys =
        match rule.optional(BLOCKED)?.map(|types| types.word("EncryptionType")).transpose()?.flatten() {
            None => None,
            Some(name @ ("SSE-C" | "NONE")) => Some(name == "SSE-C"),
            Some(_) => return Err(S3Error::malformed_xml("EncryptionType must be SSE-C or NONE")),
        };
    Ok(DefaultEncryption {
        method,
        key_id: key_id.map(Into::into),
        bucket_key: rule.value("BucketKeyEnabled")?,
        blocks_customer_keys,
    })
}
