//! S3's XML: a small tree for what clients send, and a writer for what they get.

mod read;
mod write;

pub use read::Element;
pub use write::Document;
