//! Joins what two sites know of one version. The result depends neither on the order nor on repeats.

use super::records::{HoldMark, Locks};
use crate::engine::Stamp;
use crate::engine::records::Version;
use crate::engine::settings::Mode;

impl Locks {
    pub fn of(version: &Version) -> Self {
        let noted = version.trail.as_ref().map(|trail| trail.holds.clone()).filter(|holds| !holds.is_empty());
        let Stamp { tick, site } = version.hold_stamp.unwrap_or(version.summary.stamp);
        let implied = |is_on| HoldMark { site, set: tick, released: if is_on { 0 } else { tick } };
        Self {
            retention: version.attributes.retention,
            retention_stamp: version.retention_stamp.unwrap_or(version.summary.stamp),
            holds: noted.unwrap_or_else(|| version.attributes.legal_hold.map(implied).into_iter().collect()),
        }
    }

    /// COMPLIANCE counts from its end, so it beats all that was set before then, and a shorter one of its own kind.
    fn rank(&self) -> (u64, Stamp) {
        let compliance = self.retention.filter(|retention| retention.mode == Mode::Compliance);
        let end = compliance.map_or(0, |retention| retention.until.0.max(0).cast_unsigned().saturating_mul(1000));
        (end.max(self.retention_stamp.tick), self.retention_stamp)
    }
}

impl Version {
    /// Comes before the change of a legal hold, which has this stamp.
    pub(in crate::engine) fn mark_hold(&mut self, is_on: bool, Stamp { tick, site }: Stamp) {
        let mut holds = Locks::of(self).holds;
        if !is_on {
            holds.iter_mut().for_each(|mark| mark.released = mark.set);
        }
        join_hold(&mut holds, HoldMark { site, set: tick, released: if is_on { 0 } else { tick } });
        self.trail.get_or_insert_default().holds = holds;
    }

    /// A stamp of its last legal hold or release, at whichever site.
    pub(in crate::engine) fn last_hold(&self) -> Option<Stamp> {
        Locks::of(self).holds.iter().map(|mark| Stamp { tick: mark.set, site: mark.site }).max()
    }

    pub(super) fn merge_locks(&mut self, other: &Locks) {
        let own = Locks::of(self);
        if other.rank() > own.rank() {
            (self.attributes.retention, self.retention_stamp) = (other.retention, Some(other.retention_stamp));
        }
        let mut holds = own.holds.clone();
        other.holds.iter().for_each(|&mark| join_hold(&mut holds, mark));
        if holds != own.holds {
            self.attributes.legal_hold = Some(holds.iter().any(|mark| mark.set > mark.released));
            self.trail.get_or_insert_default().holds = holds;
        }
    }

    /// Its bytes, its class and the wrapping of its key are each site's own.
    pub(super) fn merge(&mut self, other: &Self) {
        if other.tags_stamp > self.tags_stamp {
            (self.attributes.tags, self.tags_stamp) = (other.attributes.tags.clone(), other.tags_stamp);
        }
        if other.acl_stamp > self.acl_stamp {
            (self.attributes.acl, self.acl_stamp) = (other.attributes.acl.clone(), other.acl_stamp);
        }
        self.merge_locks(&Locks::of(other));
        if let Some(theirs) = other.trail.as_ref().filter(|_| other.outlived().is_some()) {
            let own = self.trail.get_or_insert_default();
            (own.outlived, own.revived) = (own.outlived.max(theirs.outlived), own.revived.max(theirs.revived));
        }
    }
}

fn join_hold(holds: &mut Vec<HoldMark>, mark: HoldMark) {
    match holds.binary_search_by_key(&mark.site, |own| own.site) {
        Ok(at) => {
            let own = holds[at];
            holds[at] = HoldMark { set: own.set.max(mark.set), released: own.released.max(mark.released), ..own };
        }
        Err(at) => holds.insert(at, mark),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::records::{Body, Summary};
    use crate::engine::settings::Retention;
    use crate::engine::{Attributes, Time};

    fn at(seconds: u64, site: u32) -> Stamp {
        Stamp { tick: seconds * 1_000_000, site }
    }

    fn fresh() -> Version {
        let summary = Summary { stamp: at(1, 1), ..Summary::placeholder(Time(0)) };
        Version::new(summary, Body::Empty, Attributes::default(), None)
    }

    fn held(mut version: Version, is_on: bool, stamp: Stamp) -> Version {
        version.mark_hold(is_on, stamp);
        (version.attributes.legal_hold, version.hold_stamp) = (Some(is_on), Some(stamp));
        version
    }

    fn retained(mode: Mode, until: i64, stamp: Stamp) -> Version {
        let mut version = Version { retention_stamp: Some(stamp), ..fresh() };
        version.attributes.retention = Some(Retention { mode, until: Time(until * 1000) });
        version
    }

    /// What both sites have once each has heard the other twice.
    fn joined(a: &Version, b: &Version) -> Attributes {
        let [ab, ba] = [(a, b), (b, a)].map(|(own, other)| {
            let mut own = own.clone();
            own.merge(other);
            own.merge(other);
            own.attributes
        });
        assert_eq!(ab, ba);
        ab
    }

    #[test]
    fn a_hold_wins_over_a_later_release_that_had_not_seen_it() {
        let first = held(fresh(), true, at(2, 1));
        let (released, unseen) = (held(first.clone(), false, at(9, 1)), held(first.clone(), true, at(3, 2)));
        assert_eq!(joined(&released, &first).legal_hold, Some(false));
        assert_eq!(joined(&released, &unseen).legal_hold, Some(true));
        assert_eq!(joined(&held(unseen.clone(), false, at(4, 3)), &unseen).legal_hold, Some(false));
    }

    #[test]
    fn a_hold_that_came_with_the_upload_can_be_released_elsewhere() {
        let mut born = fresh();
        born.attributes.legal_hold = Some(true);
        assert_eq!(joined(&born, &held(born.clone(), false, at(2, 2))).legal_hold, Some(false));
    }

    #[test]
    fn compliance_takes_the_later_date_and_yields_only_once_it_has_ended() {
        let long = retained(Mode::Compliance, 100, at(2, 1));
        for other in [retained(Mode::Compliance, 50, at(3, 2)), retained(Mode::Governance, 500, at(3, 2))] {
            assert_eq!(joined(&long, &other), long.attributes);
        }
        let afterwards = retained(Mode::Governance, 500, at(101, 2));
        assert_eq!(joined(&long, &afterwards), afterwards.attributes);
        let shortened = retained(Mode::Governance, 200, at(102, 1));
        assert_eq!(joined(&afterwards, &shortened), shortened.attributes);
    }
}
