//! Limits failed logins for each user name and each source address, in a fixed amount of memory.
//!
//! Each failure is a debt of time that runs off by itself. A minute's debt stops further attempts, right or wrong.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::limits::{FAILED_LOGIN_SLOTS, FAILED_LOGINS_PER_ADDRESS, FAILED_LOGINS_PER_NAME};

const MINUTE: i64 = 60;

pub struct Throttle {
    /// Keyed, so that nobody can pick a name that shares another's slot.
    hasher: RandomState,
    /// The second at which each slot's debt ends.
    slots: Mutex<Vec<i64>>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { hasher: RandomState::new(), slots: Mutex::new(vec![0; FAILED_LOGIN_SLOTS.into()]) }
    }
}

impl Throttle {
    pub fn allows(&self, name: &str, from: IpAddr, now: Timestamp) -> bool {
        let slots = self.slots.lock();
        self.costs(name, from).iter().all(|&(slot, cost)| debt(slots[slot], now) + cost <= MINUTE)
    }

    pub fn count_failure(&self, name: &str, from: IpAddr, now: Timestamp) {
        let mut slots = self.slots.lock();
        for (slot, cost) in self.costs(name, from) {
            slots[slot] = now.as_second() + debt(slots[slot], now) + cost;
        }
    }

    /// Each slot that an attempt touches, and the seconds that a failure adds to it.
    fn costs(&self, name: &str, from: IpAddr) -> [(usize, i64); 2] {
        // One IPv6 host has a whole /64 to choose from.
        let network = match from.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64).into(),
            address @ IpAddr::V4(_) => address,
        };
        [(self.slot(name), MINUTE / FAILED_LOGINS_PER_NAME), (self.slot(network), MINUTE / FAILED_LOGINS_PER_ADDRESS)]
    }

    fn slot(&self, key: impl Hash) -> usize {
        usize::try_from(self.hasher.hash_one(key) % u64::from(FAILED_LOGIN_SLOTS)).unwrap_or_default()
    }
}

/// A debt that no run of failures could reach means that the clock was set back.
fn debt(ends: i64, now: Timestamp) -> i64 {
    Some(ends - now.as_second()).filter(|seconds| (0..=10 * MINUTE).contains(seconds)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + second).unwrap()
    }

    #[test]
    fn failures_stop_a_name_from_every_address_until_time_has_passed() {
        let throttle = Throttle::default();
        let address = |host: i64| format!("10.0.0.{host}").parse().unwrap();
        for host in 0..FAILED_LOGINS_PER_NAME {
            throttle.count_failure("ann", address(host), at(0));
        }
        assert!(!throttle.allows("ann", address(200), at(5)));
        assert!(throttle.allows("ann", address(200), at(MINUTE)));
    }

    #[test]
    fn failures_stop_a_whole_ipv6_network_for_every_name() {
        let throttle = Throttle::default();
        for host in 0..FAILED_LOGINS_PER_ADDRESS {
            throttle.count_failure(&format!("user-{host}"), format!("2001:db8::{host}").parse().unwrap(), at(0));
        }
        assert!(!throttle.allows("ann", "2001:db8::ffff".parse().unwrap(), at(0)));
    }
}
