//! The condition keys that come from an S3 request's headers, query and body.

use super::call::Caller;
use super::request::{Request, decode_path};
use super::xml::Element;
use crate::access::{Facts, KEYS};
use crate::auth::Query;
use crate::engine::Header;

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
        let value = match self
            .0
            .upload
            .as_ref()
            .filter(|_| !matches!(name, "x-amz-content-sha256" | "x-amz-copy-source" | "if-match" | "if-none-match"))
        {
            Some(upload) => &upload.record.conditions.as_ref()?.iter().find(|header| header.name == name)?.value[..],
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

    fn tags(&self) -> Option<Vec<(String, String)>> {
        if self.0.document.is_none() {
            return Some(
                Query::parse(&self.header("x-amz-tagging")?)?
                    .iter()
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect(),
            );
        }
        let set = self.document("Tagging").and_then(|tagging| tagging.required("TagSet").ok());
        let set = set.or_else(|| self.document("CreateBucketConfiguration")?.required("Tags").ok())?;
        set.all("Tag")
            .map(|tag| Some((tag.required("Key").ok()?.text.clone(), tag.required("Value").ok()?.text.clone())))
            .collect()
    }

    fn single(&self, key: &str) -> Option<String> {
        let Caller { request, signed, .. } = self.0;
        let until = || self.setting("Retention", "RetainUntilDate", "x-amz-object-lock-retain-until-date");
        let now = request.circumstances.time;
        match key.split_once('/').unwrap_or((key, "")) {
            ("aws:requestedregion", _) => self.0.region.clone(),
            ("s3:requestobjecttag" | "aws:requesttag", name) => {
                self.tags()?.into_iter().find(|(key, _)| key == name).map(|(_, value)| value)
            }
            ("s3:authtype", _) => signed.map(|signed| signed.place.into()),
            ("s3:signatureversion", _) => signed.map(|signed| signed.version.into()),
            ("s3:signatureage", _) => Some(now.duration_since(signed.as_ref()?.time?).as_millis().to_string()),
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
        match key {
            "s3:requestobjecttagkeys" | "aws:tagkeys" => Some(self.tags()?.into_iter().map(|(key, _)| key).collect()),
            _ => self.single(key).map(|value| vec![value]),
        }
    }
}
