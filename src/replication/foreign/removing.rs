//! What becomes, at the target, of a version that is gone here.

use super::attributes::{etag, set_legal_hold};
use super::courier::Courier;
use super::place::{unless_absent, version_id};
use super::records::{Attempt, Twin};
use crate::engine::Stamp;
use crate::engine::replica::{Subject, Tombstone};
use crate::replication::route::Failure;

impl Courier<'_> {
    /// Ends any upload of the version, and with `deletes` removes its twin.
    pub(super) async fn see_off(
        &self,
        stamp: Stamp,
        deletes: bool,
        tombstone: Option<Tombstone>,
    ) -> Result<(), Failure> {
        let ledger = self.ledger();
        let (twin, attempt) = ledger.read(stamp).await?;
        if let Some(attempt) = attempt.as_ref().filter(|attempt| !attempt.is_misnamed) {
            self.abort(attempt).await?;
            if deletes && let Some(id) = self.left_by(attempt).await? {
                self.remove(&id, tombstone.as_ref()).await?;
            }
        }
        match twin.as_ref().filter(|_| deletes) {
            Some(twin) => self.remove_twin(twin, tombstone.as_ref()).await?,
            None if attempt.is_none() => return Ok(()),
            None => {}
        }
        let forgotten = ledger.change(|batch| {
            batch.delete(ledger.attempt_row(stamp));
            // Otherwise it is gone already, or the debt of the deletion is still to come.
            if deletes {
                batch.delete(ledger.twin_row(stamp));
            }
        });
        Ok(forgotten.await?)
    }

    async fn left_by(&self, attempt: &Attempt) -> Result<Option<String>, Failure> {
        let id = match attempt.etag {
            None => self.place().current_marker().await?,
            sent => self.place().head(None).await?.filter(|theirs| etag(theirs) == sent).as_ref().and_then(version_id),
        };
        self.if_unclaimed(id).await
    }

    async fn remove_twin(&self, twin: &Twin, tombstone: Option<&Tombstone>) -> Result<(), Failure> {
        if let (Some(id), false) = (&twin.id, twin.is_marker) {
            return self.remove(id, tombstone).await;
        }
        let mut others = self.ledger().twins().await?;
        others.retain(|other| other.stamp != twin.stamp);
        match &twin.id {
            // Some targets make one marker of several in a row.
            Some(_) if others.iter().any(|other| other.id == twin.id) => Ok(()),
            Some(id) => self.remove(id, None).await,
            None if others.last().is_some_and(|last| last.stamp > twin.stamp) => Ok(()),
            // The target keeps no history of this key, so what lay below has to be put back.
            None => {
                if let Some(below) = others.last()
                    && let Subject::Live(mut object) = self.subject(below.stamp).await?
                {
                    self.send(&mut object, Some(below)).await?;
                } else if !twin.is_marker {
                    self.place().add_marker().await?;
                }
                Ok(())
            }
        }
    }

    /// The locks may have been lifted here too shortly before the deletion to have travelled.
    async fn remove(&self, id: &str, tombstone: Option<&Tombstone>) -> Result<(), Failure> {
        let place = self.place();
        if tombstone.is_some_and(|tombstone| !tombstone.locks.holds.is_empty()) {
            unless_absent(place.fetch(set_legal_hold(place, Some(id), false)).await)?;
        }
        let bypass = tombstone.is_some_and(|it| it.bypassed_governance || it.locks.retention_stamp != it.version);
        Ok(place.remove(id, bypass).await?)
    }
}
