//! A hold puts off the deletion of every blob and piece that its backup may name.
//!
//! It is committed before the backup's snapshot is taken. Whoever deletes reads the holds after learning that the
//! index has let go of the name, and so sees the hold of every backup that still has it. A deletion is put off once,
//! to the end of the longest of them: no later backup can have that name.

use bytes::Bytes;
use minicbor::{Decode, Encode};

use crate::blobs::BlobName;
use crate::blobs::storage::Shelf;
use crate::engine::upkeep::rows;
use crate::engine::{Engine, Result, Time, keys};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Key, Row, Scan, records};

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Hold {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub taken: Time,
    #[n(2)]
    pub until: Time,
    /// Of the process that took the backup.
    #[n(3)]
    pub run: u64,
    /// The serials of that run from here on were reserved after the snapshot. `None` until the backup is whole.
    #[n(4)]
    pub first_unneeded: Option<u64>,
}

records!(Hold => 1);

impl Hold {
    /// The `first_unneeded` of a backup that was restored. Its hold stands in for backups that the index does not know.
    pub(super) const RESTORED: Option<u64> = Some(u64::MAX);

    pub fn key(&self) -> Key {
        [&[keys::HOLDS], &self.id.to_be_bytes()[..]].concat()
    }
}

impl Engine {
    /// Oldest first, with those that have run out since the last backup began.
    pub async fn holds(&self) -> Result<Vec<Hold>> {
        let rows = self.meta.scan(Scan::prefix(vec![keys::HOLDS], usize::MAX)).await?;
        let mut holds = rows.iter().map(Row::record).collect::<Result<Vec<Hold>, _>>()?;
        holds.sort_by_key(|hold| hold.taken);
        Ok(holds)
    }

    /// When the newest backup that was finished began.
    pub async fn last_backup(&self) -> Result<Option<Time>> {
        Ok(self.holds().await?.iter().rfind(|hold| hold.first_unneeded.is_some()).map(|hold| hold.taken))
    }

    /// Since when there has been none, if the schedule has missed two.
    pub async fn backups_missed_since(&self) -> Result<Option<Time>> {
        let Some(schedule) = &self.storage.settings.backup else { return Ok(None) };
        let since = self.last_backup().await?.unwrap_or(self.started);
        Ok((i128::from(self.now().0 - since.0) > 2 * schedule.every.as_millis().cast_signed()).then_some(since))
    }

    /// Returns the names that may be deleted now, and adds the later deletion of the others to `batch`.
    pub(in crate::engine) async fn spare_held(
        &self,
        shelf: &Shelf,
        mut names: Vec<BlobName>,
        batch: &mut Batch,
    ) -> Result<Vec<BlobName>> {
        let (holds, now) = (if names.is_empty() { Vec::new() } else { self.holds().await? }, self.now());
        names.retain(|&name| {
            let until = self.last_need(&holds, name).filter(|&until| until > now);
            until.inspect(|&until| batch.put_raw(rows::trash(shelf, until, name), None, Bytes::new())).is_none()
        });
        Ok(names)
    }

    fn last_need(&self, holds: &[Hold], name: BlobName) -> Option<Time> {
        holds.iter().filter(|hold| self.may_need(hold, name)).map(|hold| hold.until).max()
    }

    fn may_need(&self, hold: &Hold, name: BlobName) -> bool {
        if name.run == hold.run {
            hold.first_unneeded.is_none_or(|first| name.serial < first)
        } else {
            // An embedded index has one process at a time, so this one began after the other's backup.
            name.run != self.run || self.is_shared()
        }
    }

    /// Until when, at the least, backups need something on a shelf that the index no longer names anything on.
    /// `can_sweep` says whether the deletions that are due there can go ahead.
    pub(in crate::engine) async fn held_until(&self, shelf: &Shelf, can_sweep: bool) -> Result<Option<Time>> {
        let (mut holds, now) = (self.holds().await?, self.now());
        holds.retain(|hold| hold.until > now);
        if holds.is_empty() {
            return Ok(None);
        }
        let from = rows::trash_from(shelf, if can_sweep { rows::AT_ONCE } else { Time(now.0 + 1) });
        let waiting = self.meta.scan(Scan::prefix(rows::trash_on(shelf), 1).from(from)).await?;
        let restored = holds.iter().filter(|hold| hold.first_unneeded == Hold::RESTORED).map(|hold| hold.until);
        Ok(waiting.iter().map(|row| rows::due(&row.key)).chain(restored).max())
    }

    /// Ends a hold early, and has what waited for it wait for the other holds. Returns whether there was one.
    pub async fn release_hold(&self, id: u64) -> Result<bool> {
        let Some(hold) = self.holds().await?.into_iter().find(|hold| hold.id == id) else { return Ok(false) };
        let mut batch = Batch::freeing_space();
        batch.delete(hold.key());
        self.commit(batch).await?;
        // A hold that ends later than a deletion is due did not need that name, or began after it was let go.
        let mut others = self.holds().await?;
        others.retain(|other| other.until <= hold.until || other.first_unneeded == Hold::RESTORED);
        let pools = self.storage.places();
        for shelf in pools.flat_map(|pool| self.storage.shelves(pool)).collect::<Vec<_>>() {
            let mut scan = Scan::prefix(rows::trash_from(&shelf, hold.until), BACKGROUND_STEP);
            while let waiting @ [.., last] = &self.meta.scan(scan.clone()).await?[..] {
                let mut batch = Batch::freeing_space();
                for (row, name) in waiting.iter().filter_map(|row| Some((row, rows::last_name_in(&row.key)?))) {
                    let until = self.last_need(&others, name).unwrap_or(rows::UNHELD);
                    if until != hold.until {
                        batch.delete(row.key.to_vec());
                        batch.put_raw(rows::trash(&shelf, until, name), None, Bytes::new());
                    }
                }
                self.commit(batch).await?;
                scan = scan.after(&last.key);
            }
        }
        self.signals.on_trash.send_replace(());
        Ok(true)
    }
}
