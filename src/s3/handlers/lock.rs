//! Object Lock: a bucket's configuration, and the retention and legal hold of a version.

use http::HeaderName;
use jiff::Timestamp;

use crate::access::Resource;
use crate::engine::records::Version;
use crate::engine::settings::{LockConfig, Mode, Period, Retention};
use crate::engine::{Bucket, Object, ObjectKey, Target, Time};
use crate::limits::RETENTION_YEARS;
use crate::s3::call::{Call, Caller};
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const MODE: HeaderName = HeaderName::from_static("x-amz-object-lock-mode");
const UNTIL: HeaderName = HeaderName::from_static("x-amz-object-lock-retain-until-date");
const HOLD: HeaderName = HeaderName::from_static("x-amz-object-lock-legal-hold");
const CONFIG: &str = "ObjectLockConfiguration";

fn hold_name(is_on: bool) -> &'static str {
    if is_on { "ON" } else { "OFF" }
}

fn parse_hold(name: &str) -> Option<bool> {
    [true, false].into_iter().find(|&is_on| hold_name(is_on) == name)
}

fn mode_in(element: &Element) -> Result<Mode> {
    element
        .word("Mode")?
        .and_then(Mode::parse)
        .ok_or_else(|| S3Error::malformed_xml("Mode must be GOVERNANCE or COMPLIANCE"))
}

fn future_time(caller: &Caller<'_>, text: &str) -> Result<Time> {
    let invalid = |why| S3Error::invalid_argument("RetainUntilDate", why);
    let until = Time::from(text.parse::<Timestamp>().map_err(|_| invalid("It must be provided in ISO 8601 format."))?);
    // The retention of a version from elsewhere may have ended.
    if until > caller.engine().now() || super::adoption::is_asked(caller.request) {
        Ok(until)
    } else {
        Err(invalid("The retain until date must be in the future!"))
    }
}

fn require_lock(bucket: &Bucket) -> Result<()> {
    bucket.lock.map(drop).ok_or_else(|| Code::InvalidRequest.saying("Bucket is missing Object Lock Configuration"))
}

/// The retention and the legal hold that a request gives the object that it makes, once it is known to have the right.
pub async fn from_headers(
    caller: &Caller<'_>,
    bucket: &Bucket,
    key: &ObjectKey,
) -> Result<(Option<Retention>, Option<bool>)> {
    let [mode, until, hold] = [MODE, UNTIL, HOLD].map(|name| caller.request.header(name.as_str()));
    let retention = match (mode?, until?) {
        (None, None) => None,
        (Some(mode), Some(until)) => {
            let mode = Mode::parse(mode)
                .ok_or_else(|| S3Error::invalid_argument(MODE.as_str(), "It must be GOVERNANCE or COMPLIANCE."))?;
            Some(Retention { mode, until: future_time(caller, until)? })
        }
        _ => {
            return Err(S3Error::invalid_argument(
                UNTIL.as_str(),
                format_args!("It and {MODE} must both be supplied."),
            ));
        }
    };
    let hold = hold?
        .map(|name| parse_hold(name).ok_or_else(|| S3Error::invalid_argument(HOLD.as_str(), "It must be ON or OFF.")))
        .transpose()?;
    for (is_asked, action) in
        [(retention.is_some(), "s3:PutObjectRetention"), (hold.is_some(), "s3:PutObjectLegalHold")]
    {
        if is_asked {
            caller.allow(action, Resource::Key(bucket, key.as_str())).await?;
            require_lock(bucket)?;
        }
    }
    Ok((retention, hold))
}

/// Adds a version's locks to a download, as far as the caller may read them.
pub async fn add_headers(mut reply: Reply, caller: &Caller<'_>, resource: Resource<'_>, version: &Version) -> Reply {
    if let Some(Retention { mode, until }) = version.attributes.retention
        && caller.may("s3:GetObjectRetention", resource).await
    {
        reply = reply.header(MODE, mode.name()).header(UNTIL, format_args!("{:.3}", until.timestamp()));
    }
    if let Some(is_on) = version.attributes.legal_hold
        && caller.may("s3:GetObjectLegalHold", resource).await
    {
        reply = reply.header(HOLD, hold_name(is_on));
    }
    reply
}

