//! One file for each family of operations. A handler parses, calls the engine and renders.

pub mod acl;
pub mod attributes;
pub mod buckets;
mod conditions;
pub mod copy;
pub mod delete;
pub mod get;
pub mod listing;
mod metadata;
pub mod multipart;
pub mod put;
pub mod tagging;
pub mod unset;
pub mod versioning;

/// The only storage class.
const STANDARD: &str = "STANDARD";
