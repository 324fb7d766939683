//! The names of a run's objects below its prefix. None needs escaping in XML.

use std::fmt;

/// Where the preloaded objects are, apart from timed writes so that a listing of them is known exactly.
pub const SET: &str = "set/";

/// The width of a preloaded object's number. It is fixed so that keys sort as their numbers do.
pub const DIGITS: usize = 8;

#[derive(Clone, Copy)]
pub enum Key {
    /// Written before the clock starts, and never changed.
    Preloaded(u64),
    /// Written while the clock runs.
    Timed(u64),
}

impl Key {
    pub fn index(self) -> u64 {
        let (Self::Preloaded(index) | Self::Timed(index)) = self;
        index
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Preloaded(index) => write!(formatter, "{SET}{index:0DIGITS$}"),
            // Keys in ascending order would flatter an index. An odd factor scatters them and keeps them distinct.
            Self::Timed(index) => write!(formatter, "put/{:016x}", index.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        }
    }
}
