//! A bucket's notification rules, and MinIO's stream of events.

use std::time::Duration;

use http::HeaderName;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};

use crate::ambient::Entropy;
use crate::engine::Bucket;
use crate::engine::records::ObjectChange;
use crate::engine::settings::{NotificationRule, Selection};
use crate::limits::{KEY_BYTES, LISTENERS, NOTIFICATION_BYTES, NOTIFICATION_RULES};
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, ResponseBody, Result, S3Error};

const ROOT: &str = "NotificationConfiguration";
const QUEUE: &str = "QueueConfiguration";
const ID_CHARS: usize = 255;
/// A listener that has gone is noticed only when it is written to.
const LONGEST_PING_SECONDS: u64 = 60;

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let config = call.short_xml(ROOT, NOTIFICATION_BYTES).await?;
    let (service, is_aws) = (call.service, |target: &str| call.engine().takes_aws_records(target));
    let rules = read(&config, |arn| service.events.target_of(arn), is_aws, &*service.entropy)?;
    call.update_bucket(bucket, |record| record.notifications.clone_from(&rules)).await?;
    Reply::ok().done()
}

pub fn read(
    config: &Element,
    target_of: impl Fn(&str) -> Option<String>,
    takes_aws_records: impl Fn(&str) -> bool,
    entropy: &dyn Entropy,
) -> Result<Option<Vec<NotificationRule>>> {
    let others =
        ["TopicConfiguration", "CloudFunctionConfiguration", "LambdaFunctionConfiguration", "EventBridgeConfiguration"];
    if let Some(other) = config.children.iter().find(|child| others.contains(&child.name.as_str())) {
        return Err(S3Error::not_implemented(format_args!("{}, unlike {QUEUE},", other.name)));
    } else if config.only(&[QUEUE])?.children.len() > NOTIFICATION_RULES {
        return Err(S3Error::invalid_argument(QUEUE, format_args!("A bucket can have {NOTIFICATION_RULES}.")));
    }
    let mut rules: Vec<NotificationRule> = Vec::new();
    for element in &config.children {
        let rule = read_rule(element, &target_of, entropy)?;
        let is_aws = takes_aws_records(&rule.target);
        if rules.iter().any(|earlier| earlier.id == rule.id) {
            return Err(S3Error::invalid_argument("Id", format_args!("Two rules have the id {}.", rule.id)));
        } else if rules
            .iter()
            .any(|earlier| earlier.target == rule.target && earlier.selection.overlaps(&rule.selection, is_aws))
        {
            return Err(Code::InvalidArgument.saying(
                "Configuration is ambiguously defined. Cannot have overlapping suffixes in two rules if the prefixes are \
                 overlapping for the same event type and the same queue.",
            ));
        }
        rules.push(rule);
    }
    Ok(Some(rules).filter(|rules| !rules.is_empty()))
}

fn read_rule(
    rule: &Element,
    target_of: impl Fn(&str) -> Option<String>,
    entropy: &dyn Entropy,
) -> Result<NotificationRule> {
    let arn = rule.only(&["Id", "Queue", "Event", "Filter"])?.required("Queue")?.text.trim();
    let target = target_of(arn).ok_or_else(|| {
        let why = format!("{arn} is not an enabled target of this server and region. `stowd admin events` lists them.");
        S3Error::invalid_argument("Queue", why)
    })?;
    let id = rule.optional("Id")?.map(|id| id.text.clone()).filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| hex::encode(entropy.bytes::<16>()));
    if id.chars().count() > ID_CHARS {
        return Err(S3Error::invalid_argument("Id", format_args!("It can have {ID_CHARS} characters.")));
    }
    let events = known_events(rule.all("Event").map(|event| event.text.trim()))?;
    let mut selection = Selection { events, prefix: None, suffix: None };
    let key = rule.optional("Filter")?.map(|filter| filter.only(&["S3Key"])?.optional("S3Key")).transpose()?.flatten();
    for filter in key.map(|key| key.only(&["FilterRule"])).transpose()?.iter().flat_map(|key| &key.children) {
        let slot = match filter.only(&["Name", "Value"])?.word("Name")?.map(str::to_ascii_lowercase).as_deref() {
            Some("prefix") => &mut selection.prefix,
            Some("suffix") => &mut selection.suffix,
            _ => return Err(S3Error::invalid_argument("FilterRule", "Its name must be either prefix or suffix.")),
        };
        let value = filter.text_of("Value")?.unwrap_or_default().to_owned();
        if value.len() > KEY_BYTES {
            return Err(S3Error::invalid_argument("FilterRule", format_args!("Its value can have {KEY_BYTES} bytes.")));
        } else if slot.replace(value).is_some() {
            return Err(S3Error::invalid_argument("FilterRule", "A filter has at most one prefix and one suffix."));
        }
    }
    Ok(NotificationRule { id, arn: arn.into(), target, selection })
}

