//! The condition keys that come from an S3 request's headers, query and body.

use super::call::Caller;
use super::handlers::tagging;
use super::request::{Request, decode_path};
use super::xml::Element;
use crate::access::{Facts, KEYS};
use crate::auth::{Query, Signed};
use crate::engine::{Header, Tags};
use crate::limits::BUCKET_TAGS;

const DAY_SECONDS: i64 = 24 * 60 * 60;

pub struct RequestFacts<'f>(pub &'f Caller<'f>);

/// Whether a policy can test the header as `s3:NAME`.
fn is_key(header: &str) -> bool {
    KEYS.iter().any(|key| key.strip_prefix("s3:") == Some(header))
}

/// The headers of a request that starts an upload by which the upload's later requests are judged too, as on AWS.
pub fn lasting_headers(request: &Request) -> Vec<Header> {
    let lasts = |name: &str| {
        name != "x-amz-content-sha256"
            && (name == "x-amz-tagging"
                || name.starts_with("x-amz-object-lock-")
                || name.starts_with("x-amz-") && is_key(name))
    };
    let headers = request.headers.iter().filter(|(name, _)| lasts(name.as_str()));
    headers.map(|(name, value)| Header { name: name.as_str().into(), value: value.as_bytes().into() }).collect()
}

impl RequestFacts<'_> {
    fn header(&self, name: &str) -> Option<String> {
        // An upload's settings were fixed at its start, so a later request cannot claim others.
        let is_settled = !matches!(name, "x-amz-content-sha256" | "x-amz-copy-source" | "if-match" | "if-none-match");
        let value = match self.0.settled.as_ref().filter(|_| is_settled) {
            Some(headers) => &headers.iter().find(|header| header.name == name)?.value[..],
            None => self.0.request.headers.get(name)?.as_bytes(),
        };
        (!value.is_empty()).then(|| String::from_utf8_lossy(value).into())
    }

    fn document(&self, root: &str) -> Option<&Element> {
        self.0.document.as_ref()?.as_ref().ok()?.as_ref().filter(|document| document.name == root)
    }

    /// From the body, for the operation that has this document, and else from the header.
    fn setting(&self, root: &str, element: &str, header: &str) -> Option<String> {
        match self.0.document {
            Some(_) => self.document(root)?.word(element).ok()?.map(Into::into),
            None => self.header(header),
        }
    }

    /// More than any request can have count as none, since the request is refused either way.
    fn tags(&self) -> Option<Vec<(String, String)>> {
        let (request, most) = (self.0.request, BUCKET_TAGS + 1);
        let tags: Vec<(String, String)> = if self.0.document.is_none() {
            // Such a copy ignores the header, and is judged again by its source's tags.
            let is_copy = self.0.settled.is_none() && self.header("x-amz-copy-source").is_some();
            let is_ignored = is_copy && request.header("x-amz-tagging-directive").ok()? != Some("REPLACE");
            let header = self.header("x-amz-tagging").filter(|_| !is_ignored)?;
            Query::parse(&header)?.iter().take(most).map(|(key, value)| (key.into(), value.into())).collect()
        } else {
            let set = self.document("Tagging").and_then(|tagging| tagging.required("TagSet").ok());
            let set = set.or_else(|| self.document("CreateBucketConfiguration")?.required("Tags").ok())?;
            set.all("Tag").take(most).map(|tag| tagging::read_tag(tag).ok()).collect::<Option<_>>()?
        };
        Some(tags).filter(|tags| tags.len() < most)
    }

    fn single(&self, key: &str) -> Option<String> {
        let Caller { request, signed, .. } = self.0;
        let until = || self.setting("Retention", "RetainUntilDate", "x-amz-object-lock-retain-until-date");
        let now = request.circumstances.time;
        match key.split_once('/').unwrap_or((key, "")) {
            ("aws:requestedregion", _) => Some(self.0.service.region_of(None).into()),
            // Each key of a bulk delete has its own condition, and the header binds none.
            ("s3:if-match", _) if request.query.has("delete") => None,
            ("s3:authtype", _) => signed.map(|signed| signed.place.into()),
            ("s3:signatureversion", _) => signed.map(|signed| signed.version.into()),
            // SigV2 does not say when a URL or a form was signed, so it must fail any limit on the age.
            ("s3:signatureage", _) => match signed.as_ref()? {
                Signed { time: Some(time), .. } => Some(now.duration_since(*time).as_millis().to_string()),
                Signed { place, .. } => (*place != "REST-HEADER").then(|| u64::MAX.to_string()),
            },
            ("s3:versionid", _) => request.version_id().ok()?.map(|id| id.to_string()),
            // A listing with no prefix has the empty one, so that a policy cannot be passed by leaving it out.
            ("s3:prefix", _) if request.key.is_none() => Some(request.query_text("prefix").into()),
            ("s3:delimiter" | "s3:max-keys", _) => request.query.get(key.strip_prefix("s3:")?).map(Into::into),
            ("s3:locationconstraint", _) => {
                self.document("CreateBucketConfiguration")?.word("LocationConstraint").ok()?.map(Into::into)
            }
            ("s3:object-lock-mode", _) => self.setting("Retention", "Mode", "x-amz-object-lock-mode"),
            ("s3:object-lock-legal-hold", _) => self.setting("LegalHold", "Status", "x-amz-object-lock-legal-hold"),
            ("s3:object-lock-retain-until-date", _) => until(),
            ("s3:object-lock-remaining-retention-days", _) => {
                let seconds = until()?.parse::<jiff::Timestamp>().ok()?.duration_since(now).as_secs();
                Some((seconds + DAY_SECONDS - 1).div_euclid(DAY_SECONDS).to_string())
            }
            ("s3:objectcreationoperation", _) => {
                let is_step = request.query.has("uploads") || request.query.has("partNumber");
                (!request.method.is_safe()).then(|| (!is_step).to_string())
            }
            ("s3:x-amz-copy-source", _) => {
                Some(decode_path(&self.header("x-amz-copy-source")?).ok()?.trim_start_matches('/').into())
            }
            _ => self.header(key.strip_prefix("s3:").filter(|header| is_key(header) && header.contains('-'))?),
        }
    }
}

impl Facts for RequestFacts<'_> {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        if is_about_tags(key) { of_tags(&self.tags()?, key) } else { self.single(key).map(|value| vec![value]) }
    }
}

fn is_about_tags(key: &str) -> bool {
    matches!(
        key.split('/').next(),
        Some("s3:requestobjecttagkeys" | "aws:tagkeys" | "s3:requestobjecttag" | "aws:requesttag")
    )
}

fn of_tags(tags: &[(String, String)], key: &str) -> Option<Vec<String>> {
    match key.split_once('/') {
        Some((_, name)) => tags.iter().find(|(key, _)| key == name).map(|(_, value)| vec![value.clone()]),
        None => Some(tags.iter().map(|(key, _)| key.clone()).collect()),
    }
}

/// Makes these the tags that the request is judged by.
pub fn requesting(tags: &Tags) -> impl Facts {
    move |key: &str| is_about_tags(key).then(|| of_tags(tags.pairs(), key)).flatten()
}
