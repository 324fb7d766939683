//! A clock and a random source that give the same answers in every run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use stowd::ambient::{Clock, Entropy};

/// Stands still until it is moved.
pub struct ManualClock(Mutex<Timestamp>);

impl Default for ManualClock {
    fn default() -> Self {
        Self(Mutex::new(Timestamp::from_second(1_700_000_000).unwrap()))
    }
}

impl ManualClock {
    pub fn shift(&self, seconds: i64) {
        *self.0.lock() += SignedDuration::from_secs(seconds);
    }

    /// Moves it by the step of a stamp.
    pub fn tick(&self) {
        *self.0.lock() += SignedDuration::from_micros(1);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }
}

/// Hashes of a counter, which no upgrade of a library can change.
pub struct Seeded(AtomicU64);

impl Seeded {
    pub fn new(seed: u32) -> Self {
        Self(AtomicU64::new(u64::from(seed) << 32))
    }

    pub fn below(&self, bound: usize) -> usize {
        u32::from_be_bytes((self as &dyn Entropy).bytes()) as usize % bound
    }

    /// Bytes that do not compress and do not repeat.
    pub fn body(&self, size: usize) -> Bytes {
        let mut body = vec![0; size];
        let mut bulk: rand::rngs::StdRng = rand::SeedableRng::from_seed((self as &dyn Entropy).bytes());
        rand::Rng::fill_bytes(&mut bulk, &mut body);
        body.into()
    }
}

impl Entropy for Seeded {
    fn fill(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(32) {
            chunk.copy_from_slice(&Sha256::digest(self.0.fetch_add(1, Relaxed).to_be_bytes())[..chunk.len()]);
        }
    }
}