fn known_events<'e>(names: impl Iterator<Item = &'e str>) -> Result<Vec<String>> {
    let mut events: Vec<String> = Vec::new();
    for name in names {
        if !Selection::is_known(name) {
            return Err(S3Error::invalid_argument(
                "Event",
                format_args!("The event {name} is not supported for notifications."),
            ));
        } else if !events.iter().any(|earlier| earlier == name) {
            events.push(name.into());
        }
    }
    if events.is_empty() {
        Err(S3Error::invalid_argument("Event", "At least one event must be named."))
    } else {
        Ok(events)
    }
}

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let mut xml = Document::new(ROOT);
    for NotificationRule { id, arn, selection, .. } in bucket.notifications.iter().flatten() {
        xml.element(QUEUE, |xml| {
            xml.text("Id", id).text("Queue", arn);
            selection.events.iter().for_each(|event| _ = xml.text("Event", event));
            // In lower case, which `mc` needs and every SDK takes.
            let filters = [("prefix", &selection.prefix), ("suffix", &selection.suffix)];
            let write = |xml: &mut Document| {
                for (name, value) in filters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
                    xml.element("FilterRule", |xml| _ = xml.text("Name", name).text("Value", value));
                }
            };
            if filters.iter().any(|(_, value)| value.is_some()) {
                xml.element("Filter", |xml| _ = xml.element("S3Key", write));
            }
        });
    }
    Reply::xml(xml).done()
}

pub async fn listen(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    stream(&call, move |change| change.bucket == bucket.id).await
}

/// The buckets of the caller's own account.
pub async fn listen_to_all(call: Call<'_>) -> Result<Response> {
    let account = call.account();
    stream(&call, move |change| change.detail.as_ref().is_some_and(|detail| Some(detail.bucket_owner) == account)).await
}

async fn stream(
    call: &Call<'_>,
    is_visible: impl Fn(&ObjectChange) -> bool + Send + Sync + 'static,
) -> Result<Response> {
    let query = &call.request.query;
    // `mc mirror --watch` asks for these even on one bucket, which cannot be made while it is watched.
    let is_moot =
        |event: &str| call.request.bucket.is_some() && matches!(event, "s3:BucketCreated:*" | "s3:BucketRemoved:*");
    let events = known_events(
        query.iter().filter(|&(name, value)| name == "events" && !is_moot(value)).map(|(_, value)| value),
    )?;
    let [prefix, suffix] = ["prefix", "suffix"].map(|name| query.get(name).map(String::from));
    let ping = query.get("ping").map(|text| {
        let seconds = text.parse::<u64>().ok().filter(|&seconds| seconds > 0);
        seconds.ok_or_else(|| S3Error::invalid_argument("ping", "It must be a whole number of seconds, from 1."))
    });
    let ping = ping.transpose()?.map(|seconds| Duration::from_secs(seconds.min(LONGEST_PING_SECONDS)));
    let lines = call.service.events.listen(Selection { events, prefix, suffix }, ping, is_visible).await?;
    let too_many = || Code::SlowDown.saying(format!("The server has reached its limit of {LISTENERS} listeners."));
    Reply::ok()
        .header(CONTENT_TYPE, "text/event-stream")
        .header(CACHE_CONTROL, "no-cache")
        .header(HeaderName::from_static("x-accel-buffering"), "no")
        .body(ResponseBody::Endless(lines.ok_or_else(|| too_many().header(RETRY_AFTER, 1))?))
        .done()
}
