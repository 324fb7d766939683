//! What MinIO's clients and deployments expect, as translations onto the operations that exist.

pub mod admin;
pub mod health;
pub mod import;
pub mod metrics;