pub async fn get_config(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let missing = || {
        Code::ObjectLockConfigurationNotFoundError.saying("Object Lock configuration does not exist for this bucket")
    };
    let config = bucket.lock.ok_or_else(missing)?;
    let mut xml = Document::new(CONFIG);
    xml.text("ObjectLockEnabled", "Enabled");
    if let Some((mode, period)) = config.default {
        let (unit, count) = match period {
            Period::Days(days) => ("Days", days),
            Period::Years(years) => ("Years", years),
        };
        xml.element("Rule", |xml| {
            _ = xml.element("DefaultRetention", |xml| _ = xml.text("Mode", mode.name()).text(unit, count))
        });
    }
    Reply::xml(xml).done()
}

fn default_retention(rule: &Element) -> Result<(Mode, Period)> {
    let default = rule.only(&["DefaultRetention"])?.required("DefaultRetention")?.only(&["Mode", "Days", "Years"])?;
    let count = |count: i64, most: u16| {
        let invalid = || {
            Code::InvalidRetentionPeriod
                .saying(format!("A default retention period is positive, and at most {RETENTION_YEARS} years."))
        };
        u16::try_from(count).ok().filter(|count| (1..=most).contains(count)).ok_or_else(invalid)
    };
    let mode = mode_in(default)?;
    match (default.value("Days")?, default.value("Years")?) {
        (Some(days), None) => Ok((mode, Period::Days(count(days, RETENTION_YEARS * 365)?))),
        (None, Some(years)) => Ok((mode, Period::Years(count(years, RETENTION_YEARS)?))),
        _ => Err(S3Error::malformed_xml("DefaultRetention needs either Days or Years")),
    }
}

pub fn read_config(config: &Element) -> Result<LockConfig> {
    if config.only(&["ObjectLockEnabled", "Rule"])?.word("ObjectLockEnabled")? != Some("Enabled") {
        return Err(S3Error::malformed_xml("ObjectLockEnabled must be Enabled"));
    }
    Ok(LockConfig { default: config.optional("Rule")?.map(default_retention).transpose()? })
}

pub async fn put_config(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let lock = read_config(&call.xml(CONFIG).await?)?;
    call.update_bucket(bucket, |record| record.lock = Some(lock)).await?;
    Reply::ok().done()
}

fn never_set() -> S3Error {
    Code::NoSuchObjectLockConfiguration.saying("The specified object does not have a ObjectLock configuration")
}

pub async fn get_retention(_: Call<'_>, bucket: Bucket, _: ObjectKey, object: Object) -> Result<Response> {
    require_lock(&bucket)?;
    let Retention { mode, until } = object.version().attributes.retention.ok_or_else(never_set)?;
    let mut xml = Document::new("Retention");
    xml.text("Mode", mode.name()).time("RetainUntilDate", until);
    Reply::xml(xml).done()
}

pub async fn put_retention(mut call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    require_lock(&bucket)?;
    let bypass = call.bypasses_governance(&bucket, &key).await?;
    let document = call.xml("Retention").await?;
    let retention =
        match (document.only(&["Mode", "RetainUntilDate"])?.word("Mode")?, document.word("RetainUntilDate")?) {
            (None, None) => None,
            (_, Some(until)) => Some(Retention { mode: mode_in(&document)?, until: future_time(&call, until)? }),
            (Some(_), None) => return Err(S3Error::malformed_xml("Retention has a Mode and no RetainUntilDate")),
        };
    let version = &object.version().summary;
    let reply = Reply::ok().version(&bucket, version.id);
    call.engine().set_retention(Target { bucket, key: &key, version }, retention, bypass).await?;
    reply.done()
}

pub async fn get_hold(_: Call<'_>, bucket: Bucket, _: ObjectKey, object: Object) -> Result<Response> {
    require_lock(&bucket)?;
    let mut xml = Document::new("LegalHold");
    xml.text("Status", hold_name(object.version().attributes.legal_hold.ok_or_else(never_set)?));
    Reply::xml(xml).done()
}

pub async fn put_hold(mut call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    require_lock(&bucket)?;
    let is_on = call.xml("LegalHold").await?.only(&["Status"])?.word("Status")?.and_then(parse_hold);
    let is_on = is_on.ok_or_else(|| S3Error::malformed_xml("Status must be ON or OFF"))?;
    let version = &object.version().summary;
    let reply = Reply::ok().version(&bucket, version.id);
    call.engine().set_legal_hold(Target { bucket, key: &key, version }, is_on).await?;
    reply.done()
}
