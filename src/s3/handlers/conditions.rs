//! Reads the `If-*` headers.

use std::time::SystemTime;

use crate::engine::{ETagList, ReadConditions, WriteCondition};
use crate::s3::request::Request;
use crate::s3::{Result, S3Error};

pub const OF_DOWNLOAD: [&str; 4] = ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since"];
pub const OF_COPY_SOURCE: [&str; 4] = [
    "x-amz-copy-source-if-match",
    "x-amz-copy-source-if-none-match",
    "x-amz-copy-source-if-modified-since",
    "x-amz-copy-source-if-unmodified-since",
];

pub fn for_read(request: &Request, [matches, differs, modified, unmodified]: [&str; 4]) -> Result<ReadConditions> {
    // RFC 9110 has a date that cannot be read ignored.
    let seconds = |name| Ok::<_, S3Error>(request.header(name)?.and_then(parse_date));
    Ok(ReadConditions {
        if_match: etags(request, matches)?,
        if_none_match: etags(request, differs)?,
        if_modified_since: seconds(modified)?,
        if_unmodified_since: seconds(unmodified)?,
    })
}

pub fn parse_date(text: &str) -> Option<i64> {
    let since_epoch = httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    since_epoch.as_secs().try_into().ok()
}

pub fn etags(request: &Request, name: &str) -> Result<Option<ETagList>> {
    Ok(request.header(name)?.map(ETagList::parse))
}

/// AWS takes `If-None-Match: *` or `If-Match` with an ETag, and refuses the other forms.
pub fn for_write(request: &Request) -> Result<WriteCondition> {
    let unsupported =
        |what: &str, header| Err(S3Error::not_implemented(format_args!("On a write, {what}")).detail("Header", header));
    match (etags(request, "if-match")?, etags(request, "if-none-match")?) {
        (None, None) => Ok(WriteCondition::None),
        (None, Some(ETagList::Any)) => Ok(WriteCondition::Absent),
        (Some(etags @ ETagList::Of(_)), None) => Ok(WriteCondition::Matches(etags)),
        (Some(ETagList::Any), None) => unsupported("If-Match: *", "If-Match"),
        (None, Some(ETagList::Of(_))) => unsupported("If-None-Match with anything but *", "If-None-Match"),
        (Some(_), Some(_)) => unsupported("If-Match together with If-None-Match", "If-Match,If-None-Match"),
    }
}
