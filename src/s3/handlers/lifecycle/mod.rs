//! A bucket's lifecycle rules, and the headers that tell what they will do.

mod read;
mod transitions;

use http::HeaderName;
use percent_encoding::utf8_percent_encode;

pub(super) use self::read::days;
pub use self::read::{parse_lifecycle, read_printed};
use super::tagging;
use crate::auth::URI_COMPONENT;
use crate::engine::records::Summary;
use crate::engine::settings::{Expiration, Filter, FilterForm, Lifecycle, Rule};
use crate::engine::{Bucket, Error, ObjectKey, Tags, Time};
use crate::s3::call::Call;
use crate::s3::response::{Reply, http_date};
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error};

const ROOT: &str = "LifecycleConfiguration";
const MINIMUM: HeaderName = HeaderName::from_static("x-amz-transition-default-minimum-object-size");
const MINIMUMS: [&str; 2] = Lifecycle::MINIMUMS;

impl Reply {
    /// For a key's current version.
    pub fn expiration(self, bucket: &Bucket, key: &ObjectKey, object: &Summary, tags: &Tags) -> Self {
        let expiry =
            bucket.lifecycle.as_ref().and_then(|rules| rules.expiry(key.as_str(), object.modified, object.size, tags));
        let value =
            expiry.map(|(time, rule)| format!("expiry-date=\"{}\", rule-id=\"{}\"", http_date(time), shown_id(rule)));
        self.optional(HeaderName::from_static("x-amz-expiration"), value)
    }

    pub fn abortion(self, bucket: &Bucket, key: &ObjectKey, initiated: Time) -> Self {
        let Some((time, rule)) = bucket.lifecycle.as_ref().and_then(|rules| rules.abortion(key.as_str(), initiated))
        else {
            return self;
        };
        self.header(HeaderName::from_static("x-amz-abort-date"), http_date(time))
            .header(HeaderName::from_static("x-amz-abort-rule-id"), shown_id(rule))
    }
}

fn shown_id(rule: &Rule) -> impl std::fmt::Display {
    utf8_percent_encode(&rule.id, URI_COMPONENT)
}

fn checked_minimum(minimum: &str) -> Result<&str> {
    let invalid = || S3Error::invalid_argument(MINIMUM.as_str(), format_args!("It must be {}.", MINIMUMS.join(" or ")));
    MINIMUMS.contains(&minimum).then_some(minimum).ok_or_else(invalid)
}

pub fn check_classes(lifecycle: &Lifecycle, exists: impl Fn(&str) -> bool) -> Result<()> {
    for (index, rule) in lifecycle.rules.iter().enumerate() {
        for transition in rule.transitions() {
            if !exists(transition.class.name()) {
                return Err(read::in_rule(index, &Error::InvalidStorageClass(transition.class.name().into()).into()));
            }
        }
    }
    Ok(())
}

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let minimum = call.request.header(MINIMUM.as_str())?.map(checked_minimum).transpose()?;
    let mut lifecycle = read::read(&call.xml(ROOT).await?, &*call.service.entropy)?;
    lifecycle.transition_minimum = minimum.map(Into::into);
    check_classes(&lifecycle, |class| call.engine().destination(class).is_ok())?;
    call.update_bucket(bucket, |record| record.lifecycle = Some(lifecycle.clone())).await?;
    Reply::ok().header(MINIMUM, minimum.unwrap_or(MINIMUMS[0])).done()
}

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let missing = || Code::NoSuchLifecycleConfiguration.saying("The lifecycle configuration does not exist");
    let lifecycle = bucket.lifecycle.as_ref().ok_or_else(missing)?;
    let mut xml = Document::new(ROOT);
    lifecycle.rules.iter().for_each(|rule| _ = xml.element("Rule", |xml| write_rule(xml, rule)));
    Reply::xml(xml).header(MINIMUM, lifecycle.transition_minimum.as_deref().unwrap_or(MINIMUMS[0])).done()
}

fn write_rule(xml: &mut Document, rule: &Rule) {
    xml.text("ID", &rule.id);
    match rule.filter.form {
        FilterForm::Bare => write_filter(xml, &rule.filter),
        FilterForm::Single => _ = xml.element("Filter", |xml| write_filter(xml, &rule.filter)),
        FilterForm::And => {
            _ = xml.element("Filter", |xml| _ = xml.element("And", |xml| write_filter(xml, &rule.filter)))
        }
    }
    xml.text("Status", if rule.is_enabled { "Enabled" } else { "Disabled" });
    transitions::write(xml, rule);
    if let Some(expiration) = rule.expiration {
        xml.element("Expiration", |xml| match expiration {
            Expiration::Days(days) => _ = xml.text("Days", days),
            Expiration::Date(date) => _ = xml.time("Date", date),
            Expiration::LoneMarkers(removes) => _ = xml.text("ExpiredObjectDeleteMarker", removes),
        });
    }
    if let Some(noncurrent) = rule.noncurrent {
        xml.element("NoncurrentVersionExpiration", |xml| {
            _ = xml.text("NoncurrentDays", noncurrent.days).optional("NewerNoncurrentVersions", noncurrent.keep)
        });
    }
    if let Some(days) = rule.abort_uploads_after_days {
        xml.element("AbortIncompleteMultipartUpload", |xml| _ = xml.text("DaysAfterInitiation", days));
    }
}

fn write_filter(xml: &mut Document, filter: &Filter) {
    xml.optional("Prefix", filter.prefix.as_ref());
    tagging::write_tags(xml, &filter.tags);
    xml.optional("ObjectSizeGreaterThan", filter.larger_than).optional("ObjectSizeLessThan", filter.smaller_than);
}
