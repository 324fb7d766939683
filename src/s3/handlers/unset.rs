//! Settings that no bucket can have. Reading one gives what AWS gives for a bucket without it.

use crate::engine::Bucket;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::Document;
use crate::s3::{Response, Result};

pub async fn accelerate(_: Call<'_>, _: Bucket) -> Result<Response> {
    Reply::xml(Document::new("AccelerateConfiguration")).done()
}

pub async fn logging(_: Call<'_>, _: Bucket) -> Result<Response> {
    Reply::xml(Document::new("BucketLoggingStatus")).done()
}

pub async fn request_payment(_: Call<'_>, _: Bucket) -> Result<Response> {
    let mut xml = Document::new("RequestPaymentConfiguration");
    xml.text("Payer", "BucketOwner");
    Reply::xml(xml).done()
}
