//! Refuses, by name, every header of S3's that asks for something this server does not do.
//!
//! An `x-amz-*` header that S3 does not define asks for nothing, and is passed over as on AWS.

use super::handlers::adoption;
use super::request::Request;
use super::{Result, S3Error};

/// How the names of such headers go on after `x-amz-`.
const UNSUPPORTED: &[&str] = &[
    "bucket-namespace",
    "bucket-object-lock-token",
    "checksum-md5",
    "checksum-sha512",
    "checksum-xxhash",
    "client-token",
    "create-session-mode",
    "if-match-",
    "mfa",
    "object-annotation-",
    "object-if-match",
    "object-lock-event-hold",
    "rename-",
    "replication-status",
    "write-offset-bytes",
];

pub fn refuse_unsupported(request: &Request, is_adoption: bool) -> Result<()> {
    let is_taken = |name: &str| is_adoption && name == adoption::STATUS;
    for (name, _) in request.headers.iter().filter(|(name, value)| !value.is_empty() && !is_taken(name.as_str())) {
        let feature = name.as_str().strip_prefix("x-amz-");
        if feature.is_some_and(|feature| UNSUPPORTED.iter().any(|start| feature.starts_with(start))) {
            return Err(S3Error::not_implemented(format_args!("The header {name}")).detail("Header", name));
        }
    }
    Ok(())
}
