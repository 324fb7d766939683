//! An S3-compatible object-storage gateway. This library exists for the binary and its tests, and is not an API.
#![doc(hidden)]

pub mod access;
pub mod admin;
pub mod ambient;
pub mod auth;
pub mod bench;
pub mod blobs;
pub mod cli;
pub mod client;
pub mod config;
pub mod console;
pub mod engine;
pub mod events;
pub mod iam;
pub mod kms;
pub mod limits;
pub mod meta;
pub mod minio;
pub mod outbound;
pub mod providers;
pub mod remotes;
pub mod replication;
pub mod s3;
pub mod server;
pub mod sites;
pub mod telemetry;
