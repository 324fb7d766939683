//! Reads and writes the transitions of a lifecycle rule, and refuses an order that AWS refuses.

use super::read::{days, kept_versions, midnight};
use crate::engine::Error;
use crate::engine::settings::{Expiration, Rule, StorageClass, Transition, When};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Result, S3Error};

pub const CURRENT: &str = "Transition";
pub const NONCURRENT: &str = "NoncurrentVersionTransition";

/// `None` if the rule has none.
pub fn read(rule: &Element) -> Result<Option<Vec<Transition>>> {
    let transitions = rule.all(CURRENT).chain(rule.all(NONCURRENT)).map(read_one).collect::<Result<Vec<_>>>()?;
    Ok(Some(transitions).filter(|transitions| !transitions.is_empty()))
}

fn read_one(element: &Element) -> Result<Transition> {
    let when = if element.name == NONCURRENT {
        element.only(&["NoncurrentDays", "NewerNoncurrentVersions", "StorageClass"])?;
        When::Noncurrent { days: days(element, "NoncurrentDays", 0)?, keep: kept_versions(element)? }
    } else {
        match (element.only(&["Days", "Date", "StorageClass"])?.word("Days")?, element.word("Date")?) {
            (Some(_), None) => When::Days(days(element, "Days", 0)?),
            (None, Some(date)) => When::Date(midnight(date)?),
            _ => return Err(S3Error::malformed_xml("a Transition has one of Days and Date")),
        }
    };
    let name = element.required("StorageClass")?.text.trim();
    let class = StorageClass::parse(name).ok_or_else(|| Error::InvalidStorageClass(name.into()))?;
    if class.depth().is_none() {
        let classes = StorageClass::WATERFALL.map(StorageClass::name).join(", ");
        return Err(S3Error::malformed_xml(format_args!("a transition leads to one of {classes}, and not to {class}")));
    }
    Ok(Transition { when, class })
}

/// The names of its element and of the field that says when, and that field's value.
fn describe(when: When) -> (&'static str, &'static str, i64) {
    match when {
        When::Days(days) => (CURRENT, "Days", days.into()),
        When::Date(date) => (CURRENT, "Date", date.0),
        When::Noncurrent { days, .. } => (NONCURRENT, "NoncurrentDays", days.into()),
    }
}

/// A colder class comes later than a warmer one, and expiry later than both.
pub fn check_order(rule: &Rule) -> Result<()> {
    let current = rule.expiration.and_then(|expiration| match expiration {
        Expiration::Days(days) => Some(When::Days(days)),
        Expiration::Date(date) => Some(When::Date(date)),
        Expiration::LoneMarkers(_) => None,
    });
    let noncurrent = rule.noncurrent.map(|expiration| When::Noncurrent { days: expiration.days, keep: None });
    let expirations = current.into_iter().chain(noncurrent).map(|when| (when, None));

    for (index, transition) in rule.transitions().iter().enumerate() {
        let (class, (action, field, time)) = (transition.class, describe(transition.when));
        let others = rule.transitions().iter().enumerate().filter(|&(other, _)| other != index);
        for (when, other) in others.map(|(_, other)| (other.when, Some(other.class))).chain(expirations.clone()) {
            let (other_action, other_field, other_time) = describe(when);
            if other_action != action {
                continue;
            } else if other_field != field {
                return Err(Code::InvalidRequest
                    .saying("Found mixed 'Date' and 'Days' based Expiration and Transition actions in one rule."));
            } else if other == Some(class) {
                return Err(Code::InvalidRequest
                    .saying(format!("'StorageClass' must be different for '{action}' actions in the same rule.")));
            } else if other.is_none_or(|other| other.depth() > class.depth()) && other_time <= time {
                let later = other.map_or("the expiration".into(), |other| format!("the {action} to {other}"));
                return Err(Code::InvalidArgument
                    .saying(format!("'{field}' in {later} must be greater than in the {action} to {class}.")));
            }
        }
    }
    Ok(())
}

pub fn write(xml: &mut Document, rule: &Rule) {
    for &Transition { when, class } in rule.transitions() {
        let (action, field, _) = describe(when);
        xml.element(action, |xml| {
            match when {
                When::Days(days) => xml.text(field, days),
                When::Date(date) => xml.time(field, date),
                When::Noncurrent { days, keep } => xml.text(field, days).optional("NewerNoncurrentVersions", keep),
            };
            xml.text("StorageClass", class);
        });
    }
}
