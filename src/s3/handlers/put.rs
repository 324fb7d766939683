//! PutObject.

use super::{conditions, metadata, tagging};
use crate::engine::{Algorithm, Attributes, Bucket, NewObject, ObjectKey};
use crate::s3::call::Call;
use crate::s3::integrity::Integrity;
use crate::s3::response::{CHECKSUM_TYPE, Reply};
use crate::s3::{Response, Result};

/// What the request's headers say about the object that it makes.
pub fn new_object(call: &Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<NewObject> {
    let attributes =
        Attributes { headers: metadata::from_request(call.request)?, tags: tagging::from_header(call.request)? };
    Ok(NewObject { bucket, key, owner: call.account, attributes, condition: conditions::for_write(call.request)? })
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, new) = (call.engine(), new_object(&call, bucket, key)?);
    let integrity = Integrity::of(call.request)?;
    let algorithm = integrity.algorithm().unwrap_or(Algorithm::DEFAULT);
    engine.check_write(&new).await?;
    let staged = call.body.stage_object(engine, &integrity, algorithm).await?;
    let written = engine.put_object(new, staged, algorithm).await?;

    let checksum = written.checksum.as_ref();
    let reply = Reply::ok().etag(written.etag).new_version(written.id).checksum(checksum);
    reply.optional(CHECKSUM_TYPE, checksum.map(|checksum| checksum.kind().name())).done()
}
