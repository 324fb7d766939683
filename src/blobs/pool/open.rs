//! Finds a pool's drives at the start, or lays out a new pool. With too few drives it refuses, and changes nothing.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use parking_lot::RwLock;
use uuid::Uuid;

use super::{DriveSet, Online, PoolLabel, Roster, Term, new_id};
use crate::ambient::Entropy;
use crate::blobs::drive::{Drive, create_folder};
use crate::config::Parities;
use crate::limits::DRIVE_PATIENCE;

pub(super) const BLANK: &str = "it is blank, or not mounted";

/// What is known of a pool from outside its drives.
#[derive(Clone, Copy)]
pub struct Expected {
    pub store: Option<Uuid>,
    /// Whether blank drives may be taken for a pool that was never used.
    pub may_be_new: bool,
    /// Whether the operator has accepted that too many drives are gone, and that their roster may be an old one.
    pub may_lack_drives: bool,
}

/// What a path holds. `None` if it is blank or does not exist.
pub(super) type Found = Result<Option<(Drive, PoolLabel)>>;

/// Writes nothing to a folder that has no label.
pub(super) fn look(path: &Path) -> Found {
    let Some(label) = PoolLabel::read(path)? else {
        ensure!(Drive::holds_nothing(path)?, "it has no label, but it holds data");
        return Ok(None);
    };
    Ok(Some((Drive::lock(path)?, label)))
}

async fn look_at_all(paths: Vec<PathBuf>) -> Vec<(PathBuf, Found)> {
    join_all(paths.into_iter().map(async |path| {
        let task = tokio::task::spawn_blocking({
            let path = path.clone();
            move || look(&path)
        });
        match tokio::time::timeout(DRIVE_PATIENCE, task).await {
            Ok(found) => (path, found.unwrap_or_else(|panic| Err(panic.into()))),
            Err(_) => (path, Err(anyhow!("it does not answer"))),
        }
    }))
    .await
}

fn labels(found: &[(PathBuf, Found)]) -> impl Iterator<Item = &PoolLabel> {
    found.iter().filter_map(|(_, found)| Some(&found.as_ref().ok()?.as_ref()?.1))
}

impl DriveSet {
    /// A new pool is not formed until its opener has amended its roster to say so.
    pub async fn open(
        name: &str,
        listed: &[PathBuf],
        parities: Parities,
        expected: Expected,
        entropy: Arc<dyn Entropy>,
    ) -> Result<Arc<Self>> {
        let mut found = look_at_all(listed.to_vec()).await;
        let is_unused =
            |found: &Found| found.as_ref().is_ok_and(|found| found.iter().all(|(_, label)| !label.roster.is_formed));
        let is_new = expected.may_be_new && found.iter().all(|(_, found)| is_unused(found));
        let commonest = labels(&found).map(|label| label.store).filter(|_| !is_new);
        let commonest = commonest.max_by_key(|&store| labels(&found).filter(|label| label.store == store).count());
        let set = Arc::new(Self {
            name: name.into(),
            store: expected.store.or(commonest).unwrap_or_else(|| new_id(&*entropy)),
            parities,
            listed: listed.to_vec(),
            state: RwLock::default(),
            term: Term { number: 1, is_promised: false, changes: 0 }.into(),
            is_settled: false.into(),
            group: 0.into(),
            needs_heal: false.into(),
            outdated: Default::default(),
            changed: tokio::sync::watch::Sender::new(()),
            vitals: RwLock::default(),
            entropy,
        });
        if is_new {
            drop(found);
            set.lay_out().await?;
            return Ok(set);
        }

        let newest = |found: &[(PathBuf, Found)]| {
            let own = labels(found).filter(|label| set.owns(label));
            own.map(|label| &label.roster).max_by_key(|roster| roster.epoch).cloned().unwrap_or_default()
        };
        let unlisted = newest(&found).members.into_iter().filter(|member| !member.is_listed).map(|member| member.path);
        found.extend(look_at_all(unlisted.filter(|path| !listed.contains(path)).collect()).await);
        set.state.write().roster = newest(&found);
        let mut term = set.term.lock().await;
        for label in labels(&found).filter(|label| set.owns(label)) {
            term.number = term.number.max(label.promised + 1);
            set.note_group(label.group);
        }
        drop(term);
        found.into_iter().for_each(|(path, found)| _ = set.admit(path, found));
        set.check_quorum(expected.may_lack_drives)?;
        set.state()
            .strays
            .iter()
            .for_each(|(path, why)| tracing::warn!(drive = %path.display(), why, "a drive is not in use"));
        for drive in set.drives_in().iter().filter(|drive| !listed.contains(&drive.path)) {
            tracing::warn!(drive = %drive.path.display(), "add this drive to pools.{name}.drives in the config");
        }
        Ok(set)
    }

