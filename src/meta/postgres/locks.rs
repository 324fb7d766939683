//! The advisory locks of a batch, on three levels: the store, a family of keys, and a key.
//!
//! A batch shares the store's lock and those of its keys' families. It shares the lock of a key that it checks, and
//! has that of a key that it writes to itself. A check of a range, or a batch with too many keys for PostgreSQL's lock
//! table, takes the level above instead. Gateways of all releases must agree on these numbers.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

use crate::limits::DATABASE_LOCKS;

/// `stowd.evict` and `stowd.join` take it too.
const STORE: i64 = 0;
/// A table's letter and eight bytes, which in most tables are a bucket or the process that made a blob.
const FAMILY_BYTES: usize = 9;

/// In the order in which they are taken, each with whether it is exclusive.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Locks(pub BTreeMap<i64, bool>);

fn of_key(key: &[u8]) -> i64 {
    XxHash3_64::oneshot_with_seed(1, key).cast_signed()
}

fn of_family(key: &[u8]) -> i64 {
    XxHash3_64::oneshot_with_seed(2, &key[..key.len().min(FAMILY_BYTES)]).cast_signed()
}

/// Whether every key from `start` to just before `end` is in the family of `start`.
fn is_in_one_family(start: &[u8], end: &[u8]) -> bool {
    start.get(..FAMILY_BYTES).is_some_and(|family| family[0] < u8::MAX && *end <= *crate::meta::past_prefix(family))
}

impl Locks {
    /// Each key comes with whether it is written.
    pub fn of(keys: &[(&[u8], bool)], ranges: &[(&[u8], &[u8])]) -> Self {
        let whole_store = || Self([(STORE, true)].into());
        if !ranges.iter().all(|(start, end)| is_in_one_family(start, end)) {
            return whole_store();
        }
        let on_level = |by_key: bool| {
            let mut locks = Self([(STORE, false)].into());
            ranges.iter().for_each(|(start, _)| locks.add(of_family(start), true));
            for &(key, is_written) in keys {
                locks.add(of_family(key), !by_key);
                if by_key {
                    locks.add(of_key(key), is_written);
                }
            }
            Some(locks).filter(|locks| locks.0.len() <= DATABASE_LOCKS)
        };
        on_level(true).or_else(|| on_level(false)).unwrap_or_else(whole_store)
    }

    pub fn add(&mut self, id: i64, is_exclusive: bool) {
        *self.0.entry(id).or_default() |= is_exclusive;
    }

    /// Adds the other's, unless one would have to wait for the other, or they would be too many.
    pub fn merge(&mut self, other: &Self) -> bool {
        let clashes = other.0.iter().any(|(id, &wanted)| self.0.get(id).is_some_and(|&held| held || wanted));
        let new = other.0.keys().filter(|id| !self.0.contains_key(id)).count();
        let fits = !clashes && self.0.len() + new <= DATABASE_LOCKS;
        if fits {
            self.0.extend(&other.0);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clash(mut one: Locks, other: &Locks) -> bool {
        !one.merge(other)
    }

    #[test]
    fn the_numbers_are_those_that_other_releases_use() {
        assert_eq!((of_key(b"c12345678key"), of_family(b"c12345678key")), (-9047128618135174646, -4725192760613915975));
    }

    #[test]
    fn each_level_excludes_the_writers_below_it_and_no_others() {
        let write = |key: &str| Locks::of(&[(key.as_bytes(), true)], &[]);
        let check = || Locks::of(&[(b"c12345678a", false)], &[]);
        assert!(clash(check(), &write("c12345678a")) && !clash(check(), &check()));
        assert!(!clash(write("c12345678a"), &write("c12345678b")));

        let range = |start: &str, end: &str| Locks::of(&[], &[(start.as_bytes(), end.as_bytes())]);
        assert!(clash(range("c12345678", "c12345679"), &write("c12345678a")));
        assert!(!clash(range("c12345678", "c12345679"), &write("c12345679a")));
        assert!(clash(range("c12345678", "c12345679z"), &write("c12345679a")));
        assert!(clash(range("c", "d"), &write("c12345679a")));

        let many = |name: fn(usize) -> String| {
            let keys: Vec<String> = (0..DATABASE_LOCKS).map(name).collect();
            Locks::of(&keys.iter().map(|key| (key.as_bytes(), true)).collect::<Vec<_>>(), &[])
        };
        assert!(clash(many(|n| format!("c12345678{n}")), &check()));
        assert!(!clash(many(|n| format!("c87654321{n}")), &check()));
        assert!(clash(many(|n| format!("e{n:09}0").chars().rev().collect()), &check()));
    }
}
