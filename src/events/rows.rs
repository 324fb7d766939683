//! What is stored about events. A target is `ID:KIND`.
//!
//! | Key | Row |
//! |---|---|
//! | `kevent:` target | The last change that the target is done with |
//! | `B` target | Counts the events that it is owed. The engine adds to it |
//! | `D` target, a zero byte, the change's number, the event's name | A [`Letter`] that is dead |
//! | `N` target, a zero byte, `d` or `l` | Counts its dead letters, or the events that it has lost |
//! | `M` | [`Marks`] |

use minicbor::{Decode, Encode};

use crate::engine::Time;
use crate::engine::records::{Notice, ObjectChange};
use crate::meta::{Key, Record};

pub const MARKS: &[u8] = b"M";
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

impl Record for Letter {
    const VERSION: u8 = 1;
}

impl Record for Marks {
    const VERSION: u8 = 1;
}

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
