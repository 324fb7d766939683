//! One test of a `Condition`: an operator, a key, and the values that it is compared with.

use std::cmp::Ordering;
use std::net::IpAddr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use ipnet::IpNet;
use jiff::Timestamp;

use super::pattern::{Pattern, Syntax, normal_key};
use crate::access::Facts;
use crate::config::parse_network;

#[derive(Debug)]
pub struct Condition {
    key: String,
    test: Test,
    is_negated: bool,
    if_exists: bool,
    quantifier: Option<Quantifier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Quantifier {
    All,
    Any,
}

/// Passes if a value of the request agrees with any of the policy's.
#[derive(Debug)]
enum Test {
    Text(Vec<Pattern>),
    TextInAnyCase(Vec<Pattern>),
    Number(Comparison, Vec<f64>),
    Date(Comparison, Vec<Timestamp>),
    Bool(Vec<bool>),
    Binary(Vec<Vec<u8>>),
    Address(Vec<IpNet>),
    IsAbsent(Vec<bool>),
}

/// The orderings of the request's value against the policy's that pass.
type Comparison = &'static [Ordering];

impl Condition {
    /// An error says what is wrong with the operator or a value.
    pub fn parse(operator: &str, key: &str, values: &[&str], variables: bool) -> Result<Self, String> {
        let unknown = || format!("there is no operator \"{operator}\"");
        let (quantifier, name) = match operator.split_once(':') {
            None => (None, operator),
            Some(("ForAllValues", name)) => (Some(Quantifier::All), name),
            Some(("ForAnyValue", name)) => (Some(Quantifier::Any), name),
            Some(_) => return Err(unknown()),
        };
        let (name, if_exists) = name.strip_suffix("IfExists").map_or((name, false), |name| (name, true));
        let patterns = |wildcards| {
            values.iter().map(|value| Pattern::parse(value, Syntax { wildcards, variables })).collect::<Result<_, _>>()
        };
        let ordered = |kind| name.strip_prefix(kind).and_then(comparison);
        let test = match (name, ordered("Numeric"), ordered("Date")) {
            ("StringEquals" | "StringNotEquals", ..) => Test::Text(patterns(false)?),
            ("StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase", ..) => Test::TextInAnyCase(patterns(false)?),
            ("StringLike" | "StringNotLike" | "ArnEquals" | "ArnNotEquals" | "ArnLike" | "ArnNotLike", ..) => {
                Test::Text(patterns(true)?)
            }
            (_, Some(comparison), _) => Test::Number(comparison, each(values, "a number", number)?),
            (_, _, Some(comparison)) => {
                Test::Date(comparison, each(values, "a time such as 2030-01-02T03:04:05Z", date)?)
            }
            ("Bool", ..) => Test::Bool(each(values, "true or false", boolean)?),
            ("BinaryEquals", ..) => Test::Binary(each(values, "base64", |text| BASE64.decode(text).ok())?),
            ("IpAddress" | "NotIpAddress", ..) => Test::Address(each(values, "an IP address or range", parse_network)?),
            ("Null", ..) if !if_exists => Test::IsAbsent(each(values, "true or false", boolean)?),
            _ => return Err(unknown()),
        };
        Ok(Self { key: normal_key(key), test, is_negated: name.contains("Not"), if_exists, quantifier })
    }

    pub fn holds(&self, facts: &dyn Facts) -> bool {
        let values = facts.get(&self.key).unwrap_or_default();
        if let Test::IsAbsent(wanted) = &self.test {
            return wanted.contains(&values.is_empty());
        }
        let passes = |value: &String| self.test.passes(value, facts) != self.is_negated;
        match (self.quantifier, self.is_negated) {
            _ if values.is_empty() && self.if_exists => true,
            (Some(Quantifier::All), _) | (None, true) => values.iter().all(passes),
            (Some(Quantifier::Any), _) | (None, false) => values.iter().any(passes),
        }
    }

    /// Whether only callers of fixed accounts, names or small networks can pass it.
    pub fn pins_the_caller(&self) -> bool {
        let pinning_keys = [
            "aws:principalaccount",
            "aws:principalarn",
            "aws:principalorgid",
            "aws:sourceaccount",
            "aws:sourcearn",
            "aws:sourceowner",
            "aws:sourcevpc",
            "aws:sourcevpce",
            "aws:userid",
            "s3:dataaccesspointaccount",
            "s3:dataaccesspointarn",
        ];
        let is_required = !self.is_negated && !self.if_exists && self.quantifier != Some(Quantifier::All);
        let is_small = |network: &IpNet| network.prefix_len() >= if network.addr().is_ipv4() { 8 } else { 32 };
        is_required
            && match &self.test {
                Test::Address(networks) => self.key == "aws:sourceip" && networks.iter().all(is_small),
                Test::Text(patterns) | Test::TextInAnyCase(patterns) => {
                    let is_fixed =
                        |pattern: &Pattern| pattern.literal().is_some_and(|text| text.to_lowercase() != "anonymous");
                    pinning_keys.contains(&self.key.as_str()) && patterns.iter().all(is_fixed)
                }
                _ => false,
            }
    }
}

impl Test {
    fn passes(&self, value: &str, facts: &dyn Facts) -> bool {
        fn compare<T: PartialOrd>(value: Option<T>, comparison: Comparison, limits: &[T]) -> bool {
            value.is_some_and(|value| {
                limits.iter().filter_map(|limit| value.partial_cmp(limit)).any(|order| comparison.contains(&order))
            })
        }
        match self {
            Self::Text(patterns) => patterns.iter().any(|pattern| pattern.matches(value, facts)),
            Self::TextInAnyCase(patterns) => patterns
                .iter()
                .filter_map(|pattern| pattern.text(facts))
                .any(|text| text.to_lowercase() == value.to_lowercase()),
            Self::Number(comparison, limits) => compare(number(value), comparison, limits),
            Self::Date(comparison, limits) => compare(date(value), comparison, limits),
            Self::Bool(wanted) => boolean(value).is_some_and(|value| wanted.contains(&value)),
            Self::Binary(wanted) => BASE64.decode(value).is_ok_and(|bytes| wanted.contains(&bytes)),
            Self::Address(networks) => {
                value.parse().is_ok_and(|address: IpAddr| networks.iter().any(|network| network.contains(&address)))
            }
            Self::IsAbsent(wanted) => wanted.contains(&false),
        }
    }
}

fn comparison(name: &str) -> Option<Comparison> {
    Some(match name {
        "Equals" | "NotEquals" => &[Ordering::Equal],
        "LessThan" => &[Ordering::Less],
        "LessThanEquals" => &[Ordering::Less, Ordering::Equal],
        "GreaterThan" => &[Ordering::Greater],
        "GreaterThanEquals" => &[Ordering::Greater, Ordering::Equal],
        _ => return None,
    })
}

fn each<T>(values: &[&str], expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, String> {
    values.iter().map(|value| parse(value).ok_or_else(|| format!("\"{value}\" is not {expected}"))).collect()
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// Seconds since 1970, a time with its offset, or a date or time in UTC.
fn date(text: &str) -> Option<Timestamp> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse()
        .ok()
        .and_then(|second| Timestamp::from_second(second).ok())
        .or_else(|| text.parse().ok())
        .or_else(in_utc)
}
