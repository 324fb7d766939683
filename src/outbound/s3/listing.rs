//! One page of a bucket's objects or versions.

use http::Method;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::Request;

pub struct Listing<'l> {
    pub bucket: &'l str,
    pub prefix: &'l str,
    pub has_folders: bool,
    pub has_versions: bool,
    pub limit: usize,
    /// The `next` of the page before, or nothing.
    pub after: &'l str,
}

pub struct Page {
    /// In the order of their keys. Those of one key are in the server's order.
    pub items: Vec<Item>,
    pub next: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    /// `folder`, `object` or `marker`.
    #[serde(skip_deserializing)]
    pub kind: &'static str,
    #[serde(alias = "Key", alias = "Prefix")]
    pub key: String,
    #[serde(alias = "Size")]
    pub bytes: Option<u64>,
    #[serde(alias = "LastModified")]
    pub modified: Option<String>,
    #[serde(alias = "StorageClass")]
    pub class: Option<String>,
    #[serde(alias = "VersionId")]
    pub version_id: Option<String>,
    #[serde(alias = "IsLatest")]
    pub latest: Option<bool>,
    #[serde(alias = "ETag", skip_serializing)]
    pub etag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    is_truncated: bool,
    encoding_type: Option<String>,
    next_continuation_token: Option<String>,
    next_key_marker: Option<String>,
    next_version_id_marker: Option<String>,
    #[serde(default, rename = "$value")]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
enum Entry {
    Contents(Item),
    Version(Item),
    DeleteMarker(Item),
    CommonPrefixes(Item),
    #[serde(other)]
    Other,
}

impl Listing<'_> {
    pub fn request(&self) -> Request {
        // XML cannot hold every key as it is.
        let mut query = vec![("encoding-type", "url"), ("prefix", self.prefix)];
        query.extend(self.has_folders.then_some(("delimiter", "/")));
        let position = match self.after.split_once('/') {
            Some((version, key)) if self.has_versions => vec![("key-marker", key), ("version-id-marker", version)],
            _ if self.has_versions => Vec::new(),
            _ => vec![("continuation-token", self.after)],
        };
        query.extend(position.into_iter().filter(|(_, value)| !value.is_empty()));
        query.push(if self.has_versions { ("versions", "") } else { ("list-type", "2") });
        let request =
            Request::new(Method::GET, &format!("/{}", self.bucket)).query("max-keys", &self.limit.to_string());
        query.into_iter().fold(request, |request, (name, value)| request.query(name, value))
    }
}

impl Page {
    pub fn parse(xml: &[u8]) -> Result<Self, String> {
        let document: Document = quick_xml::de::from_reader(xml).map_err(|error| error.to_string())?;
        let decoded = |key: &str| match document.encoding_type.as_deref() {
            Some("url") => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into(),
            _ => key.to_owned(),
        };
        let items = document.entries.into_iter().filter_map(|entry| {
            let (kind, item) = match entry {
                Entry::Contents(item) | Entry::Version(item) => ("object", item),
                Entry::DeleteMarker(item) => ("marker", item),
                Entry::CommonPrefixes(item) => ("folder", item),
                Entry::Other => return None,
            };
            Some(Item { kind, key: decoded(&item.key), ..item })
        });
        let mut items: Vec<Item> = items.collect();
        items.sort_by(|a, b| a.key.cmp(&b.key));
        let (version, key) = (document.next_version_id_marker.unwrap_or_default(), document.next_key_marker);
        let marker = key.filter(|key| !key.is_empty()).map(|key| format!("{version}/{}", decoded(&key)));
        match document.next_continuation_token.filter(|token| !token.is_empty()).or(marker) {
            None if document.is_truncated => Err("it is cut short, and does not say where it goes on".into()),
            next => Ok(Self { items, next: next.filter(|_| document.is_truncated) }),
        }
    }
}
