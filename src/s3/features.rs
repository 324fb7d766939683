//! Refuses, by name, every header of S3's that asks for something this server does not do.
//!
//! An `x-amz-*` header that S3 does not define asks for nothing, and is passed over as on AWS.

use super::request::Request;
use super::{Code, Result, S3Error};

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
    "skip-destination-validation",
    "write-offset-bytes",
];

pub fn refuse_unsupported(request: &Request) -> Result<()> {
    for (name, value) in request.headers.iter().filter(|(_, value)| !value.is_empty()) {
        match name.as_str().strip_prefix("x-amz-") {
            Some("storage-class") if value != "STANDARD" => {
                let class = String::from_utf8_lossy(value.as_bytes());
                let message = format!("The storage class {class} is not available on this server. Use STANDARD.");
                return Err(Code::InvalidStorageClass.saying(message).detail("StorageClassRequested", class));
            }
            Some(feature) if UNSUPPORTED.iter().any(|start| feature.starts_with(start)) => {
                return Err(S3Error::not_implemented(format_args!("The header {name}")).detail("Header", name));
            }
            _ => {}
        }
    }
    Ok(())
}
