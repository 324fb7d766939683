//! Decides what one version needs at the target, from what it is now and from what is known of its twin.

use http::HeaderMap;

use super::attributes::{amendments, is_copy_of};
use super::place::{Place, version_id};
use super::records::{Ledger, Twin};
use crate::engine::records::Version;
use crate::engine::replica::{Cause, Debt, Subject};
use crate::engine::{Object, ObjectKey, Stamp};
use crate::remotes::Call;
use crate::replication::limits::SMALL_BYTES;
use crate::replication::route::{Failure, Lane, Route};

/// Works on one key.
pub struct Courier<'c> {
    pub route: &'c Route,
    pub key: &'c ObjectKey,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// No version has changed its place at the target.
    Level,
    /// It has a new twin, which may have displaced others.
    Placed,
    /// Its bytes must go, and in the large lane.
    Large,
}

/// How the target stands to a version that has a twin.
pub enum Found {
    Missing,
    /// It is there, but not current as it is here.
    Buried,
    /// With the calls that would bring its tags and locks up to date.
    There(Vec<Call>),
}

impl Courier<'_> {
    pub fn place(&self) -> Place<'_> {
        Place { remote: &self.route.remote, bucket: self.route.link.bucket.as_str(), key: self.key.as_str() }
    }

    pub fn ledger(&self) -> Ledger<'_> {
        Ledger { meta: self.route.meta(), link: self.route.link.id, key: self.key }
    }

    pub async fn subject(&self, stamp: Stamp) -> Result<Subject, Failure> {
        Ok(self.route.engine().subject(&self.route.bucket, self.key, stamp).await?)
    }

    /// `debts` are all those of the version. With none, it is only sent again if it has been displaced.
    pub async fn settle(&self, stamp: Stamp, debts: &[Debt], lane: Lane) -> Result<Step, Failure> {
        let has = |causes: &[Cause]| debts.iter().any(|debt| causes.contains(&debt.cause));
        let mut object = match self.subject(stamp).await? {
            Subject::Live(object) => object,
            Subject::Gone(tombstone) => {
                return self.see_off(stamp, has(&[Cause::Deleted]), tombstone).await.map(|()| Step::Level);
            }
        };
        let is_walk = has(&[Cause::Surveyed, Cause::Repaired]);
        let twin = self.ledger().read(stamp).await?.0;
        match &twin {
            Some(twin) if twin.is_displaced => {}
            // One that is here after its deletion has been imported again.
            Some(_) if !is_walk && !has(&[Cause::Changed, Cause::Deleted]) => return Ok(Step::Level),
            Some(twin) if self.update(&object, twin, is_walk).await? => return Ok(Step::Level),
            None if debts.is_empty() => return Ok(Step::Level),
            None if has(&[Cause::Made]) => {}
            _ => {
                if let Some(adopted) = self.adopt(object.version(), twin.as_ref()).await? {
                    return match self.update(&object, &adopted, true).await? {
                        true => Ok(Step::Placed),
                        // It was not sent from here, so it is not removed either.
                        false => self.send_in(lane, &mut object, None).await,
                    };
                }
            }
        }
        self.send_in(lane, &mut object, twin.as_ref()).await
    }

    async fn send_in(&self, lane: Lane, object: &mut Object, old: Option<&Twin>) -> Result<Step, Failure> {
        if lane == Lane::Small && object.version().summary.size > SMALL_BYTES {
            return Ok(Step::Large);
        }
        self.send(object, old).await.map(|()| Step::Placed)
    }

    /// Brings the twin up to date. False if it takes a new one.
    pub async fn update(&self, object: &Object, twin: &Twin, is_walk: bool) -> Result<bool, Failure> {
        let Found::There(calls) = self.find(object.version(), twin, is_walk && object.is_current()).await? else {
            return Ok(false);
        };
        for call in calls {
            self.place().fetch(call).await?;
        }
        if is_walk {
            let (ledger, seen) = (self.ledger(), self.route.engine().now());
            ledger.change(|batch| batch.put(ledger.twin_row(twin.stamp), &Twin { seen, ..twin.clone() })).await?;
        }
        Ok(true)
    }

    pub async fn find(&self, version: &Version, twin: &Twin, must_be_current: bool) -> Result<Found, Failure> {
        let (place, id) = (self.place(), twin.id.as_deref());
        let is_overwritten = id.is_none() && !self.ledger().twins_after(twin.stamp).await?.is_empty();
        let calls = if is_overwritten || (twin.is_marker && self.has(twin).await?) {
            Vec::new()
        } else {
            let theirs = if twin.is_marker { None } else { place.head(id).await? };
            let Some(theirs) = theirs.filter(|theirs| is_copy_of(version, theirs)) else { return Ok(Found::Missing) };
            amendments(place, id, (version, &theirs), self.route.engine().now()).await?
        };
        let is_twin = |current: Option<HeaderMap>| match current {
            Some(current) => !twin.is_marker && version_id(&current) == twin.id,
            None => twin.is_marker,
        };
        Ok(if must_be_current && !is_twin(place.head(None).await?) { Found::Buried } else { Found::There(calls) })
    }

    /// Whether the target still has something under the twin's id.
    pub async fn has(&self, twin: &Twin) -> Result<bool, Failure> {
        Ok(match (twin.is_marker, twin.id.as_deref()) {
            (true, None) => true,
            (true, Some(id)) => self.place().versions().await?.markers.iter().any(|marker| marker.version_id == id),
            (false, id) => self.place().head(id).await?.is_some(),
        })
    }
}
