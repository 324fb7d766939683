//! The three walks through a bucket: the plan, the carrying, and the verification.

use std::cell::Cell;

use anyhow::{Context, Result};
use futures_util::{TryStreamExt, stream};
use http::{Method, StatusCode};
use serde::Serialize;

use super::description::{Description, set};
use super::history::{History, Listed, Place, Walk, look_up};
use super::lane::{Lane, is_outage, refusal};
use super::transfer::{Transfer, adopting, has_same_bytes, revise};
use super::{Import, Progress};
use crate::client::Error;
use crate::engine::VersionId;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// At the source, with delete markers.
    pub versions: u64,
    pub bytes: u64,
    pub to_copy: u64,
    pub transfer_bytes: u64,
    pub only_at_target: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub identical: u64,
    pub different: u64,
    /// Written at the source since the import began.
    pub newer: u64,
    pub only_at_target: u64,
}

/// The version is no longer at the source as it was listed, or is at the target already.
fn is_overtaken(error: &anyhow::Error) -> bool {
    refusal(error).is_some_and(|it| {
        it.status == StatusCode::PRECONDITION_FAILED
            || (it.status == StatusCode::NOT_FOUND && it.code != "NoSuchBucket")
    })
}

fn change<T: Copy>(cell: &Cell<T>, change: impl FnOnce(&mut T)) {
    let mut value = cell.get();
    change(&mut value);
    cell.set(value);
}

impl Import {
    async fn walk(&self, bucket: &str, visit: impl AsyncFn(&mut Lane, &History) -> Result<()>) -> Result<()> {
        let walk = Walk::new(Lane::new(&self.source, &self.target), bucket);
        let keys = stream::try_unfold(walk, async |mut walk| Ok(walk.next().await?.map(|history| (history, walk))));
        let visit = &visit;
        let in_lane = |history| async move { self.in_lane(async |lane| visit(lane, &history).await).await };
        keys.try_for_each_concurrent(self.options.parallel, in_lane).await
    }

