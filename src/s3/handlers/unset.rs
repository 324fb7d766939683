//! Settings that no bucket can have. Reading one gives what AWS gives for a bucket without it.

use crate::engine::Bucket;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result};

macro_rules! not_found {
    ($($handler:ident: $code:ident, $what:literal;)*) => {
        $(pub async fn $handler(_: Call<'_>, _: Bucket) -> Result<Response> {
            Err(Code::$code.saying(concat!("The ", $what, " does not exist")))
        })*
    };
}

not_found! {
    cors: NoSuchCORSConfiguration, "CORS configuration";
    encryption: ServerSideEncryptionConfigurationNotFoundError, "server side encryption configuration";
    lifecycle: NoSuchLifecycleConfiguration, "lifecycle configuration";
    object_lock: ObjectLockConfigurationNotFoundError, "Object Lock configuration";
    ownership: OwnershipControlsNotFoundError, "bucket's ownership controls configuration";
    policy: NoSuchBucketPolicy, "bucket policy";
    public_access_block: NoSuchPublicAccessBlockConfiguration, "public access block configuration";
    replication: ReplicationConfigurationNotFoundError, "replication configuration";
    website: NoSuchWebsiteConfiguration, "website configuration";
}

pub async fn accelerate(_: Call<'_>, _: Bucket) -> Result<Response> {
    Reply::xml(Document::new("AccelerateConfiguration")).done()
}

pub async fn logging(_: Call<'_>, _: Bucket) -> Result<Response> {
    Reply::xml(Document::new("BucketLoggingStatus")).done()
}

pub async fn notification(_: Call<'_>, _: Bucket) -> Result<Response> {
    Reply::xml(Document::new("NotificationConfiguration")).done()
}

pub async fn request_payment(_: Call<'_>, _: Bucket) -> Result<Response> {
    let mut xml = Document::new("RequestPaymentConfiguration");
    xml.text("Payer", "BucketOwner");
    Reply::xml(xml).done()
}
