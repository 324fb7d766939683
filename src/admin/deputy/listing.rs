//! One page of a bucket's objects or versions.

use http::Method;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Deputy, Params, Result, of_bucket};
use crate::limits::PAGE_ENTRIES;

pub struct Order<'o> {
    pub bucket: &'o str,
    pub prefix: &'o str,
    pub has_folders: bool,
    pub has_versions: bool,
    pub limit: usize,
    pub after: &'o str,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    /// `folder`, `object` or `marker`.
    #[serde(skip_deserializing)]
    kind: &'static str,
    #[serde(alias = "Key", alias = "Prefix")]
    pub key: String,
    #[serde(alias = "Size")]
    pub bytes: Option<u64>,
    #[serde(alias = "LastModified")]
    modified: Option<String>,
    #[serde(alias = "StorageClass")]
    class: Option<String>,
    #[serde(alias = "VersionId")]
    pub version_id: Option<String>,
    #[serde(alias = "IsLatest")]
    latest: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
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

pub fn list<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let order = Order { has_folders: !params.flag("recursive")?, ..Order::of(params)? };
        let (items, next) = page(deputy, &order).await?;
        Ok(json!({"items": items, "next": next}))
    })
}

impl<'o> Order<'o> {
    pub fn of(params: &'o Params) -> Result<Self> {
        let [prefix, after] = ["prefix", "after"].map(|name| params.get(name).unwrap_or_default());
        let (has_versions, limit) = (params.flag("versions")?, params.parsed("limit")?.unwrap_or(PAGE_ENTRIES));
        Ok(Self { bucket: params.text("bucket")?, prefix, has_folders: false, has_versions, limit, after })
    }
}

/// In the order of their keys, and the newest version first. The second is the next page's `after`.
pub async fn page(deputy: &Deputy, order: &Order<'_>) -> Result<(Vec<Item>, Option<String>)> {
    // XML cannot hold every key as it is.
    let mut query = vec![("encoding-type", "url"), ("prefix", order.prefix)];
    query.extend(order.has_folders.then_some(("delimiter", "/")));
    let position = match order.after.split_once('/') {
        Some((version, key)) if order.has_versions => vec![("key-marker", key), ("version-id-marker", version)],
        _ if order.has_versions => Vec::new(),
        _ => vec![("continuation-token", order.after)],
    };
    query.extend(position.into_iter().filter(|(_, value)| !value.is_empty()));
    query.push(if order.has_versions { ("versions", "") } else { ("list-type", "2") });
    let request = of_bucket(Method::GET, order.bucket)?.query("max-keys", &order.limit.to_string());
    let page: Page = deputy.read(query.into_iter().fold(request, |it, (name, value)| it.query(name, value))).await?;

    let items = page.entries.into_iter().filter_map(|entry| {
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
    let version = page.next_version_id_marker.unwrap_or_default();
    let marker = page.next_key_marker.filter(|key| !key.is_empty()).map(|key| format!("{version}/{}", decoded(&key)));
    Ok((items, page.next_continuation_token.or(marker)))
}

fn decoded(key: &str) -> String {
    percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into()
}
