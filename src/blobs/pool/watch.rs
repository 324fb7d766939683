//! Takes out drives that hang or vanish, takes them back when they work again, and keeps their labels recent.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::open::{Found, look};
use super::{DriveSet, PoolLabel, Term};
use crate::blobs::drive::write_file;
use crate::limits::{DRIVE_DEADLINE, DRIVE_PATIENCE};

const INTERVAL: Duration = Duration::from_secs(1);

impl DriveSet {
    /// The first of these never waits for a drive, since it is what ends the waits of the others.
    pub async fn watch(&self) -> Infallible {
        let hung = async {
            loop {
                sleep(INTERVAL).await;
                self.take_out_hung();
            }
        };
        let rest = async {
            let mut probes = BTreeMap::new();
            loop {
                self.take_out_vanished().await;
                self.take_back(&mut probes).await;
                self.refresh_labels().await;
                sleep(INTERVAL).await;
            }
        };
        tokio::select! { never = hung => never, never = rest => never }
    }

    fn take_out_hung(&self) {
        let drives = self.drives_in();
        let waits: Vec<Duration> = drives.iter().map(|drive| drive.busy_for().unwrap_or_default()).collect();
        // If more are slow than the pool can do without, then taking them out would only turn waits into errors.
        let slow = waits.iter().filter(|&&wait| wait > DRIVE_PATIENCE / 2).count();
        let limit =
            if drives.len() - slow >= self.state().roster.needed_to_start() { DRIVE_PATIENCE } else { DRIVE_DEADLINE };
        for (drive, wait) in drives.iter().zip(waits).filter(|&(_, wait)| wait > limit) {
            drive.take_out(format!("it has not answered for {} s", wait.as_secs()));
        }
    }

    pub(super) async fn take_out_vanished(&self) {
        join_all(self.drives_in().iter().map(async |drive| {
            let (path, id, space) = (drive.path.clone(), drive.id, drive.space.clone());
            if let Ok(Err(error)) =
                drive.promptly(move || PoolLabel::confirm(&path, id).and_then(|()| space.measure())).await
            {
                drive.blame(&error);
            }
        }))
        .await;
    }

    /// A path has one probe at a time, since a probe of a hung drive never ends.
    async fn take_back(&self, probes: &mut BTreeMap<PathBuf, JoinHandle<Found>>) {
        // A command that labels a drive holds the term too, so no probe from before it is taken for news.
        let mut term = self.term.lock().await;
        let vacant: Vec<PathBuf> = {
            let state = self.state();
            let unlisted = state.roster.members.iter().filter(|member| !member.is_listed).map(|member| &member.path);
            let is_vacant = |path: &&PathBuf| !state.drives.values().any(|drive| drive.is_in() && drive.path == **path);
            self.listed.iter().chain(unlisted).filter(is_vacant).cloned().collect()
        };
        probes.retain(|path, _| vacant.contains(path));
        for path in vacant {
            let found = match probes.remove(&path) {
                Some(probe) if probe.is_finished() => probe.await.unwrap_or_else(|panic| Err(panic.into())),
                Some(probe) => {
                    probes.insert(path.clone(), probe);
                    Err(anyhow!("it does not answer"))
                }
                None => {
                    probes.insert(path.clone(), tokio::task::spawn_blocking(move || probe(&path)));
                    continue;
                }
            };
            let found = found.and_then(|found| {
                found.iter().try_for_each(|(_, label)| self.check_returning(label, &mut term)).map(|()| found)
            });
            if self.admit(path.clone(), found) {
                tracing::info!(drive = %path.display(), "a drive is back");
                self.changed.send_replace(());
            }
        }
    }

    /// A start with too few drives for a write can have found an old roster, which must not overwrite a later one.
    fn check_returning(&self, label: &PoolLabel, term: &mut Term) -> anyhow::Result<()> {
        if !self.owns(label) {
            return Ok(());
        } else if !term.is_promised {
            term.number = term.number.max(label.promised + 1);
            if label.roster.epoch > self.state().roster.epoch {
                tracing::error!(pool = self.name, "a drive has a later roster than those that the start found");
                self.outdated.cancel();
            }
        }
        ensure!(
            !self.outdated.is_cancelled() && label.roster.epoch <= (term.number, term.changes),
            "it has a later roster"
        );
        Ok(())
    }

    async fn refresh_labels(&self) {
        let mut term = self.term.lock().await;
        // With too few drives this changes nothing, and the next round tries again.
        if self.amend_in(&mut term, |_| {}).await.is_err() {
            return;
        }
        let (roster, group) = (self.state().roster.clone(), self.noted_group());
        join_all(self.drives_in().iter().map(async |drive| {
            let is_mirror = roster.mirrors.iter().any(|mirror| mirror.drive == drive.number);
            let labelled = *drive.labelled.lock();
            if labelled.is_none() {
                self.write_vitals(drive).await;
            }
            if labelled.is_none_or(|(epoch, noted)| epoch != roster.epoch || (is_mirror && noted != group)) {
                self.relabel(drive, &term, &roster).await;
            }
        }))
        .await;
    }
}

/// A drive that can be read but not written stays out. A full one can still be read from, and deleted from.
fn probe(path: &Path) -> Found {
    let found = look(path)?;
    if let Some((drive, _)) = found.as_ref().filter(|(drive, _)| drive.space().has_room(0).unwrap_or(true)) {
        let file = path.join("probe");
        let tried = drive.make_folders().and_then(|()| write_file(&file, b"")).and_then(|()| fs::remove_file(&file));
        tried.context("it cannot be written to")?;
    }
    Ok(found)
}
