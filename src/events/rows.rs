//! What is stored about events. A target is `ID:KIND`.
//!
//! | Key | Row |
//! |---|---|
//! | `kevent:` target | The last change that the target is done with |
//! | `B` target | Counts the events that it is owed. The engine adds to it |
//! | `D` target, a zero byte, the change's number, the event's name | A [`Letter`] that is dead |
//! | `N` target, a zero byte, `d` or `l` | Counts its dead letters, or the events that it has lost |
//! | `M` | [`Marks`] |
//!
//! Only a shared index has these:
//!
//! | Key | Row |
//! |---|---|
//! | `N` target, a zero byte, `r` | The leader's [`Report`] |
//! | `N` target, a zero byte, `x` | The last change whose events an operator has discarded |
//! | `Eb` number | A [`Bundle`] of read events |
//! | `Ec` | A [`BundleCount`] |
//! | `El` | Empty, and rewritten while any gateway has listeners |

use minicbor::{Decode, Encode};

use crate::engine::Time;
use crate::engine::records::{Notice, ObjectChange};
use crate::meta::{Key, records};

pub const MARKS: &[u8] = b"M";
pub const BUNDLES: &[u8] = b"Eb";
pub const BUNDLE_COUNT: &[u8] = b"Ec";
pub const LISTENERS: &[u8] = b"El";
/// What the cursors of all readers of the log start with.
pub(super) const CURSORS: &[u8] = b"k";

/// One event for one target.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Letter {
    #[n(0)]
    pub change: ObjectChange,
    /// Of the change in the log.
    #[n(1)]
    pub sequence: u64,
    #[n(2)]
    pub name: String,
    #[n(3)]
    pub rule: String,
    /// Why it is dead.
    #[n(4)]
    pub reason: Option<String>,
}

/// Facts about one history of the log.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Marks {
    #[n(0)]
    pub epoch: u64,
    #[n(1)]
    pub first_sequencer: u64,
    /// No change from this time on has been trimmed.
    #[n(2)]
    pub whole_from: Time,
}

/// What only a target's courier knows.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Report {
    /// `None` until something was sent.
    #[n(0)]
    pub is_up: Option<bool>,
    #[n(1)]
    pub last_error: Option<(Time, String)>,
    /// The time and the number of the first change that waits.
    #[n(2)]
    pub oldest: Option<(Time, u64)>,
    #[n(3)]
    pub missed_reads: u64,
}

/// One gateway's latest read events.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Bundle {
    /// Each with the number of the change that it follows.
    #[n(0)]
    pub reads: Vec<(ObjectChange, u64)>,
    /// How many were left out.
    #[n(1)]
    pub missed: u64,
}

/// The number of the last bundle.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct BundleCount(#[n(0)] pub u64);

impl Letter {
    pub(super) fn all_for(target: &str, change: &ObjectChange, sequence: u64) -> Vec<Self> {
        let letter = |Notice { name, rule, .. }: &Notice| Self {
            change: change.clone(),
            sequence,
            name: name.clone(),
            rule: rule.clone(),
            reason: None,
        };
        change.notices().filter(|notice| notice.target == target).map(letter).collect()
    }

    pub(super) fn object(&self) -> (&str, &str) {
        (self.change.key.as_str(), self.change.bucket_name.as_str())
    }
}

records!(Letter => 1, Marks => 1, Report => 1, Bundle => 1, BundleCount => 1);

pub fn cursor(target: &str) -> Key {
    [CURSORS, b"event:", target.as_bytes()].concat()
}

pub(super) fn dead_letters(target: &str) -> Key {
    [b"D", target.as_bytes(), &[0]].concat()
}

pub fn dead_letter(target: &str, letter: &Letter) -> Key {
    [&dead_letters(target)[..], &letter.sequence.to_be_bytes(), letter.name.as_bytes()].concat()
}

pub fn dead_count(target: &str) -> Key {
    [b"N", target.as_bytes(), b"\0d"].concat()
}

pub fn lost_count(target: &str) -> Key {
    [b"N", target.as_bytes(), b"\0l"].concat()
}

pub fn report(target: &str) -> Key {
    [b"N", target.as_bytes(), b"\0r"].concat()
}

pub fn discarded(target: &str) -> Key {
    [b"N", target.as_bytes(), b"\0x"].concat()
}

pub fn bundle(number: u64) -> Key {
    [BUNDLES, &number.to_be_bytes()].concat()
}
