//! A version's metadata, tags and locks: as the headers of a new copy, and as changes to one that is there.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::Timestamp;
use quick_xml::escape::escape;
use serde::Deserialize;

use super::place::{BYPASS, Place, text, with_document};
use crate::engine::records::Version;
use crate::engine::settings::{self, Mode, ReplicationRule, Retention};
use crate::engine::{ETag, Time};
use crate::outbound::s3::escape_query;
use crate::remotes::{Call, RemoteError};

const USER_PREFIX: &str = "x-amz-meta-";
const ENCRYPTION: &str = "x-amz-server-side-encryption";
const LOCK_MODE: &str = "x-amz-object-lock-mode";
const LOCK_UNTIL: &str = "x-amz-object-lock-retain-until-date";
const LEGAL_HOLD: &str = "x-amz-object-lock-legal-hold";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Tagging {
    tag_set: TagSet,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct TagSet {
    tag: Vec<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Tag {
    key: String,
    value: String,
}

/// Adds to a PutObject or a CreateMultipartUpload all that the version has beside its bytes.
pub fn describe(call: Call, version: &Version, rule: Option<&ReplicationRule>, now: Time) -> Result<Call, http::Error> {
    let attributes = &version.attributes;
    let tags = attributes.tags.pairs().iter().map(|(key, value)| [escape_query(key), escape_query(value)].join("="));
    let retention = in_force(attributes.retention, now);
    let envelope = attributes.encryption.as_ref();
    let kms = envelope.filter(|envelope| envelope.method == settings::Method::Kms);
    let own = [
        // Some targets would otherwise guess a type from the bytes.
        (CONTENT_TYPE.as_str(), Some("binary/octet-stream".to_owned())),
        ("x-amz-tagging", Some(tags.collect::<Vec<_>>().join("&")).filter(|tags| !tags.is_empty())),
        ("x-amz-storage-class", rule.and_then(|rule| rule.class).map(|class| class.name().into())),
        (LOCK_MODE, retention.map(|retention| retention.mode.name().into())),
        (LOCK_UNTIL, retention.map(|retention| retention.until.timestamp().to_string())),
        (LEGAL_HOLD, attributes.legal_hold.filter(|is_on| *is_on).map(|_| "ON".into())),
        (ENCRYPTION, envelope.map(|_| if kms.is_some() { "aws:kms" } else { "AES256" }.into())),
        ("x-amz-server-side-encryption-aws-kms-key-id", kms.and(rule).and_then(|rule| rule.key_id.clone())),
        ("x-amz-server-side-encryption-context", kms.and_then(|envelope| envelope.context.clone())),
    ];
    let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into_bytes())));
    own.chain(stored_headers(version)).try_fold(call, |call, (name, value)| {
        Ok(call.header(HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
    })
}

/// A name that was given twice has its values joined, as a signature has them.
fn stored_headers(version: &Version) -> Vec<(String, Vec<u8>)> {
    let mut joined: Vec<(String, Vec<u8>)> = Vec::new();
    for header in &version.attributes.headers {
        match joined.iter_mut().find(|(name, _)| *name == header.name) {
            Some((_, value)) => value.extend(b",".iter().chain(&header.value)),
            None => joined.push((header.name.clone(), header.value.clone())),
        }
    }
    joined
}

/// Whether an object with these headers has the version's bytes and user metadata, as far as they show.
pub fn is_copy_of(version: &Version, theirs: &HeaderMap) -> bool {
    // Under SSE-KMS, at either end, an ETag says nothing about the bytes.
    let hides_md5 = version.attributes.encryption.as_ref().is_some_and(|envelope| envelope.method.hides_md5())
        || text(theirs, ENCRYPTION).is_some_and(|method| method != "AES256");
    let ours = stored_headers(version);
    // Targets differ in how they give back a value that is empty or not ASCII.
    let mut plain =
        ours.iter().filter(|(name, value)| name.starts_with(USER_PREFIX) && value.is_ascii() && !value.is_empty());
    text(theirs, CONTENT_LENGTH.as_str()).and_then(|length| length.parse().ok()) == Some(version.summary.size)
        && (hides_md5 || etag(theirs) == version.own_etag())
        && plain.all(|(name, value)| theirs.get(name).is_some_and(|found| found.as_bytes() == value))
}

pub fn etag(theirs: &HeaderMap) -> Option<ETag> {
    text(theirs, ETAG.as_str()).and_then(ETag::parse)
}

/// The calls that would give the target's version `id`, which has the headers `theirs`, the tags and locks of ours.
pub async fn amendments(
    place: Place<'_>,
    id: Option<&str>,
    (version, theirs): (&Version, &HeaderMap),
    now: Time,
) -> Result<Vec<Call>, RemoteError> {
    let (attributes, mut calls) = (&version.attributes, Vec::new());
    let call = |method, subresource| place.call(method, id).query(subresource, "");

    let found = place.document::<Tagging>(call(Method::GET, "tagging")).await?.tag_set.tag;
    let tags = attributes.tags.pairs();
    if found.len() != tags.len() || found.iter().any(|tag| attributes.tags.get(&tag.key) != Some(&tag.value)) {
        let element = |(key, value): &(String, String)| {
            format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", escape(key), escape(value))
        };
        let xml = format!("<Tagging><TagSet>{}</TagSet></Tagging>", tags.iter().map(element).collect::<String>());
        calls.push(match tags {
            [] => call(Method::DELETE, "tagging"),
            _ => with_document(call(Method::PUT, "tagging"), xml),
        });
    }

    let (wanted, found) = (in_force(attributes.retention, now), in_force(retention(theirs), now));
    let is_as_strong = |one: Retention, other: Option<Retention>| {
        other.is_none_or(|other| {
            one.until.seconds() >= other.until.seconds() && (one.mode == other.mode || one.mode == Mode::Compliance)
        })
    };
    let is_loosened = found.is_some_and(|found| !wanted.is_some_and(|wanted| is_as_strong(wanted, Some(found))));
    let is_settled = match found {
        None => wanted.is_none(),
        // More than ours may be the default of the target's bucket, unless ours was loosened.
        Some(found) => {
            is_as_strong(found, wanted)
                && (!is_loosened || found.mode == Mode::Compliance || version.retention_stamp.is_none())
        }
    };
    if !is_settled {
        let fields = wanted.map(|Retention { mode, until }| {
            format!("<Mode>{}</Mode><RetainUntilDate>{}</RetainUntilDate>", mode.name(), until.timestamp())
        });
        let put = with_document(
            call(Method::PUT, "retention"),
            format!("<Retention>{}</Retention>", fields.unwrap_or_default()),
        );
        calls.push(if is_loosened { put.header(BYPASS, HeaderValue::from_static("true")) } else { put });
    }

    if let Some(is_on) = attributes.legal_hold.filter(|is_on| *is_on != (text(theirs, LEGAL_HOLD) == Some("ON"))) {
        calls.push(set_legal_hold(place, id, is_on));
    }
    Ok(calls)
}

pub fn set_legal_hold(place: Place<'_>, id: Option<&str>, is_on: bool) -> Call {
    let xml = format!("<LegalHold><Status>{}</Status></LegalHold>", if is_on { "ON" } else { "OFF" });
    with_document(place.call(Method::PUT, id).query("legal-hold", ""), xml)
}

/// Targets refuse a date that has passed.
fn in_force(retention: Option<Retention>, now: Time) -> Option<Retention> {
    retention.filter(|retention| retention.until > now)
}

fn retention(theirs: &HeaderMap) -> Option<Retention> {
    let mode = Mode::parse(text(theirs, LOCK_MODE)?)?;
    Some(Retention { mode, until: text(theirs, LOCK_UNTIL)?.parse::<Timestamp>().ok()?.into() })
}
