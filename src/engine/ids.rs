//! Times, stamps, and the ids that the server hands out.

use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Error, Result};

/// Milliseconds since 1970, as shown to clients. Order between versions comes from [`Stamp`], never from this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Time(#[n(0)] pub i64);

impl Time {
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

/// Orders the changes of one key, across sites too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Stamp {
    /// Microseconds since 1970, or more if the clock is behind what was seen before. It fits 60 bits.
    #[n(0)]
    pub tick: u64,
    /// The site that made it, or a number for this stamp alone if the tick was ahead of that site's clock.
    #[n(1)]
    pub site: u32,
}

pub(super) struct HybridClock {
    pub site: u32,
    last: AtomicU64,
    /// Counts on from a random number.
    last_stand_in: AtomicU32,
}

impl HybridClock {
    /// `run` is random, and new at each start.
    pub fn new(site: u32, run: u64) -> Self {
        Self { site, last: AtomicU64::new(0), last_stand_in: u32::try_from(run >> 32).unwrap_or_default().into() }
    }

    pub fn next(&self, now: Timestamp, floor: Option<Stamp>) -> Stamp {
        let now = u64::try_from(now.as_microsecond()).unwrap_or(0);
        let after = |last: u64| now.max(last + 1);
        let tick = after(self.last.update(Ordering::Relaxed, Ordering::Relaxed, after));
        // The floor is not remembered, since a clock that ran ahead for one key must not lift every other.
        let tick = floor.map_or(tick, |floor| tick.max(floor.tick + 1));
        Stamp { tick, site: if tick == now { self.site } else { self.stand_in() } }
    }

    /// A tick that is ahead of the clock can come again: after a deletion, a restart, or at another gateway. With the
    /// site's number a new version would then get a deleted one's id, and a repeated delete would take it too.
    fn stand_in(&self) -> u32 {
        // Zero marks the stamps of what was adopted.
        let after = |last: u32| last.wrapping_add(1).max(1);
        after(self.last_stand_in.update(Ordering::Relaxed, Ordering::Relaxed, after))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum VersionId {
    #[n(0)]
    Null,
    #[n(1)]
    Uuid(#[cbor(n(0), with = "minicbor::bytes")] [u8; 16]),
}

/// The last 30 bits of an id that holds a stamp.
const STAMPED: u128 = 0x2574_0d57;

impl VersionId {
    /// A version 8 UUID that holds the stamp, so that the id alone finds the version's row.
    pub fn from_stamp(Stamp { tick, site }: Stamp) -> Self {
        let (high, low) = (u128::from(tick >> 12), u128::from(tick & 0xfff));
        let bits = high << 80 | 8 << 76 | low << 64 | 2 << 62 | u128::from(site) << 30 | STAMPED;
        Self::Uuid(bits.to_be_bytes())
    }

    /// The stamp in the id. `null` and ids that were made elsewhere have none, and are found through an alias.
    pub fn stamp(self) -> Option<Stamp> {
        let Self::Uuid(bytes) = self else { return None };
        let bits = u128::from_be_bytes(bytes);
        let tick = u64::try_from((bits >> 80) << 12 | (bits >> 64) & 0xfff).ok()?;
        let stamp = Stamp { tick, site: u32::try_from((bits >> 30) & 0xffff_ffff).ok()? };
        (Self::from_stamp(stamp) == self).then_some(stamp)
    }

    pub fn parse(text: &str) -> Result<Self> {
        match text {
            "null" => Ok(Self::Null),
            _ if text.len() != uuid::fmt::Hyphenated::LENGTH => Err(Error::InvalidVersionId),
            _ => Uuid::try_parse(text).map(|uuid| Self::Uuid(uuid.into_bytes())).map_err(|_| Error::InvalidVersionId),
        }
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Uuid(bytes) => Uuid::from_bytes(*bytes).fmt(f),
        }
    }
}

/// A tick and then random bytes, so that uploads sort by age and cannot be guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct UploadId(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 16]);

impl UploadId {
    pub fn new(tick: u64, random: u64) -> Self {
        Self((u128::from(tick) << 64 | u128::from(random)).to_be_bytes())
    }

    pub fn parse(text: &str) -> Result<Self> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| Error::NoSuchUpload)
    }
}

impl fmt::Display for UploadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Random, so that a bucket made under an old name shares no row with the old one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct BucketId(#[n(0)] pub u64);

/// Shown as twelve digits, like AWS's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct AccountId(#[n(0)] pub u64);

impl AccountId {
    /// The account of the root credential, the same in every store.
    pub const FIRST: Self = Self(1);

    /// The 64 hex digits that stand for an account in ACLs and listings. The last 16 are the account's number.
    pub fn canonical_id(self) -> String {
        let digest = Sha256::digest(format!("stowd account {self}"));
        format!("{}{:016x}", hex::encode(&digest[..24]), self.0)
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_id_is_a_uuid_that_gives_its_stamp_back() {
        for stamp in [Stamp { tick: 0, site: 0 }, Stamp { tick: (1 << 60) - 1, site: u32::MAX }] {
            let text = VersionId::from_stamp(stamp).to_string();
            assert_eq!(Uuid::parse_str(&text).unwrap().get_version_num(), 8);
            assert_eq!(VersionId::parse(&text).unwrap().stamp(), Some(stamp));
        }
        assert_eq!(VersionId::parse("0b1c6f3e-52aa-4c0e-9d55-7a1f0e6b2c41").unwrap().stamp(), None);
    }

    #[test]
    fn stamps_rise_while_the_clock_stands_still_or_is_behind_the_key() {
        let (clock, now) = (HybridClock::new(1, 0), Timestamp::from_second(1000).unwrap());
        let first = clock.next(now, None);
        assert!(clock.next(now, None) > first);
        let ahead = Stamp { tick: first.tick * 2, site: 9 };
        assert!(clock.next(now, Some(ahead)) > ahead);
    }

    #[test]
    fn a_key_that_is_far_ahead_lifts_no_other() {
        let (clock, now) = (HybridClock::new(1, 0), Timestamp::from_second(1000).unwrap());
        let [far, near] = [9_000_000_000, 1_000_000_500].map(|tick| clock.next(now, Some(Stamp { tick, site: 9 })));
        assert_eq!((far.tick, near.tick), (9_000_000_001, 1_000_000_501));
    }

    #[test]
    fn gateways_whose_clock_has_stepped_back_give_no_stamp_twice() {
        let (before, now) = (Timestamp::from_second(1000).unwrap(), Timestamp::from_second(900).unwrap());
        let [one, other] = [1 << 40, 1 << 50].map(|run| {
            let clock = HybridClock::new(1, run);
            clock.next(before, None);
            clock.next(now, None)
        });
        assert!(one.tick == other.tick && one != other);
    }
}
