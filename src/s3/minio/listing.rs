//! `metadata=true` in a listing: each version's headers and tags, as far as the caller may read them.

use std::collections::BTreeMap;

use crate::access::Resource;
use crate::engine::records::Summary;
use crate::engine::settings::Method;
use crate::engine::{Bucket, Error, Header, ObjectKey};
use crate::s3::call::Caller;
use crate::s3::xml::Document;
use crate::s3::{Result, sse};

/// By key and version id.
#[derive(Default)]
pub struct Details(BTreeMap<(String, String), (Vec<Header>, String)>);

impl Details {
    /// Empty unless the request asks. `by_id` is for a listing of versions.
    pub async fn read(
        caller: &Caller<'_>,
        bucket: &Bucket,
        listed: Vec<(&str, &Summary)>,
        by_id: bool,
    ) -> Result<Self> {
        let mut details = Self::default();
        let [read, read_tags] = match by_id {
            true => ["s3:GetObjectVersion", "s3:GetObjectVersionTagging"],
            false => ["s3:GetObject", "s3:GetObjectTagging"],
        };
        for (key, summary) in listed.into_iter().filter(|(_, summary)| !summary.is_marker()) {
            let name = ObjectKey::new(key.into())?;
            let object = match caller.engine().look_at_object(bucket, &name, Some(summary.id)).await {
                // It has gone since it was listed.
                Err(Error::NoSuchKey { .. } | Error::NoSuchVersion | Error::IsDeleteMarker { .. }) => continue,
                object => object?,
            };
            let (attributes, resource) =
                (&object.version().attributes, Resource::Version(bucket, key, object.version()));
            let id = |name: &str| (by_id && name == "s3:versionid").then(|| vec![summary.id.to_string()]);
            let (mut headers, mut tags) = (Vec::new(), String::new());
            if caller.decide(read, resource, &id).await.is_allowed {
                headers = sse::as_requested(attributes.encryption.as_ref());
                // A HEAD would need the customer's key.
                if attributes.encryption.as_ref().is_none_or(|envelope| envelope.method != Method::Customer) {
                    headers.extend(attributes.headers.iter().cloned());
                }
            }
            if !attributes.tags.pairs().is_empty() && caller.decide(read_tags, resource, &id).await.is_allowed {
                tags = form_urlencoded::Serializer::new(tags).extend_pairs(attributes.tags.pairs()).finish();
            }
            details.0.insert((key.into(), summary.id.to_string()), (headers, tags));
            // A policy can be costly to match.
            tokio::task::yield_now().await;
        }
        Ok(details)
    }

    pub fn write(&self, xml: &mut Document, key: &str, version: &Summary) {
        if self.0.is_empty() {
            return;
        }
        let Some((headers, tags)) = self.0.get(&(key.into(), version.id.to_string())) else { return };
        // A header's name becomes that of an element, which cannot hold every character.
        let fits = |header: &&Header| header.name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
        xml.element("UserMetadata", |xml| {
            for Header { name, value } in headers.iter().filter(fits) {
                xml.text(&spelled(name), String::from_utf8_lossy(value));
            }
        });
        xml.optional("UserTags", Some(tags).filter(|tags| !tags.is_empty()));
    }
}

/// Clients look for `X-Amz-Meta-Name`, and for the standard headers in lower case.
fn spelled(name: &str) -> String {
    let capital = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_ascii_uppercase() + rest);
    if name.starts_with("x-amz-") { name.split_inclusive('-').filter_map(capital).collect() } else { name.into() }
}
