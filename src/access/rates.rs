//! Limits how fast each key or user may send requests. A session counts toward what it was made from.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::{Principal, PrincipalKind};
use crate::config::RateLimits;
use crate::engine::AccountId;
use crate::limits::RATED_CALLERS;

/// Keeps a table that is full of busy callers from being swept by every request.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The default limits nobody.
#[derive(Default)]
pub struct RateLimiter(ArcSwapOption<Rates>);

struct Rates {
    limits: RateLimits,
    hasher: RandomState,
    table: Mutex<Table>,
}

/// For each caller, the time at which its whole burst is back. One whose time has passed needs no entry.
struct Table {
    rested_at: HashMap<u64, Instant>,
    /// Shared by the callers that found the table full.
    others: Instant,
    next_sweep: Instant,
}

pub struct Excess {
    /// The key of the config that sets the limit.
    pub rule: String,
    /// An access key or an ARN.
    pub caller: String,
    pub per_second: u64,
    pub burst: u64,
}

impl RateLimiter {
    /// Counting starts afresh only if the limits differ.
    pub fn set(&self, limits: &RateLimits) {
        if self.0.load().as_ref().is_none_or(|rates| rates.limits != *limits) {
            let now = Instant::now();
            let table = Table { rested_at: HashMap::new(), others: now, next_sweep: now }.into();
            let rates = Rates { limits: limits.clone(), hasher: RandomState::new(), table };
            self.0.store((*limits != RateLimits::default()).then(|| Arc::new(rates)));
        }
    }

    /// Counts one request. One that is refused is not counted.
    pub fn admit(&self, principal: &Principal) -> Result<(), Excess> {
        self.0.load().as_ref().map_or(Ok(()), |rates| rates.admit(principal, Instant::now()))
    }
}

impl Rates {
    fn admit(&self, principal: &Principal, now: Instant) -> Result<(), Excess> {
        let (caller, RateLimits { default, keys, users }) =
            (principal.parent.as_deref().unwrap_or(principal), &self.limits);
        let (arn, key) = match caller.kind {
            PrincipalKind::Anonymous => return Ok(()),
            PrincipalKind::Root | PrincipalKind::User => (caller.arn(), Some(caller.name.as_str())),
            PrincipalKind::AssumedRole | PrincipalKind::Federated => (caller.arn(), None),
        };
        let has_name = caller.kind == PrincipalKind::User && caller.account == Some(AccountId::FIRST);
        let mut names = [arn].into_iter().chain(arn.rsplit('/').next().filter(|_| has_name));
        let (rule, key, rate) = if let Some((name, rate)) = key.and_then(|key| keys.get_key_value(key)) {
            (["keys.", name], key, rate)
        } else if let Some((name, rate)) = names.find_map(|name| users.get_key_value(name)) {
            (["users.", name], None, rate)
        } else {
            // Users make service accounts at will, so theirs share one limit.
            (["default", ""], key.filter(|_| !caller.is_derived), default)
        };
        let Some(per_second) = rate.per_second else { return Ok(()) };
        let (burst, id) = (rate.burst.unwrap_or(per_second), self.hasher.hash_one((arn, key)));
        let step = 1_000_000_000 / per_second;
        let [step, credit] = [step, step * (burst - 1)].map(Duration::from_nanos);
        if self.table.lock().take(id, now, step, credit) {
            return Ok(());
        }
        Err(Excess {
            rule: format!("rateLimits.{}", rule.concat()),
            caller: key.unwrap_or(arn).into(),
            per_second,
            burst,
        })
    }
}

impl Table {
    fn take(&mut self, id: u64, now: Instant, step: Duration, credit: Duration) -> bool {
        if self.rested_at.len() == RATED_CALLERS && now >= self.next_sweep {
            self.rested_at.retain(|_, rested_at| *rested_at > now);
            self.next_sweep = now + SWEEP_INTERVAL;
        }
        let has_room = self.rested_at.len() < RATED_CALLERS || self.rested_at.contains_key(&id);
        let rested_at = if has_room { self.rested_at.entry(id).or_insert(now) } else { &mut self.others };
        let is_within = *rested_at <= now + credit;
        if is_within {
            *rested_at = now.max(*rested_at) + step;
        }
        is_within
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(per_second: u64, burst: u64) -> Arc<Rates> {
        let (limiter, mut limits) = (RateLimiter::default(), RateLimits::default());
        (limits.default.per_second, limits.default.burst) = (Some(per_second), Some(burst));
        limiter.set(&limits);
        limiter.0.load_full().unwrap()
    }

    #[test]
    fn a_caller_gets_its_burst_and_then_its_rate_however_often_it_is_refused() {
        let (rates, caller, start) = (rates(10, 4), Principal::root(AccountId::FIRST, "key"), Instant::now());
        let admitted = |ms| (0..50).filter(|_| rates.admit(&caller, start + Duration::from_millis(ms)).is_ok()).count();
        assert_eq!([0, 99, 100, 300, 60_000].map(admitted), [4, 0, 1, 2, 4]);
    }

    #[test]
    fn callers_past_the_table_share_one_limit_until_others_have_rested() {
        let (rates, start) = (rates(1, 1), Instant::now());
        let admits = |key: usize, time| rates.admit(&Principal::root(AccountId::FIRST, &key.to_string()), time).is_ok();
        assert_eq!((0..RATED_CALLERS + 100).filter(|&key| admits(key, start)).count(), RATED_CALLERS + 1);
        assert_eq!(rates.table.lock().rested_at.len(), RATED_CALLERS);
        assert!((RATED_CALLERS..RATED_CALLERS + 100).all(|key| admits(key, start + 2 * SWEEP_INTERVAL)));
        assert_eq!(rates.table.lock().rested_at.len(), 100);
    }
}
