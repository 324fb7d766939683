//! When a rule makes a version or an upload due. As on AWS, an age in days is rounded up to the next midnight UTC.

use crate::engine::records::{Event, Version};
use crate::engine::settings::{Expiration, Filter, Lifecycle, Rule, StorageClass, When};
use crate::engine::{Tags, Time};
use crate::limits::TRANSITION_MINIMUM_BYTES;

const DAY: i64 = 24 * 60 * 60 * 1000;

pub(in crate::engine) fn midnight_after(time: Time, days: u32) -> Time {
    Time((time.0.div_euclid(DAY) + i64::from(days) + 1) * DAY)
}

/// Where a version stands among those of its key.
#[derive(Clone, Copy)]
pub(super) enum Standing {
    Current { is_alone: bool },
    Noncurrent { since: Time, newer: u32 },
}

impl Filter {
    fn covers_key(&self, key: &str) -> bool {
        key.starts_with(self.prefix.as_deref().unwrap_or_default())
    }

    fn covers(&self, size: u64, tags: &Tags) -> bool {
        self.tags.pairs().iter().all(|(key, value)| tags.get(key) == Some(value))
            && self.larger_than.is_none_or(|limit| size > limit)
            && self.smaller_than.is_none_or(|limit| size < limit)
    }
}

impl Lifecycle {
    fn rules_for<'l>(&'l self, key: &str) -> impl Iterator<Item = &'l Rule> {
        self.rules.iter().filter(move |rule| rule.is_enabled && rule.filter.covers_key(key))
    }

    /// The earliest time at which a rule could apply to a key that has just changed.
    pub(super) fn first_look(&self, key: &str, event: Option<Event>, now: Time) -> Option<Time> {
        let may_leave_marker =
            matches!(event, Some(Event::Deleted | Event::Expired | Event::MarkerCreated | Event::ExpiryMarkerCreated));
        let moves_now =
            |rule: &Rule| rule.transitions().iter().any(|it| matches!(it.when, When::Date(date) if date <= now));
        let look = |rule: &Rule| match rule.expiration {
            _ if moves_now(rule) => now,
            Some(Expiration::Date(date)) if date <= now => now,
            Some(Expiration::LoneMarkers(true)) if may_leave_marker => now,
            // Not after a user's delete, which may have brought back an old object that they want to copy.
            Some(Expiration::Days(_)) if event == Some(Event::Expired) => now,
            _ => midnight_after(now, 0),
        };
        self.rules_for(key).map(look).min()
    }

    /// When an object that is its key's current version expires, and by which rule.
    pub fn expiry(&self, key: &str, modified: Time, size: u64, tags: &Tags) -> Option<(Time, &Rule)> {
        self.earliest(key, |rule| match rule.expiration.filter(|_| rule.filter.covers(size, tags))? {
            Expiration::Days(days) => Some(midnight_after(modified, days)),
            Expiration::Date(date) => Some(date),
            Expiration::LoneMarkers(_) => None,
        })
    }

    /// When an upload is aborted, and by which rule.
    pub fn abortion(&self, key: &str, initiated: Time) -> Option<(Time, &Rule)> {
        self.earliest(key, |rule| Some(midnight_after(initiated, rule.abort_uploads_after_days?)))
    }

    pub(super) fn due(&self, key: &str, version: &Version, standing: Standing) -> Option<(Time, &Rule)> {
        let (summary, tags) = (&version.summary, &version.attributes.tags);
        let covers = |rule: &Rule| rule.filter.covers(summary.size, tags);
        match standing {
            Standing::Current { .. } if !summary.is_marker() => self.expiry(key, summary.modified, summary.size, tags),
            Standing::Current { is_alone } => {
                self.earliest(key, |rule| match rule.expiration.filter(|_| is_alone && covers(rule))? {
                    Expiration::LoneMarkers(removes) => removes.then_some(summary.modified),
                    Expiration::Days(days) => Some(midnight_after(summary.modified, days)),
                    Expiration::Date(_) => None,
                })
            }
            Standing::Noncurrent { since, newer } => self.earliest(key, |rule| {
                let expiration =
                    rule.noncurrent.filter(|expiration| covers(rule) && newer >= expiration.keep.unwrap_or(0))?;
                Some(midnight_after(since, expiration.days))
            }),
        }
    }

    /// Every transition that applies to the version, now or later: when, by which rule, and to which class.
    pub(super) fn transitions<'l>(
        &'l self,
        key: &str,
        version: &Version,
        standing: Standing,
    ) -> impl Iterator<Item = (Time, &'l Rule, StorageClass)> {
        let summary = &version.summary;
        let covers = |rule: &&Rule| !summary.is_marker() && rule.filter.covers(summary.size, &version.attributes.tags);
        let all =
            self.rules_for(key).filter(covers).flat_map(|rule| rule.transitions().iter().map(move |it| (rule, it)));
        all.filter_map(move |(rule, transition)| {
            let time = match (transition.when, standing) {
                (When::Days(days), Standing::Current { .. }) => midnight_after(summary.modified, days),
                (When::Date(date), Standing::Current { .. }) => date,
                (When::Noncurrent { days, keep }, Standing::Noncurrent { since, newer })
                    if newer >= keep.unwrap_or(0) =>
                {
                    midnight_after(since, days)
                }
                _ => return None,
            };
            let class = transition.class;
            (summary.class.leads_to(class) && summary.size >= self.smallest_moved(rule, class))
                .then_some((time, rule, class))
        })
    }

    /// A rule's own bound on the size, of either kind, takes the place of the default one.
    fn smallest_moved(&self, rule: &Rule, class: StorageClass) -> u64 {
        let varies = self.transition_minimum.as_deref() == Some(Self::MINIMUMS[1]);
        let is_bounded = rule.filter.larger_than.or(rule.filter.smaller_than).is_some();
        if is_bounded || (varies && class.is_archive()) { 0 } else { TRANSITION_MINIMUM_BYTES }
    }

    fn earliest(&self, key: &str, due: impl Fn(&Rule) -> Option<Time>) -> Option<(Time, &Rule)> {
        self.rules_for(key).filter_map(|rule| Some((due(rule)?, rule))).min_by_key(|&(time, _)| time)
    }
}
