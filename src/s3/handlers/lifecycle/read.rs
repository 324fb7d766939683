//! Reads lifecycle rules, and refuses those that AWS refuses.

use jiff::Timestamp;

use super::{ROOT, checked_minimum, transitions};
use crate::ambient::Entropy;
use crate::engine::settings::{Expiration, Filter, FilterForm, Lifecycle, NoncurrentExpiration, Rule};
use crate::engine::{Tags, Time};
use crate::limits::{LIFECYCLE_RULES, OBJECT_TAGS};
use crate::s3::handlers::tagging;
use crate::s3::xml::Element;
use crate::s3::{Code, Result, S3Error, documents, minio};

const ID_CHARS: usize = 255;
const MOST_KEPT: u32 = 100;
const TRANSITIONS: [&str; 2] = [transitions::CURRENT, transitions::NONCURRENT];
const MINIMUM_FIELD: &str = "TransitionDefaultMinimumObjectSize";
const CRITERIA: [&str; 4] = ["Prefix", "Tag", "ObjectSizeGreaterThan", "ObjectSizeLessThan"];

/// Takes S3's XML, or the JSON that aws-cli takes for the same operation.
pub fn parse_lifecycle(bytes: &[u8], entropy: &dyn Entropy) -> Result<Lifecycle> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if !text.trim_start().starts_with('{') {
        return read(&Element::parse(text.as_bytes(), ROOT)?, entropy);
    }
    let json = serde_json::from_str(&text)
        .map_err(|error| Code::InvalidArgument.saying(format!("The rules are not valid JSON: {error}")))?;
    read_printed(documents::to_element(ROOT, &json).map_err(|why| Code::InvalidArgument.saying(why))?, entropy)
}

/// Reads rules as aws-cli prints them, with one of the response's headers beside them.
pub fn read_printed(mut root: Element, entropy: &dyn Entropy) -> Result<Lifecycle> {
    let minimum = root.word(MINIMUM_FIELD)?.map(checked_minimum).transpose()?.map(Into::into);
    root.children.retain(|child| child.name != MINIMUM_FIELD);
    Ok(Lifecycle { transition_minimum: minimum, ..read(&root, entropy)? })
}

pub fn read(config: &Element, entropy: &dyn Entropy) -> Result<Lifecycle> {
    if !(1..=LIFECYCLE_RULES).contains(&config.only(&["Rule"])?.children.len()) {
        return Err(S3Error::malformed_xml(format_args!("it must have 1 to {LIFECYCLE_RULES} rules")));
    }
    let mut rules: Vec<Rule> = Vec::new();
    for (index, element) in config.children.iter().enumerate() {
        let rule = read_rule(element, entropy).map_err(|error| in_rule(index, &error))?;
        if rules.iter().any(|earlier| earlier.id == rule.id) {
            return Err(S3Error::invalid_argument(
                "ID",
                format_args!("Rule ID must be unique. Found {} for more than one rule.", rule.id),
            ));
        }
        rules.push(rule);
    }
    Ok(Lifecycle { rules, transition_minimum: None })
}

pub fn in_rule(index: usize, error: &S3Error) -> S3Error {
    error.code().saying(format!("Rule {}: {}", index + 1, error.message()))
}

fn read_rule(rule: &Element, entropy: &dyn Entropy) -> Result<Rule> {
    let actions = ["Expiration", "NoncurrentVersionExpiration", "AbortIncompleteMultipartUpload"];
    minio::refuse_elements(rule)?;
    rule.only(&[&["ID", "Status", "Prefix", "Filter"][..], &actions, &TRANSITIONS].concat())?;
    let id = rule
        .optional("ID")?
        .map(|id| id.text.clone())
        .filter(|id| !id.is_empty())
        .unwrap_or_else(|| hex::encode(entropy.bytes::<16>()));
    if id.chars().count() > ID_CHARS {
        return Err(S3Error::invalid_argument(
            "ID",
            format_args!("ID length should not exceed allowed limit of {ID_CHARS}"),
        ));
    }
    let is_enabled = match rule.word("Status")? {
        Some(status @ ("Enabled" | "Disabled")) => status == "Enabled",
        _ => return Err(S3Error::malformed_xml("Status must be Enabled or Disabled")),
    };

    let [expiration, noncurrent, abort] = actions.map(|name| rule.optional(name));
    let read = Rule {
        id,
        is_enabled,
        filter: read_filter(rule)?,
        expiration: expiration?.map(read_expiration).transpose()?.flatten(),
        noncurrent: noncurrent?.map(read_noncurrent).transpose()?,
        abort_uploads_after_days: abort?
            .map(|abort| days(abort.only(&["DaysAfterInitiation"])?, "DaysAfterInitiation", 1))
            .transpose()?,
        transitions: transitions::read(rule)?,
    };
    transitions::check_order(&read)?;
    let Filter { tags, larger_than, smaller_than, .. } = &read.filter;
    let tests_objects = !tags.pairs().is_empty() || larger_than.is_some() || smaller_than.is_some();
    let why = match (read.expiration, read.abort_uploads_after_days) {
        (None, None) if read.noncurrent.is_none() && read.transitions.is_none() => {
            "At least one action needs to be specified in a rule"
        }
        (_, Some(_)) if tests_objects => "AbortIncompleteMultipartUpload cannot be specified with Tags or object size.",
        (Some(Expiration::LoneMarkers(true)), _) if tests_objects => {
            "ExpiredObjectDeleteMarker cannot be specified with Tags or object size."
        }
        _ => return Ok(read),
    };
    Err(Code::InvalidRequest.saying(why))
}

