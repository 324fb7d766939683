//! Values that a config spells as strings, parsed once into types that cannot be wrong.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

use super::address::{LISTEN_ADDRESS, parse_address};

pub(super) trait Spelled: Sized {
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;

    fn from_number(_: u64) -> Option<Self> {
        None
    }
}

/// "on" or "off". An empty string means on.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String", extend("enum" = ["on", "off", ""]))]
pub struct BoolFlag(pub bool);

impl Spelled for BoolFlag {
    const EXPECTED: &str = r#""on" or "off""#;

    fn parse(text: &str) -> Option<Self> {
        match text {
            "on" | "" => Some(Self(true)),
            "off" => Some(Self(false)),
            _ => None,
        }
    }
}

/// A positive duration, such as "500ms", "90m" or "7d".
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String")]
pub struct Interval(pub Duration);

impl Interval {
    /// Keeps every deadline that is computed from an interval far from overflow.
    const MAX: Duration = Duration::from_hours(3650 * 24);
}

impl Spelled for Interval {
    const EXPECTED: &str = r#"a positive duration such as "500ms", "30s", "90m" or "7d", of at most "3650d""#;

    fn parse(text: &str) -> Option<Self> {
        let signed = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Duration::try_from(signed).ok().filter(|duration| !duration.is_zero() && *duration <= Self::MAX).map(Self)
    }
}

impl std::str::FromStr for Interval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("expected a time above zero and at most 3650d, such as 12h or 7d")
    }
}

/// How long a session lasts, such as "90m". An empty string leaves it to the caller.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String")]
pub struct SessionLength(pub Option<Duration>);

impl Spelled for SessionLength {
    const EXPECTED: &str = Interval::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(Self(None)) } else { Interval::parse(text).map(|interval| Self(Some(interval.0))) }
    }
}

/// The pause between two runs, such as "30d", or "off".
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String")]
pub struct Period(pub Option<Duration>);

impl Spelled for Period {
    const EXPECTED: &str = r#""off", or a positive duration such as "12h" or "30d", of at most "3650d""#;

    fn parse(text: &str) -> Option<Self> {
        if text == "off" { Some(Self(None)) } else { Interval::parse(text).map(|interval| Self(Some(interval.0))) }
    }
}

/// "EC:n", for n parity drives. An empty string or "EC:0" selects the default.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String", extend("pattern" = "^(EC:[0-9]+)?$"))]
pub struct Parity(pub Option<u16>);

impl Spelled for Parity {
    const EXPECTED: &str = r#""EC:" and a number of parity drives, such as "EC:2""#;

    fn parse(text: &str) -> Option<Self> {
        let drives = if text.is_empty() { 0 } else { text.strip_prefix("EC:")?.parse().ok()? };
        Some(Self((drives > 0).then_some(drives)))
    }
}

/// An RFC 3339 time. The Unix epoch and the year 1 mean never.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String")]
pub struct Expiration(pub Option<Timestamp>);

impl Spelled for Expiration {
    const EXPECTED: &str = r#"an RFC 3339 time such as "2040-01-31T00:00:00Z""#;

    fn parse(text: &str) -> Option<Self> {
        let time: Timestamp = text.parse().ok()?;
        let never = time == Timestamp::UNIX_EPOCH || text.starts_with("0001-");
        Some(Self((!never).then_some(time)))
    }
}

/// HOST:PORT to listen on. With no host, every IPv4 interface.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String")]
pub struct ListenAddress(pub String);

impl Spelled for ListenAddress {
    const EXPECTED: &str = LISTEN_ADDRESS;

    fn parse(text: &str) -> Option<Self> {
        parse_address(text).ok().map(Self)
    }
}

/// Bytes a second, such as "10MiB". An empty string means no limit.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String")]
pub struct Bandwidth(pub Option<u64>);

impl Bandwidth {
    /// With less, calls that share it would pause for so long that servers hang up.
    pub const LEAST: u64 = 1 << 10;
}

impl Spelled for Bandwidth {
    const EXPECTED: &str = r#"bytes a second, such as "500KiB" or "10MiB", and at least "1KiB""#;

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(Self(None));
        }
        size(text).ok().filter(|bytes| *bytes >= Self::LEAST).map(|bytes| Self(Some(bytes)))
    }
}

/// A number of bytes, or a string such as "500GiB".
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", extend("type" = ["integer", "string"]))]
pub struct Size(pub u64);

impl Spelled for Size {
    const EXPECTED: &str = r#"a number of bytes, or a size such as "500GiB""#;

    fn parse(text: &str) -> Option<Self> {
        size(text).ok().map(Self)
    }

    fn from_number(bytes: u64) -> Option<Self> {
        Some(Self(bytes))
    }
}

/// Bytes, with an optional unit: `KiB` to `TiB` count in 1,024s, and `KB` to `TB` in 1,000s.
pub fn size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a whole number with an optional unit, such as 512, 4KiB or 1MB";
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(EXPECTED),
    };
    number.parse().ok().and_then(|number| factor.checked_mul(number)).ok_or(EXPECTED)
}

struct Spelling<T>(PhantomData<T>);

impl<T: Spelled> Visitor<'_> for Spelling<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::parse(text).ok_or_else(|| E::invalid_value(Unexpected::Other("another string"), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        T::from_number(number).ok_or_else(|| E::invalid_type(Unexpected::Unsigned(number), &self))
    }
}

macro_rules! deserialize_spelled {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Spelling(PhantomData))
            }
        }
    )*};
}

deserialize_spelled!(BoolFlag, Interval, SessionLength, Period, Parity, Expiration, ListenAddress, Bandwidth, Size);
