//! The headers that tell of an object's storage class, and RestoreObject.

use http::{HeaderName, StatusCode};

use super::lifecycle;
use crate::engine::records::Summary;
use crate::engine::settings::StorageClass;
use crate::engine::{Bucket, Object, ObjectKey, Target, Time};
use crate::s3::call::{Call, Caller};
use crate::s3::request::Request;
use crate::s3::response::{Reply, http_date};
use crate::s3::xml::Element;
use crate::s3::{Response, Result, S3Error};

pub const HEADER: &str = "x-amz-storage-class";
const RESTORE: HeaderName = HeaderName::from_static("x-amz-restore");
const OPTIONAL_ATTRIBUTES: &str = "x-amz-optional-object-attributes";
const SELECT: [&str; 3] = ["Type", "SelectParameters", "OutputLocation"];

pub fn requested(caller: &Caller<'_>) -> Result<StorageClass> {
    let class = caller.request.header(HEADER)?.map(|name| caller.engine().class_named(name));
    Ok(class.transpose()?.unwrap_or_default())
}

/// Whether a listing is to show restores.
pub fn lists_restores(request: &Request) -> Result<bool> {
    match request.header(OPTIONAL_ATTRIBUTES)? {
        None => Ok(false),
        Some(names) if names.split(',').all(|name| name.trim() == "RestoreStatus") => Ok(true),
        Some(_) => Err(S3Error::invalid_argument(OPTIONAL_ATTRIBUTES, "The only attribute is RestoreStatus.")),
    }
}

impl Reply {
    /// As on AWS, `STANDARD` is not announced.
    pub fn storage_class(self, object: &Summary, now: Time) -> Self {
        let restore = |until| format!("ongoing-request=\"false\", expiry-date=\"{}\"", http_date(until));
        self.optional(HeaderName::from_static(HEADER), (object.class != StorageClass::Standard).then_some(object.class))
            .optional(RESTORE, object.restored_at(now).map(restore))
    }
}

pub async fn restore(mut call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    let days = read_restore(&call.xml("RestoreRequest").await?)?;
    let (engine, version) = (call.engine(), &object.version().summary);
    let status = if version.restored_at(engine.now()).is_some() { StatusCode::OK } else { StatusCode::ACCEPTED };
    let reply = Reply::ok().status(status).version(&bucket, version.id);
    engine.restore(Target { bucket, key: &key, version }, days).await?;
    reply.done()
}

/// Returns the days. Every tier is as fast as any other, since nothing has to be fetched.
fn read_restore(request: &Element) -> Result<u32> {
    if let Some(select) = request.children.iter().find(|child| SELECT.contains(&child.name.as_str())) {
        return Err(S3Error::not_implemented(format_args!("A SELECT restore, which {} asks for,", select.name)));
    }
    request.only(&["Days", "GlacierJobParameters", "Tier", "Description"])?;
    let job = request.optional("GlacierJobParameters")?.map(|job| job.only(&["Tier"])).transpose()?;
    for parent in job.into_iter().chain([request]) {
        if !matches!(parent.word("Tier")?, None | Some("Standard" | "Bulk" | "Expedited")) {
            return Err(S3Error::malformed_xml("Tier must be Standard, Bulk or Expedited"));
        }
    }
    lifecycle::days(request, "Days", 1)
}
