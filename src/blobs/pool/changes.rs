//! What an operator can do to a pool: add a drive, replace one, and drain one. The engine then moves the shards.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

use super::open::{format, look};
use super::{DriveSet, Epoch, Member, Online, PoolLabel, Role, State, new_id};
use crate::blobs::BlobError;
use crate::blobs::drive::{LABEL_FILE, SECRETS};
use crate::limits::{DRIVE_DEADLINE, LISTED_DRIVES};

impl State {
    /// `name` is a number or a path. Of two members with one path, it means the newer.
    pub fn find(&self, name: &str) -> Option<&Member> {
        let is_meant = |member: &&Member| member.number.to_string() == name || member.path == Path::new(name);
        self.roster.members.iter().rfind(is_meant)
    }
}

impl DriveSet {
    pub fn lists(&self, path: &Path) -> bool {
        self.listed.iter().any(|listed| listed == path)
    }

    /// Returns the drive's number.
    pub async fn add(&self, path: PathBuf) -> Result<u32> {
        ensure!(self.state().roster.voters().count() < LISTED_DRIVES, "a pool has at most {LISTED_DRIVES} drives");
        let was_there = self.state().roster.voters().any(|member| member.path == path);
        ensure!(!was_there, "{} is one of the pool's drives; if it is blank now, replace it", path.display());
        self.take_on(path, None).await
    }

    /// Puts the blank drive at `path` in the place of one that is out: `old`, or the one that was at that path, or
    /// the only one. Returns the numbers of the old drive and of the new.
    pub async fn replace(&self, path: PathBuf, old: Option<&str>) -> Result<(u32, u32)> {
        let old = {
            let state = self.state();
            let out: Vec<&Member> =
                state.roster.voters().filter(|member| state.online(member.number).is_none()).collect();
            match (old, state.roster.voters().find(|member| member.path == path), &out[..]) {
                (Some(name), ..) => state.find(name).with_context(|| format!("the pool has no drive {name}"))?.number,
                (None, Some(member), _) | (None, None, &[member]) => member.number,
                (None, None, []) => bail!("no drive of the pool is out; to make the pool larger, add the drive"),
                (None, None, _) => bail!("several drives are out; name the one that this drive replaces"),
            }
        };
        Ok((old, self.take_on(path, Some(old)).await?))
    }

    async fn take_on(&self, path: PathBuf, old: Option<u32>) -> Result<u32> {
        ensure!(path.is_absolute(), "{} is not an absolute path on the server", path.display());
        self.take_out_vanished().await;
        if let Some(old) = old {
            ensure!(self.online(old).is_none(), "drive {old} is working; add the new drive, and then drain this one");
            ensure!(self.state().roster.role(old) != Some(Role::Replaced), "drive {old} has been replaced already");
        }
        // The label comes first and names no member yet, so a slow drive holds up no other change.
        let id = new_id(&*self.entropy);
        let term = self.term.lock().await;
        let label = self.label(id, &term, &self.state().roster);
        drop(term);
        let formatting = tokio::task::spawn_blocking(move || {
            let unusable = || format!("cannot use the drive {}", path.display());
            let inside = path.ancestors().skip(1).find(|folder| folder.join(LABEL_FILE).exists());
            ensure!(inside.is_none(), "{}: it is inside another drive", unusable());
            // One whose earlier enrolment was cut short has a label, and nothing else.
            if let Some((drive, found)) = look(&path).with_context(unusable)? {
                let is_unused = found.store == label.store && drive.holds_no_files()?;
                let is_member = label.roster.members.iter().any(|member| member.id == found.drive);
                ensure!(is_unused && !is_member, "{}: it has a label, so it is not blank", unusable());
            }
            format(&path, &label)
        });
        let drive =
            tokio::time::timeout(DRIVE_DEADLINE, formatting).await.context("the drive does not answer")???;

        let mut term = self.term.lock().await;
        let (path, number) = (drive.root().to_owned(), self.state().roster.last_number + 1);
        let drive = Online::new(drive, number, id, self.changed.clone());
        self.write_vitals(&drive).await;
        self.state.write().drives.insert(number, drive);
        let amended = self.amend_in(&mut term, |roster| {
            roster.enrol(id, path.clone(), false);
            old.into_iter().for_each(|old| roster.set_role(old, Role::Replaced));
        });
        if let Err(error) = amended.await {
            self.state.write().drives.remove(&number);
            return Err(error.into());
        }
        self.state.write().strays.remove(&path);
        tracing::info!(pool = self.name, drive = %path.display(), replaces = old, "a drive was added");
        Ok(number)
    }

    /// Fails if the pool cannot do without this drive.
    pub fn check_drain(&self, number: u32) -> Result<()> {
        let roster = &self.state().roster;
        ensure!(roster.role(number) != Some(Role::Replaced), "drive {number} has been replaced, and leaves by itself");
        let rest = roster.active().filter(|member| member.number != number).count();
        let parity = usize::from(self.parities.standard.unwrap_or(0)).max(1).min(roster.parity);
        let needed = (2 * parity).max(1);
        ensure!(
            rest >= needed,
            "the pool needs {needed} drives for EC:{parity}, and {rest} would be left; add a drive first"
        );
        Ok(())
    }

    pub async fn set_draining(&self, number: u32, is_draining: bool) -> Result<()> {
        let mut term = self.term.lock().await;
        if is_draining {
            self.check_drain(number)?;
        } else {
            ensure!(self.state().roster.role(number) == Some(Role::Draining), "drive {number} is not being drained");
        }
        let role = if is_draining { Role::Draining } else { Role::Active };
        Ok(self.amend_in(&mut term, |roster| roster.set_role(number, role)).await?)
    }

    /// Takes drives that hold no shard off the roster, and leaves them blank. Returns which: none that mirrors the
    /// index, and none at all if the roster is no longer that of `epoch`, since they may have taken shards again.
    pub async fn retire(&self, numbers: &[u32], epoch: Epoch) -> Result<Vec<u32>, BlobError> {
        let mut term = self.term.lock().await;
        let roster = self.state().roster.clone();
        let is_free =
            |number: &u32| roster.epoch == epoch && roster.mirrors.iter().all(|mirror| mirror.drive != *number);
        let numbers: Vec<u32> = numbers.iter().copied().filter(is_free).collect();
        if !numbers.is_empty() {
            self.amend_in(&mut term, |roster| roster.members.retain(|member| !numbers.contains(&member.number)))
                .await?;
            tracing::info!(pool = self.name, drives = ?numbers, "drives have left the pool");
        }
        let drives: Vec<_> = numbers.iter().filter_map(|number| self.state.write().drives.remove(number)).collect();
        drop(term);
        for drive in drives.iter().filter(|drive| drive.is_in()) {
            let (path, id) = (drive.path.clone(), drive.id);
            let wiped = drive.at_length(move || PoolLabel::confirm(&path, id).and_then(|()| wipe(&path)));
            if let Err(error) = wiped.await.flatten() {
                tracing::warn!(drive = %drive.path.display(), %error, "cannot empty a drive that has left its pool");
            }
            drive.release();
        }
        Ok(numbers)
    }
}

/// Removes only what stowd puts on a drive.
fn wipe(root: &Path) -> io::Result<()> {
    for name in ["blobs", "index", SECRETS, "ballast", "lock", LABEL_FILE] {
        let path = root.join(name);
        match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
