//! One file for each family of operations. A handler parses, calls the engine and renders.

pub mod acl;
pub mod attributes;
pub mod buckets;
pub mod classes;
mod conditions;
pub mod copy;
pub mod cors;
pub mod delete;
pub mod encryption;
pub mod far_source;
pub mod get;
pub mod lifecycle;
pub mod listing;
pub mod lock;
mod metadata;
pub mod multipart;
pub mod notification;
pub mod policy;
pub mod post;
pub mod put;
pub mod remove;
pub mod replica;
pub mod replication;
pub mod tagging;
pub mod unset;
pub mod versioning;
pub mod website;