fn read_filter(rule: &Element) -> Result<Filter> {
    let (form, criteria) = match (rule.optional("Filter")?, rule.optional("Prefix")?) {
        (None, _) => (FilterForm::Bare, rule),
        (Some(filter), None) => match &filter.only(&[&CRITERIA[..], &["And"]].concat())?.children[..] {
            [and] if and.name == "And" => (FilterForm::And, and.only(&CRITERIA)?),
            [] | [_] => (FilterForm::Single, filter.only(&CRITERIA)?),
            _ => return Err(S3Error::malformed_xml("a Filter with several criteria needs an And around them")),
        },
        (Some(_), Some(_)) => return Err(S3Error::malformed_xml("a rule has a Filter or a Prefix, not both")),
    };
    let (larger_than, smaller_than) = (criteria.value("ObjectSizeGreaterThan")?, criteria.value("ObjectSizeLessThan")?);
    if larger_than.zip(smaller_than).is_some_and(|(least, most): (u64, u64)| least >= most) {
        return Err(S3Error::invalid_argument("ObjectSizeLessThan", "It must be above ObjectSizeGreaterThan."));
    }
    let tags = Tags::new(criteria.all("Tag").map(tagging::read_tag).collect::<Result<_>>()?, OBJECT_TAGS)?;
    Ok(Filter { form, prefix: criteria.text_of("Prefix")?.map(String::from), tags, larger_than, smaller_than })
}

fn read_expiration(expiration: &Element) -> Result<Option<Expiration>> {
    minio::refuse_elements(expiration)?;
    expiration.only(&["Days", "Date", "ExpiredObjectDeleteMarker"])?;
    match (expiration.word("Days")?, expiration.word("Date")?, expiration.value("ExpiredObjectDeleteMarker")?) {
        (Some(_), None, None | Some(false)) => Ok(Some(Expiration::Days(days(expiration, "Days", 1)?))),
        (None, Some(date), None | Some(false)) => Ok(Some(Expiration::Date(midnight(date)?))),
        (None, None, removes) => Ok(removes.map(Expiration::LoneMarkers)),
        _ => Err(S3Error::malformed_xml("Expiration has one of Days, Date and ExpiredObjectDeleteMarker")),
    }
}

fn read_noncurrent(expiration: &Element) -> Result<NoncurrentExpiration> {
    expiration.only(&["NoncurrentDays", "NewerNoncurrentVersions"])?;
    if expiration.word("NoncurrentDays")?.is_none() && kept_versions(expiration)?.is_some() {
        return Err(S3Error::malformed_xml(
            "NewerNoncurrentVersions alone is not supported; use it with NoncurrentDays",
        ));
    }
    Ok(NoncurrentExpiration { keep: kept_versions(expiration)?, days: days(expiration, "NoncurrentDays", 1)? })
}

pub fn kept_versions(action: &Element) -> Result<Option<u32>> {
    match action.value("NewerNoncurrentVersions")? {
        keep @ (None | Some(1..=MOST_KEPT)) => Ok(keep),
        _ => {
            Err(S3Error::invalid_argument("NewerNoncurrentVersions", format_args!("It must be from 1 to {MOST_KEPT}.")))
        }
    }
}

/// Up to about 2,700 years, so that every due date can be written.
pub fn days(element: &Element, name: &str, least: u32) -> Result<u32> {
    let days: i64 =
        element.value(name)?.ok_or_else(|| S3Error::malformed_xml(format_args!("{} has no {name}", element.name)))?;
    u32::try_from(days).ok().filter(|days| (least..=1_000_000).contains(days)).ok_or_else(|| {
        S3Error::invalid_argument(name, format_args!("It must be an integer from {least} to a million."))
    })
}

pub fn midnight(text: &str) -> Result<Time> {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
    let time = time.filter(|time| time.as_millisecond() % (24 * 60 * 60 * 1000) == 0);
    time.map(Time::from)
        .ok_or_else(|| S3Error::invalid_argument("Date", "It must be at midnight GMT, in ISO 8601 format."))
}