    /// One version's failure is for the report. An outage ends the run.
    fn excuse(&self, place: Place<'_>, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if is_outage(&error) => return Err(error).with_context(|| format!("at {place}")),
            // The verification finds what this leaves.
            Err(error) if is_overtaken(&error) => {}
            Err(error) => self.report.fail(place, error),
            Ok(()) => {}
        }
        Ok(())
    }

    pub async fn plan(&self, bucket: &str, progress: &dyn Progress) -> Result<Plan> {
        let plan = Cell::new(Plan::default());
        let count = async |_: &mut Lane, history: &History| {
            change(&plan, |plan| {
                for version in &history.source {
                    let is_missing = u64::from(history.lacks(version));
                    (plan.versions, plan.bytes) = (plan.versions + 1, plan.bytes + version.size);
                    plan.to_copy += is_missing;
                    plan.transfer_bytes += is_missing * version.size;
                }
                plan.only_at_target += history.only_at_target().count() as u64;
            });
            progress.advance(history.source.len() as u64, 0);
            Ok(())
        };
        self.walk(bucket, count).await.map(|()| plan.get())
    }

    pub async fn carry(&self, bucket: &str, progress: &dyn Progress) -> Result<()> {
        if !self.in_lane(async |lane| self.prepare_bucket(lane, bucket).await).await? {
            return Ok(());
        }
        self.walk(bucket, async |lane, history| self.carry_key(lane, bucket, history, progress).await).await?;
        self.in_lane(async |lane| self.carry_settings(lane, bucket).await).await
    }

    async fn carry_key(&self, lane: &mut Lane, bucket: &str, history: &History, progress: &dyn Progress) -> Result<()> {
        let (key, report) = (history.key.as_str(), &self.report);
        for version in &history.source {
            let (place, mut rest) = (Place { bucket, key, version }, 0);
            if history.lacks(version) {
                let mut transfer = Transfer { lane, place, report, progress, counted: Cell::new(0) };
                self.excuse(place, transfer.run().await)?;
                rest = version.size.saturating_sub(transfer.counted.get());
                self.note_changes(bucket, version);
            } else if !version.is_marker {
                self.excuse(place, revise(lane, place).await)?;
            }
            progress.advance(1, rest);
        }
        if self.options.prunes && history.only_at_target().next().is_some() {
            // The source is asked again, since it may have listed the key elsewhere or have got it since.
            let source = look_up(&mut lane.source, bucket, key, true).await?;
            for version in history.only_at_target().filter(|copy| source.iter().all(|it| it.id != copy.id)) {
                let place = Place { bucket, key, version };
                // MinIO does not list a key below one that is an object, and may pass a read on to this very target.
                match lane
                    .source
                    .find(set(place.at_source(Method::HEAD), "x-minio-source-proxy-request", "false")?)
                    .await
                {
                    Ok(None) => {}
                    Ok(Some(_)) | Err(Error::Refused(_)) => continue,
                    Err(error) => return Err(error.into()),
                }
                let deleted = lane.target.fetch(adopting(place, Method::DELETE)?).await;
                self.excuse(place, deleted.map(drop).context("it is gone at the source, and cannot be pruned"))?;
            }
        }
        Ok(())
    }

    fn note_changes(&self, bucket: &str, version: &Listed) {
        if !version.keeps_its_id() {
            self.report.note(format_args!("the version ids of {bucket}"), "they are not UUIDs, so each has got one");
        }
        if version.etag.is_some() && version.parsed_etag().is_none() {
            self.report.note(format_args!("the ETags of {bucket}"), "some are not of S3's form, so they are new");
        }
    }

    pub async fn verify(&self, bucket: &str, progress: &dyn Progress) -> Result<Verified> {
        let tally = Cell::new(Verified::default());
        let check = async |lane: &mut Lane, history: &History| {
            let mut reached = 0;
            for version in &history.source {
                let place = Place { bucket, key: &history.key, version };
                let difference = match self.difference(lane, place, history, &mut reached).await {
                    Err(error) if is_outage(&error) => return Err(error),
                    // It has been deleted or replaced since it was listed.
                    Err(error) if is_overtaken(&error) => continue,
                    difference => difference.unwrap_or_else(|error| Some(format!("it cannot be compared: {error:#}"))),
                };
                change(&tally, |tally| match difference {
                    None => tally.identical += 1,
                    Some(_) if self.is_newer(version) && history.awaits(version) => tally.newer += 1,
                    Some(why) => {
                        tally.different += 1;
                        self.report.fail(place, why);
                    }
                });
                progress.advance(1, 0);
            }
            // An id with a stamp was made by a stowd, and `null` may have been.
            let is_stale =
                |copy: &&Listed| copy.id != VersionId::Null && copy.id.stamp().is_none() && !self.is_newer(copy);
            let top =
                history.only_at_target().last().filter(|copy| history.target.last().is_some_and(|it| it.id == copy.id));
            if let Some(version) = top.filter(is_stale).filter(|_| !history.source.is_empty()) {
                let place = Place { bucket, key: &history.key, version };
                self.report.fail(place, "the source no longer has it, and it hides the current version; use --prune");
            }
            change(&tally, |tally| tally.only_at_target += history.only_at_target().count() as u64);
            Ok(())
        };
        self.walk(bucket, check).await.map(|()| tally.get())
    }

    fn is_newer(&self, version: &Listed) -> bool {
        self.options.excuses_newer && version.modified >= self.began
    }

    /// `reached` is the place at the target of the version before.
    async fn difference(
        &self,
        lane: &mut Lane,
        place: Place<'_>,
        history: &History,
        reached: &mut i64,
    ) -> Result<Option<String>> {
        let why = match history.copy_of(place.version) {
            None => "it is not at the target",
            Some(copy) if !place.version.is_copied_as(copy) => "the target has another size, ETag or time for it",
            Some(copy) if copy.tick < std::mem::replace(reached, copy.tick) => {
                "it stands in another order at the target"
            }
            Some(copy) if copy.is_marker => return Ok(None),
            Some(_) if self.options.compares_bytes && !has_same_bytes(lane, place).await? => "its bytes differ",
            Some(_) => {
                let theirs = Description::read(&mut lane.source, |method| place.at_source(method));
                let ours = Description::read(&mut lane.target, |method| place.at_target(method));
                return tokio::try_join!(theirs, ours).map(|(theirs, ours)| theirs.difference(&ours));
            }
        };
        Ok(Some(why.into()))
    }
}
