//! Every Rust test that is not a unit test, as one binary.
#![allow(clippy::unwrap_used, reason = "set-up that fails should fail its test")]

mod access;
mod blobs;
mod config;
mod engine;
mod golden;
mod harness;
mod manual;
mod meta;
mod model;
mod parsers;
mod store;
mod wire;
