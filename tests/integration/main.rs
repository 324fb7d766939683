//! Every Rust test that is not a unit test, as one binary.

mod config;
