//! The clock and the random source. Everything else is handed them, so that tests can supply their own.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rand::Rng;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// Random bytes that are fit for secrets.
pub trait Entropy: Send + Sync {
    fn fill(&self, bytes: &mut [u8]);
}

impl dyn Entropy + '_ {
    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }
}

/// The operating system's clock and randomness.
pub struct System;

#[expect(clippy::disallowed_methods, reason = "the one place that reads the real clock")]
impl Clock for System {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

#[expect(clippy::disallowed_methods, reason = "the one place that draws real randomness")]
impl Entropy for System {
    fn fill(&self, bytes: &mut [u8]) {
        rand::rng().fill_bytes(bytes);
    }
}

/// For libraries that take the standard type. A time before 1970 becomes 1970.
pub fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::try_from(time.as_duration()).unwrap_or_default()
}
