//! A pool of local drives: which belong to it, which are in, and how that changes.
//!
//! A drive is known by its label and not by its path. A folder with no label is never written to, except at the
//! pool's first start and on an operator's command, because an unmounted drive looks just like a blank one.

mod changes;
mod online;
mod open;
mod roster;
mod status;
mod vitals;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::online::Online;
pub use self::open::Expected;
pub use self::roster::{Epoch, Member, MirrorPlace, PoolLabel, Role, Roster};
pub use self::status::DriveStatus;
use super::BlobError;
use super::drive::FORMAT;
use crate::ambient::Entropy;
use crate::config::Parities;

pub struct DriveSet {
    pub name: String,
    pub store: Uuid,
    pub parities: Parities,
    /// The paths in the config.
    listed: Vec<PathBuf>,
    state: RwLock<State>,
    /// Held while labels are written.
    term: tokio::sync::Mutex<Term>,
    /// Whether enough labels are known to hold `state.roster` and none a later one.
    is_settled: AtomicBool,
    group: AtomicU64,
    /// Set when a drive comes back without its shards.
    needs_heal: AtomicBool,
    outdated: CancellationToken,
    changed: tokio::sync::watch::Sender<()>,
    vitals: RwLock<BTreeMap<&'static str, Vec<u8>>>,
    entropy: Arc<dyn Entropy>,
}

#[derive(Default)]
pub struct State {
    pub roster: Roster,
    /// By number. Those that were taken out stay until they are back.
    drives: BTreeMap<u32, Arc<Online>>,
    /// Why a path holds none of the pool's drives.
    strays: BTreeMap<PathBuf, String>,
    /// By number. A write holds a copy until it is committed or given up.
    leases: Mutex<BTreeMap<u32, Weak<()>>>,
}

struct Term {
    number: u64,
    is_promised: bool,
    changes: u64,
}

impl State {
    pub fn online(&self, number: u32) -> Option<&Arc<Online>> {
        self.drives.get(&number).filter(|drive| drive.is_in())
    }

    /// The drives that take new shards and mirrors.
    pub fn usable(&self) -> impl Iterator<Item = &Arc<Online>> {
        self.roster.active().filter_map(|member| self.online(member.number))
    }

    pub(super) fn lease(&self, number: u32) -> Arc<()> {
        let mut leases = self.leases.lock();
        let held = leases.entry(number).or_default();
        let lease = held.upgrade().unwrap_or_default();
        *held = Arc::downgrade(&lease);
        lease
    }

    /// Whether the drive may have shards that the index does not know yet.
    pub fn is_being_written(&self, number: u32) -> bool {
        self.leases.lock().get(&number).is_some_and(|lease| lease.strong_count() > 0)
    }

    fn all_in(&self) -> Vec<Arc<Online>> {
        self.drives.values().filter(|drive| drive.is_in()).cloned().collect()
    }

    fn voters_in(&self, roster: &Roster) -> usize {
        roster.voters().filter(|member| self.online(member.number).is_some()).count()
    }
}

impl DriveSet {
    /// Not to be held across a wait.
    pub fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub fn entropy(&self) -> &dyn Entropy {
        &*self.entropy
    }

    pub fn online(&self, number: u32) -> Option<Arc<Online>> {
        self.state().online(number).cloned()
    }

    pub fn drives_in(&self) -> Vec<Arc<Online>> {
        self.state().all_in()
    }

    /// Tells of every drive that comes or goes, and of every new roster.
    pub fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Returns if a drive turns up with a later roster than the start found. Only a new start can go by it.
    pub async fn outdated(&self) {
        self.outdated.cancelled().await;
    }

    /// True once after a drive has come back without its shards.
    pub fn take_need_of_heal(&self) -> bool {
        self.needs_heal.swap(false, Ordering::Relaxed)
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled.load(Ordering::Acquire)
    }

    /// Whether enough drives are in to write a roster.
    pub fn can_change(&self) -> bool {
        let state = self.state();
        state.voters_in(&state.roster) >= state.roster.needed_to_change()
    }

    /// A group that every mirror has committed, for the labels.
    pub fn note_group(&self, group: u64) {
        self.group.fetch_max(group, Ordering::Relaxed);
    }

    pub fn noted_group(&self) -> u64 {
        self.group.load(Ordering::Relaxed)
    }

    pub fn too_few_drives(&self) -> BlobError {
        BlobError::Unavailable(format!("Too many drives of the pool {} are out.", self.name))
    }

    /// Writes a changed roster. After a failure it is unknown which roster the next start will find.
    pub async fn amend(&self, change: impl FnOnce(&mut Roster)) -> Result<(), BlobError> {
        self.amend_in(&mut *self.term.lock().await, change).await
    }

    async fn amend_in(&self, term: &mut Term, change: impl FnOnce(&mut Roster)) -> Result<(), BlobError> {
        let present = self.state().roster.clone();
        let mut next = present.clone();
        change(&mut next);
        // Objects keep the parity that they were written with, so the pool's own does not fall with the config's.
        let voters = next.voters().count();
        next.parity = self.parities.of(voters, false).max(present.parity.min(voters / 2));
        for member in &mut next.members {
            if let Some(drive) = self.online(member.number) {
                (member.path, member.is_listed) = (drive.path.clone(), self.listed.contains(&drive.path));
            }
        }
        if next == present && self.is_settled() {
            return Ok(());
        } else if self.outdated.is_cancelled() || self.state().voters_in(&next) < next.needed_to_change() {
            return Err(self.too_few_drives());
        }

        self.is_settled.store(false, Ordering::Release);
        if !term.is_promised {
            self.publish(term, &present, &next).await?;
            term.is_promised = true;
        }
        term.changes += 1;
        next.epoch = (term.number, term.changes);
        self.publish(term, &next, &next).await?;
        self.state.write().roster = next;
        self.is_settled.store(true, Ordering::Release);
        self.changed.send_replace(());
        Ok(())
    }

    /// Labels every drive that is in. Fails unless enough of the voters in `quorum` took it.
    async fn publish(&self, term: &Term, roster: &Roster, quorum: &Roster) -> Result<(), BlobError> {
        let drives = self.drives_in();
        let written = join_all(drives.iter().map(|drive| self.relabel(drive, term, roster))).await;
        let votes = drives
            .iter()
            .zip(written)
            .filter(|(drive, is_written)| *is_written && quorum.voters().any(|member| member.number == drive.number));
        if votes.count() >= quorum.needed_to_change() { Ok(()) } else { Err(self.too_few_drives()) }
    }

    async fn relabel(&self, drive: &Online, term: &Term, roster: &Roster) -> bool {
        let (label, path) = (self.label(drive.id, term, roster), drive.path.clone());
        let written = (label.roster.epoch, label.group);
        let result = drive.promptly(move || PoolLabel::confirm(&path, label.drive).and_then(|()| label.write(&path)));
        let result = result.await.flatten().inspect_err(|error| drive.blame(error));
        *drive.labelled.lock() = result.is_ok().then_some(written);
        result.is_ok()
    }

    fn label(&self, drive: Uuid, term: &Term, roster: &Roster) -> PoolLabel {
        PoolLabel {
            format: FORMAT,
            store: self.store,
            pool: self.name.clone(),
            drive,
            promised: term.number,
            group: self.noted_group(),
            roster: roster.clone(),
        }
    }
}

fn new_id(entropy: &dyn Entropy) -> Uuid {
    uuid::Builder::from_random_bytes(entropy.bytes()).into_uuid()
}
