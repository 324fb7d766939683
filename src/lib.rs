//! An S3-compatible object-storage gateway. This library exists for the binary and its tests, and is not an API.
#![doc(hidden)]

pub mod ambient;
pub mod bench;
pub mod blobs;
pub mod cli;
pub mod client;
pub mod config;
pub mod engine;
pub mod limits;
pub mod meta;
