//! An upload stays with the site that started it. In a group, the id that its client gets ends in that site's name.

use super::{Result, Service};
use crate::engine::UploadId;

pub fn show(service: &Service, id: UploadId) -> String {
    match service.sites.group() {
        Some(group) => format!("{id}.{}", group.name()),
        None => id.to_string(),
    }
}

pub fn parse(text: &str) -> Result<UploadId> {
    Ok(UploadId::parse(text.split_once('.').map_or(text, |(id, _)| id))?)
}

pub fn site(text: &str) -> Option<&str> {
    text.split_once('.').map(|(_, site)| site)
}
