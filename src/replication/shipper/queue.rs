//! The keys that a shipper knows to have debts. Each is in one lane or one errand at a time.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::engine::{ObjectKey, Time};
use crate::replication::errand::Rest;
use crate::replication::limits::{ERRAND_KEYS, ERRANDS, LARGE_ERRANDS, STRIKES, WAITING_KEYS};
use crate::replication::route::Lane;

#[derive(Default)]
pub struct Queue {
    known: HashMap<ObjectKey, Known>,
    /// How many known keys have each `since`.
    ages: BTreeMap<Time, usize>,
    small: VecDeque<ObjectKey>,
    large: VecDeque<ObjectKey>,
    /// Errands under way, by lane.
    running: [usize; 2],
    /// Failures in a row that have not been set aside.
    strikes: HashMap<ObjectKey, u8>,
}

struct Known {
    since: Time,
    /// The age of what it was told of after its errand had begun, or `None` while it waits for one.
    news: Option<Option<Time>>,
}

/// What an errand has left for a sweep to find.
#[derive(Default)]
pub struct Left {
    pub since: Option<Time>,
    /// Whether some of that is not set aside.
    pub is_passing: bool,
    pub has_failed_passing: bool,
}

impl Queue {
    /// Returns false if there is no room for it.
    pub fn push(&mut self, key: ObjectKey, since: Time) -> bool {
        self.push_to(Lane::Small, key, since)
    }

    fn push_to(&mut self, lane: Lane, key: ObjectKey, since: Time) -> bool {
        let waiting = if lane == Lane::Small { &mut self.small } else { &mut self.large };
        match self.known.entry(key) {
            Entry::Vacant(_) if waiting.len() >= WAITING_KEYS => return false,
            Entry::Vacant(entry) => {
                waiting.push_back(entry.key().clone());
                entry.insert(Known { since, news: None });
            }
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                if let Some(news) = &mut known.news {
                    *news = Some(news.map_or(since, |news| news.min(since)));
                }
                if known.since <= since {
                    return true;
                }
                uncount(&mut self.ages, std::mem::replace(&mut known.since, since));
            }
        }
        *self.ages.entry(since).or_default() += 1;
        true
    }

    pub fn oldest(&self) -> Option<Time> {
        self.ages.keys().next().copied()
    }

    /// Whether a scan should bring more keys. It brings few at a time, so that new writes do not wait behind many.
    pub fn is_hungry(&self) -> bool {
        self.small.len() < ERRAND_KEYS
    }

    /// The lane, the keys, and whether a failure is their last before they are set aside.
    pub fn next_errand(&mut self) -> Option<(Lane, Vec<ObjectKey>, bool)> {
        let (lane, waiting, most) = match self.running {
            [small, _] if small < ERRANDS && !self.small.is_empty() => (Lane::Small, &mut self.small, ERRAND_KEYS),
            [_, large] if large < LARGE_ERRANDS && !self.large.is_empty() => (Lane::Large, &mut self.large, 1),
            _ => return None,
        };
        // A key that keeps failing goes alone, so that it takes no other with it.
        let is_suspect = |key: &ObjectKey| self.strikes.get(key).is_some_and(|&strikes| strikes + 1 >= STRIKES);
        let count = waiting.iter().take(most).take_while(|key| !is_suspect(key)).count();
        let keys: Vec<_> = waiting.drain(..count.max(1)).collect();
        for key in &keys {
            self.known.get_mut(key).into_iter().for_each(|known| known.news = Some(None));
        }
        self.running[lane as usize] += 1;
        Some((lane, keys, count == 0))
    }

    pub fn end_errand(&mut self, lane: Lane, keys: Vec<ObjectKey>, rests: Vec<Rest>) -> Left {
        self.running[lane as usize] -= 1;
        let mut left = Left::default();
        let mut leave = |since: Time, is_passing: bool| {
            left.since = Some(left.since.map_or(since, |least| least.min(since)));
            left.is_passing |= is_passing;
        };
        let mut has_failed_passing = false;
        for (key, rest) in keys.into_iter().zip(rests) {
            let Some(Known { since, news }) = self.known.remove(&key) else { continue };
            uncount(&mut self.ages, since);
            let strikes = if matches!(rest, Rest::Large(_)) { None } else { self.strikes.remove(&key) };
            let mut again = news.flatten().map(|news| (Lane::Small, news));
            match rest {
                Rest::Nothing => {}
                Rest::More => again = Some((Lane::Small, Time(0))),
                Rest::Large(oldest) => again = Some((Lane::Large, again.map_or(oldest, |(_, news)| news.min(oldest)))),
                Rest::Failed(oldest, passing) => {
                    leave(oldest, passing.is_some());
                    has_failed_passing |= passing.is_some();
                    if passing.is_some() && self.strikes.len() < WAITING_KEYS {
                        self.strikes.insert(key.clone(), strikes.unwrap_or(0).saturating_add(1).min(STRIKES));
                    }
                }
            }
            if let Some((lane, since)) = again
                && !self.push_to(lane, key, since)
            {
                leave(since, true);
            }
        }
        Left { has_failed_passing, ..left }
    }

    /// For a target that is down. A sweep finds the keys again.
    pub fn forget_waiting(&mut self) {
        for key in self.small.drain(..).chain(self.large.drain(..)) {
            self.known.remove(&key).into_iter().for_each(|known| uncount(&mut self.ages, known.since));
        }
        self.strikes.clear();
    }
}

fn uncount(ages: &mut BTreeMap<Time, usize>, since: Time) {
    match ages.get_mut(&since) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(ages.remove(&since)),
    }
}
