//! What lets MinIO's users and their tools move here, as a thin translation onto the operations that exist.

pub mod import;
