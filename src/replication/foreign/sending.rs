//! Gives a version a twin at the target: one that is there already, or else a new one.

use http::{Method, StatusCode};

use super::attributes::is_copy_of;
use super::courier::Courier;
use super::place::{Place, version_id};
use super::records::{Attempt, Twin};
use crate::engine::records::Version;
use crate::engine::{Error, Object, Stamp, settings};
use crate::kms::WrappedKey;
use crate::replication::route::Failure;

/// Follows a key whose name a target may change, in the name of the empty object that tries it.
const TRIAL_SUFFIX: &str = "/stowd-target-test";

impl Courier<'_> {
    /// Makes the version the target's current one, in place of its `old` twin.
    pub(super) async fn send(&self, object: &mut Object, old: Option<&Twin>) -> Result<(), Failure> {
        let summary = object.version().summary.clone();
        let earlier = self.ledger().read(summary.stamp).await?.1;
        let landed = match &earlier {
            Some(Attempt { is_misnamed: true, .. }) => return Err(misnamed()),
            Some(_) => self.unclaimed_current(object.version()).await?,
            None => None,
        };
        let id = match landed {
            Some(id) => Some(id),
            None => {
                self.unlock(object).await?;
                self.check_name(summary.stamp).await?;
                let mut attempt = earlier.clone().unwrap_or(Attempt {
                    etag: object.version().own_etag(),
                    upload: None,
                    is_misnamed: false,
                });
                match earlier {
                    None => self.note_attempt(summary.stamp, &attempt).await?,
                    Some(Attempt { upload: None, .. }) => self.abort(&attempt).await?,
                    Some(_) => {}
                }
                let sent = match object.version().own_etag() {
                    None => self.place().add_marker().await.map_err(Failure::from),
                    Some(etag) if etag.parts.is_some() => self.put_in_parts(object, &mut attempt).await,
                    Some(_) => self.put(object).await,
                };
                if matches!(sent, Err(Failure::Lasting(_))) && self.abort(&attempt).await.is_ok() {
                    self.forget_attempt(summary.stamp).await?;
                }
                sent?
            }
        };
        let twin = self.note_twin(object.version(), id, true).await?;
        if let Some(old) = old.and_then(|old| old.id.as_deref())
            && !self.ledger().claims(old).await?
            && let Err(error) = self.place().remove(old, false).await
        {
            tracing::debug!(%error, key = self.key.as_str(), "the earlier copy of a version stays at the target");
        }
        // It has the tags and locks that the version had at the first attempt.
        if earlier.is_some() && !twin.is_marker {
            self.update(object, &twin, false).await?;
        }
        Ok(())
    }

    /// The oldest version at the target that is like this one and is no other's twin, as after a rule was put back.
    pub(super) async fn adopt(&self, version: &Version, old: Option<&Twin>) -> Result<Option<Twin>, Failure> {
        // One that is there but buried is not to be swapped for an even older one.
        if let Some(old) = old.filter(|old| old.id.is_some())
            && self.has(old).await?
        {
            return Ok(None);
        }
        let (listing, twins) = (self.place().versions().await?, self.ledger().twins().await?);
        let is_marker = version.summary.is_marker();
        for listed in if is_marker { listing.markers } else { listing.objects }.into_iter().rev() {
            let id = listed.version_id;
            if listed.size != version.summary.size || twins.iter().any(|twin| twin.id.as_ref() == Some(&id)) {
                continue;
            }
            if is_marker || self.place().head(Some(&id)).await?.is_some_and(|theirs| is_copy_of(version, &theirs)) {
                return self.note_twin(version, Some(id).filter(|id| id != "null"), listed.is_latest).await.map(Some);
            }
        }
        Ok(None)
    }

    /// What an attempt whose answer was lost has left.
    async fn unclaimed_current(&self, version: &Version) -> Result<Option<String>, Failure> {
        let id = match version.summary.is_marker() {
            true => self.place().current_marker().await?,
            false => {
                let theirs = self.place().head(None).await?;
                theirs.filter(|theirs| is_copy_of(version, theirs)).as_ref().and_then(version_id)
            }
        };
        self.if_unclaimed(id).await
    }

    pub(super) async fn if_unclaimed(&self, id: Option<String>) -> Result<Option<String>, Failure> {
        match id {
            Some(id) if !self.ledger().claims(&id).await? => Ok(Some(id)),
            _ => Ok(None),
        }
    }

    async fn note_twin(&self, version: &Version, id: Option<String>, is_on_top: bool) -> Result<Twin, Failure> {
        let (ledger, stamp, is_marker) = (self.ledger(), version.summary.stamp, version.summary.is_marker());
        let twin =
            Twin { key: self.key.clone(), stamp, id, is_marker, is_displaced: false, seen: self.route.engine().now() };
        let below = if is_on_top { ledger.twins_after(stamp).await? } else { Vec::new() };
        let noted = ledger.change(|batch| {
            batch.put(ledger.twin_row(stamp), &twin);
            batch.delete(ledger.attempt_row(stamp));
            for newer in below.into_iter().filter(|newer| !newer.is_displaced) {
                batch.put(ledger.twin_row(newer.stamp), &Twin { is_displaced: true, ..newer });
            }
        });
        noted.await?;
        Ok(twin)
    }

    pub(super) async fn note_attempt(&self, stamp: Stamp, attempt: &Attempt) -> Result<(), Error> {
        self.ledger().change(|batch| batch.put(self.ledger().attempt_row(stamp), attempt)).await
    }

    async fn forget_attempt(&self, stamp: Stamp) -> Result<(), Error> {
        self.ledger().change(|batch| batch.delete(self.ledger().attempt_row(stamp))).await
    }

    async fn unlock(&self, object: &mut Object) -> Result<(), Failure> {
        let Some(envelope) = &object.version().attributes.encryption else { return Ok(()) };
        let Some(key_id) = envelope.key_id.clone().filter(|_| envelope.method != settings::Method::Customer) else {
            let why =
                "it is encrypted with a customer's key (SSE-C), and only another stowd can take it without the key";
            return Err(Failure::Lasting(why.into()));
        };
        let key = self.route.kms().unwrap(&WrappedKey { key_id, sealed: envelope.sealed.clone() }).await?;
        object.unlock(key);
        Ok(())
    }

    /// Some servers treat a key as a path, and would put `a/../b` in the place of `b`.
    async fn check_name(&self, stamp: Stamp) -> Result<(), Failure> {
        let key = self.key.as_str();
        let mut segments = key.strip_suffix('/').unwrap_or(key).split('/');
        if !key.contains('\\') && !segments.any(|segment| matches!(segment, "" | "." | "..")) {
            return Ok(());
        }
        let trial = Place { key: &[key.strip_suffix('/').unwrap_or(key), TRIAL_SUFFIX].concat(), ..self.place() };
        let id = version_id(trial.fetch(trial.call(Method::PUT, None).at_most_once()).await?.headers());
        let listed = trial.versions().await;
        let removed = trial.remove(id.as_deref().unwrap_or("null"), false).await;
        match listed {
            Ok(listing) if !listing.objects.is_empty() => return Ok(()),
            Err(error) if error.status() != Some(StatusCode::BAD_REQUEST) => return Err(error.into()),
            _ => {}
        }
        // The default retention of the target's bucket would keep one such object for every retry.
        if removed.is_err_and(|error| error.status().is_some_and(|status| status.is_client_error())) {
            self.note_attempt(stamp, &Attempt { etag: None, upload: None, is_misnamed: true }).await?;
        }
        Err(misnamed())
    }
}

fn misnamed() -> Failure {
    Failure::Lasting("the target would store it under another key".into())
}
