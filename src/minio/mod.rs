//! What MinIO's clients and operators expect, as a thin translation onto the operations that exist.

pub mod admin;
