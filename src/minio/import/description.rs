//! All that a version has beside its bytes, as a HEAD and its tags tell it.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::Timestamp;

use super::lane::{Side, text};
use crate::client::Request;
use crate::s3::documents::to_json;

pub const CLASS: &str = "x-amz-storage-class";
pub const ENCRYPTION: &str = "x-amz-server-side-encryption";
pub const KMS_KEY: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const LOCKS: [&str; 3] = ["x-amz-object-lock-mode", "x-amz-object-lock-retain-until-date", HOLD];
const HOLD: &str = "x-amz-object-lock-legal-hold";
const STORED: [&str; 7] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
    "x-amz-website-redirect-location",
];
const CHECKSUMS: [&str; 5] = ["crc32", "crc32c", "crc64nvme", "sha1", "sha256"];

#[derive(Clone)]
pub struct Description {
    pub headers: HeaderMap,
    pub tags: BTreeMap<String, String>,
}

pub fn set(request: Request, name: &str, value: &str) -> Result<Request> {
    Ok(request.header(HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
}

impl Description {
    /// `request` names the version.
    pub async fn read(side: &mut Side, request: impl Fn(Method) -> Request) -> Result<Self> {
        let (headers, _) = side.fetch(set(request(Method::HEAD), "x-amz-checksum-mode", "ENABLED")?).await?;
        let mut tags = BTreeMap::new();
        if text(&headers, "x-amz-tagging-count").is_some_and(|count| count != "0") {
            let (_, xml) = side.fetch(request(Method::GET).query("tagging", "")).await?;
            let document = to_json("Tagging", &xml).map_err(|why| anyhow!("its tags cannot be read: {why}"))?;
            for tag in document["TagSet"].as_array().into_iter().flatten() {
                let [name, value] = ["Key", "Value"].map(|field| tag[field].as_str().unwrap_or_default().to_owned());
                tags.insert(name, value);
            }
        }
        Ok(Self { headers, tags })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        text(&self.headers, name).filter(|value| !value.is_empty())
    }

    /// Its algorithm in lower case, and its value.
    pub fn checksum(&self) -> Option<(&'static str, &str)> {
        CHECKSUMS.into_iter().find_map(|name| Some((name, self.get(&format!("x-amz-checksum-{name}"))?)))
    }

    fn metadata(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        let is_stored = |name: &str| name.starts_with("x-amz-meta-") || STORED.contains(&name);
        // Some servers store this word of the upload's own.
        self.headers.iter().filter(move |(name, value)| is_stored(name.as_str()) && *value != "aws-chunked")
    }

    fn locks(&self) -> (Option<&str>, Option<i64>, bool) {
        let [mode, until, hold] = LOCKS.map(|name| self.get(name));
        let until = until.and_then(|until| until.parse::<Timestamp>().ok()).map(Timestamp::as_millisecond);
        (mode.filter(|_| until.is_some()), until.filter(|_| mode.is_some()), hold == Some("ON"))
    }

    /// Adds the headers that give a new version all this.
    pub fn give(&self, request: Request) -> Result<Request> {
        let mut request = self.metadata().fold(request, |it, (name, value)| it.header(name.clone(), value.clone()));
        for name in [CLASS, ENCRYPTION, KMS_KEY] {
            // MinIO puts this before a key's name.
            let value = self.get(name).map(|value| value.trim_start_matches("arn:aws:kms:"));
            request = value.into_iter().try_fold(request, |request, value| set(request, name, value))?;
        }
        self.give_tags_and_locks(request, false)
    }

    pub fn give_tags_and_locks(&self, mut request: Request, was_held: bool) -> Result<Request> {
        let has_retention = self.locks().0.is_some();
        for name in LOCKS.into_iter().filter(|&name| has_retention || name == HOLD) {
            let value = self.get(name).or((name == HOLD && was_held).then_some("OFF"));
            request = value.into_iter().try_fold(request, |request, value| set(request, name, value))?;
        }
        set(
            request,
            "x-amz-tagging",
            &form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.tags).finish(),
        )
    }

    pub fn is_held(&self) -> bool {
        self.locks().2
    }

    /// Of what can change after a version is made.
    pub fn has_changed_from(&self, copy: &Self) -> bool {
        self.tags != copy.tags || self.locks() != copy.locks()
    }

    pub fn difference(&self, copy: &Self) -> Option<String> {
        let words = |value: &HeaderValue| value.as_bytes().trim_ascii().to_vec();
        let differs = |(name, value): &(&HeaderName, &HeaderValue)| {
            copy.headers.get(*name).map(words).unwrap_or_default() != words(value)
        };
        let faults = [
            (self.tags != copy.tags, "its tags differ"),
            (self.locks() != copy.locks(), "its retention or legal hold differs"),
            (self.get(ENCRYPTION).is_some() && copy.get(ENCRYPTION).is_none(), "it is not encrypted at the target"),
        ];
        let header = || self.metadata().find(differs).map(|(name, _)| format!("its {name} differs"));
        faults.into_iter().find(|fault| fault.0).map(|fault| fault.1.into()).or_else(header)
    }
}
