//! Keeps as many mirrors as the pool's parity asks for, on drives that are staying and have room.
//!
//! A new mirror gets every group from its first moment, and the rows from before in steps between the groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::ensure;

use super::super::Writes;
use super::super::layout::LOG_PREFIX;
use super::super::view::View;
use super::Mirrors;
use super::mirror::Mirror;
use crate::blobs::pool::{Online, Role};
use crate::limits::KIB;
use crate::meta::{BULK, Key, MetaError, past_prefix};

const INTERVAL: Duration = Duration::from_secs(1);
/// A commit waits for at most one step.
const STEP_BYTES: usize = 1024 * KIB;

/// The next rows from `start`, and where the step after them starts.
fn step(view: &dyn View, start: &[u8]) -> Result<(Writes, Option<Key>), MetaError> {
    // A range stays within one keyspace.
    let borders = [LOG_PREFIX.to_vec(), past_prefix(LOG_PREFIX), vec![BULK], vec![BULK + 1], vec![u8::MAX]];
    let Some(end) = borders.into_iter().find(|border| border[..] > *start) else { return Ok((Vec::new(), None)) };
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for row in view.range(start, &end) {
        let (key, value) = row?;
        if bytes >= STEP_BYTES {
            return Ok((rows, Some(key.to_vec())));
        }
        bytes += key.len() + value.len();
        rows.push((key.to_vec(), Some(value)));
    }
    Ok((rows, Some(end)))
}

impl Mirrors {
    pub(super) async fn maintain(&self) -> Infallible {
        // A drive whose mirror has failed is the last to get another.
        let mut failures: BTreeMap<u32, u32> = BTreeMap::new();
        let (mut changes, mut cleared) = (self.set.changes(), None);
        loop {
            let lost: Vec<_> = self.current.write().extract_if(.., |mirror| !mirror.is_sound()).collect();
            lost.iter().for_each(|mirror| *failures.entry(mirror.drive.number).or_default() += 1);
            drop(lost);
            if let Some(mirrors) = self.settle().await {
                // While only one is left, the remains of the others may be worth more than their room.
                let epoch = Some(self.set.state().roster.epoch);
                if mirrors >= self.wanted().min(2) && std::mem::replace(&mut cleared, epoch) != epoch {
                    self.clear_old_mirrors().await;
                }
                if let Some(drive) = self.next_drive(&failures) {
                    match self.build(drive.clone()).await {
                        Ok(()) => continue,
                        Err(error) => {
                            tracing::error!(drive = %drive.path.display(), "cannot mirror the index: {error:#}")
                        }
                    }
                    (cleared, *self.writing.lock().await) = (None, None);
                    let count = failures.entry(drive.number).or_default();
                    tokio::time::sleep(INTERVAL * (*count).min(60)).await;
                    *count += 1;
                } else if self.shed_surplus() {
                    continue;
                }
            }
            tokio::select! {
                            () = tokio::time::sleep(INTERVAL) => {}
                            () = self.on_loss.notified() => {}
                            // A drive that is back may hold an old mirror.
            _ = changes.changed() => cleared = None,
                        }
        }
    }

    fn is_fit(&self, drive: &Online) -> bool {
        self.set.state().roster.role(drive.number) == Some(Role::Active) && drive.space.recent().above_floor > 0
    }

    fn next_drive(&self, failures: &BTreeMap<u32, u32>) -> Option<Arc<Online>> {
        let sound = self.sound();
        let lacks_fit = sound.iter().filter(|mirror| self.is_fit(&mirror.drive)).count() < self.wanted();
        // The headroom is an eighth of the index, and more.
        let size = 8 * sound.iter().map(|mirror| mirror.drive.space.index_headroom()).max()?;
        let usable: Vec<_> = self.set.state().usable().filter(|_| lacks_fit).cloned().collect();
        let free = usable.into_iter().filter(|drive| sound.iter().all(|mirror| mirror.drive.number != drive.number));
        // In place of a lost mirror any drive will do, since even a deletion needs two mirrors.
        let roomy = free.filter(|drive| match sound.len() < self.wanted() {
            true => drive.space.recent().free > size,
            false => drive.space.recent().above_floor > size,
        });
        roomy.min_by_key(|drive| (failures.get(&drive.number).copied(), Reverse(drive.space.recent().free >> 30)))
    }

    fn shed_surplus(&self) -> bool {
        let sound = self.sound();
        let worst = sound.iter().min_by_key(|mirror| self.is_fit(&mirror.drive));
        let Some(worst) = worst.filter(|_| sound.len() > self.wanted()) else { return false };
        self.current.write().retain(|mirror| !Arc::ptr_eq(mirror, worst));
        true
    }

    async fn build(&self, drive: Arc<Online>) -> anyhow::Result<()> {
        let mirror = Mirror::open(drive, self.new_folder(), self.engine, true).await?;
        *self.writing.lock().await = Some(mirror.clone());
        let mut next = Some(Key::new());
        while let Some(start) = next {
            let _no_group = self.writing.lock().await;
            let rows;
            (rows, next) = self.read(move |view| step(view, &start)).await?;
            if !rows.is_empty() {
                mirror.apply(rows).await;
            }
            ensure!(mirror.is_sound(), "a write has failed");
        }
        let mut learner = self.writing.lock().await;
        self.current.write().extend(learner.take());
        drop(learner);
        self.on_gain.send_replace(());
        tracing::info!(drive = %mirror.drive.path.display(), "the index has a new mirror");
        Ok(())
    }

    /// A failed engine may go on writing to its folder, so no name is used twice.
    pub(super) fn new_folder(&self) -> String {
        hex::encode(self.set.entropy().bytes::<8>())
    }

    async fn clear_old_mirrors(&self) {
        let named = self.set.state().roster.mirrors.clone();
        for drive in self.set.drives_in() {
            let kept = named.iter().find(|place| place.drive == drive.number).map(|place| place.folder.clone());
            let (index, space) = (drive.path.join("index"), drive.space.clone());
            let cleared = drive.at_length(move || -> io::Result<()> {
                for entry in fs::read_dir(index)? {
                    let entry = entry?;
                    if kept.as_deref() != entry.file_name().to_str() {
                        fs::remove_dir_all(entry.path())?;
                    }
                }
                if kept.is_none() { space.shed_ballast() } else { Ok(()) }
            });
            if let Ok(Err(error)) = cleared.await {
                tracing::warn!(drive = %drive.path.display(), %error, "cannot remove an old mirror of the index");
            }
        }
    }

    /// Reads all of every mirror, and has those replaced that are damaged.
    pub async fn verify(&self) {
        for mirror in self.sound() {
            let mut next = Some(Key::new());
            while let Some(start) = next.take() {
                match mirror.read(move |view| step(view, &start)).await {
                    Some(Ok((_, following))) => next = following,
                    Some(Err(error)) if self.sound().len() > 1 => mirror.fail(error),
                    Some(Err(error)) => tracing::error!(%error, "the last mirror of the index is damaged"),
                    None => {}
                }
            }
        }
    }
}
