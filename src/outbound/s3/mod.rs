//! The pieces of a signed S3 request over a plain HTTP/1.1 connection, for the commands and for remote targets.
//!
//! A general HTTP client would resolve `.` and `..` in a path, and so name another object.

mod endpoint;
mod listing;
mod payload;
mod refusal;
mod request;
mod signer;

pub use self::endpoint::{Endpoint, Stream};
pub use self::listing::{Item, Listing, Page};
pub use self::payload::Payload;
pub use self::refusal::Refusal;
pub use self::request::{Request, URI_COMPONENT, URI_PATH, escape_query};
pub use self::signer::Signer;

/// The region that S3 assumes when none is named.
pub const DEFAULT_REGION: &str = "us-east-1";

/// Whether `name` can stand in a credential scope and in XML as it is.
pub fn is_region(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The body of a CreateBucket that asks for a region.
pub fn bucket_configuration(region: &str) -> String {
    let constraint = format!("<LocationConstraint>{}</LocationConstraint>", quick_xml::escape::escape(region));
    format!("<CreateBucketConfiguration>{constraint}</CreateBucketConfiguration>")
}