    async fn lay_out(&self) -> Result<()> {
        let (term, mut roster) = (self.term.lock().await, Roster::default());
        for path in &self.listed {
            let id = new_id(&*self.entropy);
            let number = roster.enrol(id, path.clone(), true);
            let drive = format(path, &self.label(id, &term, &roster))?;
            self.state.write().drives.insert(number, Online::new(drive, number, id, self.changed.clone()));
        }
        self.state.write().roster = roster;
        tracing::info!(pool = self.name, drives = self.listed.len(), "made a new pool");
        Ok(())
    }

    pub(super) fn owns(&self, label: &PoolLabel) -> bool {
        label.store == self.store && label.pool == self.name
    }

    /// Takes in the drive at `path` if it is a member that is not in. Returns whether it did.
    pub(super) fn admit(&self, path: PathBuf, found: Found) -> bool {
        let mut state = self.state.write();
        let judged = found.and_then(|found| {
            let (drive, label) = found.context(BLANK)?;
            ensure!(label.store == self.store, "it belongs to store {}, and this is store {}", label.store, self.store);
            ensure!(label.pool == self.name, "it belongs to the pool {}", label.pool);
            self.needs_heal.fetch_or(!drive.had_blobs, Ordering::Relaxed);
            let member = state.roster.members.iter().find(|member| member.id == label.drive);
            let number = member.context("it is no longer one of the pool's drives")?.number;
            match state.drives.get(&number) {
                Some(twin) if twin.is_in() => bail!("it is a copy of {}", twin.path.display()),
                // What it was asked to write could still land on top of newer labels.
                Some(old) if old.busy_for().is_some() => bail!("it does not answer"),
                _ => Ok(Online::new(drive, number, label.drive, self.changed.clone())),
            }
        });
        match judged {
            Ok(drive) => {
                state.strays.remove(&path);
                state.drives.insert(drive.number, drive);
                true
            }
            Err(error) => {
                state.strays.insert(path, format!("{error:#}"));
                false
            }
        }
    }

    fn check_quorum(&self, may_lack_drives: bool) -> Result<()> {
        let (state, name) = (self.state(), &self.name);
        let (roster, present) = (&state.roster, state.voters_in(&state.roster));
        let mut message = match roster.is_formed {
            true if may_lack_drives || present >= roster.needed_to_start() => return Ok(()),
            true => format!(
                "the pool {name} needs {} of its {} drives to start, and only {present} are here",
                roster.needed_to_start(),
                roster.voters().count()
            ),
            false => {
                format!("none of the drives of the pool {name} is here, and a new pool cannot be made in their place")
            }
        };
        message += "; nothing was changed. Mount the drives, or correct their paths in the config. If they are gone for good, --accept-lost-drives serves what is left";
        state.strays.iter().try_for_each(|(path, why)| write!(message, "\n  {}: {why}", path.display()))?;
        bail!(message)
    }
}

/// Labels a drive, whatever it holds.
pub(super) fn format(path: &Path, label: &PoolLabel) -> Result<Drive> {
    let laid_out = || -> Result<Drive> {
        create_folder(path)?;
        let drive = Drive::lock(path)?;
        label.write(path)?;
        drive.make_folders()?;
        Ok(drive)
    };
    laid_out().with_context(|| format!("cannot use the drive {}", path.display()))
}
