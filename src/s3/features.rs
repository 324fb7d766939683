//! Refuses, by name, every `x-amz-*` header that asks for something this server does not do.

use super::request::Request;
use super::{Code, Result, S3Error};

/// Headers that some operation honours, or that ask for nothing. Each is given without `x-amz-`.
const UNDERSTOOD: &[&str] = &[
    "api-version",
    "bypass-governance-retention",
    "checksum-algorithm",
    "checksum-crc32",
    "checksum-crc32c",
    "checksum-crc64nvme",
    "checksum-mode",
    "checksum-sha1",
    "checksum-sha256",
    "checksum-type",
    "content-sha256",
    "copy-source",
    "copy-source-if-match",
    "copy-source-if-modified-since",
    "copy-source-if-none-match",
    "copy-source-if-unmodified-since",
    "copy-source-range",
    "date",
    "decoded-content-length",
    "expected-bucket-owner",
    "max-parts",
    "metadata-directive",
    "mp-object-size",
    "object-attributes",
    "optional-object-attributes",
    "part-number-marker",
    "request-payer",
    "sdk-checksum-algorithm",
    "security-token",
    "source-expected-bucket-owner",
    "tagging",
    "tagging-directive",
    "te",
    "trailer",
    "user-agent",
    "website-redirect-location",
    // Added by CloudFront on the way.
    "cf-id",
];

/// With one account, the last two grant nothing beyond `private`.
pub const PRIVATE_ACLS: &[&str] = &["private", "bucket-owner-full-control", "bucket-owner-read"];

pub fn refuse_unsupported(request: &Request) -> Result<()> {
    for (name, value) in &request.headers {
        let Some(feature) = name.as_str().strip_prefix("x-amz-") else { continue };
        let value = value.to_str().unwrap_or("\u{fffd}");
        match feature {
            _ if value.is_empty() || feature.starts_with("meta-") || UNDERSTOOD.contains(&feature) => {}
            "acl" if PRIVATE_ACLS.contains(&value) => {}
            "acl" => return Err(S3Error::not_implemented(format_args!("{name}: {value}")).detail("Header", name)),
            "bucket-object-lock-enabled" if value.eq_ignore_ascii_case("false") => {}
            "storage-class" if value == "STANDARD" => {}
            "storage-class" => {
                let message = format!("The storage class {value} is not available on this server. Use STANDARD.");
                return Err(Code::InvalidStorageClass.saying(message).detail("StorageClassRequested", value));
            }
            _ => return Err(S3Error::not_implemented(format_args!("The header {name}")).detail("Header", name)),
        }
    }
    Ok(())
}
