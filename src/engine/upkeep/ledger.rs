//! Keeps the rows of locations, of bytes on each shelf, and of pieces to delete in step with each other.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::rows::{self, Location, Repair};
use crate::blobs::BlobName;
use crate::blobs::pool::DriveSet;
use crate::blobs::storage::{Piece, Shelf, Storage, Written};
use crate::engine::records::Blob;
use crate::engine::{Engine, Result, Time};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Read, Scan};

/// A PUT that was given up can still land in a remote store, so its name is deleted again this much later.
const LATE_PUT_MILLISECONDS: i64 = 15 * 60 * 1000;

/// Adds to `batch` where a blob is now. `old` is where it was.
pub fn record(blob: Blob, written: &Written, old: Option<&Location>, batch: &mut Batch) {
    let Some(placement) = written.placement.clone() else { return };
    if written.is_narrow || !written.lacking.is_empty() {
        let repair = Repair { bad: written.lacking.clone(), restripe: written.is_narrow };
        batch.put(rows::repair(&placement.pool, blob.name), &repair);
    }
    let new = Location { blob, placement };
    count(&new, 1, batch);
    old.into_iter().for_each(|old| let_go(old, &new.placement.pieces, batch));
    batch.put(rows::location(blob.name), &new);
}

fn count(Location { blob, placement }: &Location, sign: i64, batch: &mut Batch) {
    let size = placement.piece_size(blob.stored_size()).cast_signed();
    placement.pieces.iter().for_each(|piece| batch.add(rows::stored(&placement.shelf(piece)), sign * size));
}

fn let_go(old: &Location, kept: &[Piece], batch: &mut Batch) {
    count(old, -1, batch);
    for piece in old.placement.pieces.iter().filter(|piece| !kept.contains(piece)) {
        batch.put_raw(rows::trash(&old.placement.shelf(piece), rows::AT_ONCE, piece.name), None, Bytes::new());
    }
}

/// Adds to `batch` the deletion of a name that may have been written anywhere in the pool, and that the index never
/// took. Returns false, and adds nothing, if the pool is not in the config.
pub fn discard(storage: &Storage, pool: &str, name: BlobName, now: Time, batch: &mut Batch) -> bool {
    let shelves = storage.shelves(pool);
    for shelf in &shelves {
        batch.put_raw(rows::trash(shelf, rows::UNHELD, name), None, Bytes::new());
        if storage.drive_set(pool).is_err() {
            batch.put_raw(rows::trash(shelf, Time(now.0 + LATE_PUT_MILLISECONDS), name), None, Bytes::new());
        }
    }
    !shelves.is_empty()
}

impl Engine {
    /// Deletes the blobs that are in the data folder, and lists for the sweeper those that a backup needs and the
    /// pieces of the others. So a pool that is down holds up nothing else. It can be repeated.
    pub(in crate::engine) async fn delete_blobs(&self, names: &[BlobName]) -> Result<()> {
        let mut steps = names.chunks(BACKGROUND_STEP).peekable();
        while let Some(names) = steps.peek() {
            let found = self.meta.read(names.iter().map(|&name| Read::Get(rows::location(name))).collect()).await?;
            let mut batch = Batch::freeing_space();
            for row in found.iter().flatten() {
                batch.take(row);
                let_go(&row.record()?, &[], &mut batch);
            }
            let in_data_folder = names.iter().zip(&found).filter(|(_, rows)| rows.is_empty()).map(|(&name, _)| name);
            let unheld = self.spare_held(&Shelf::data_folder(), in_data_folder.collect(), &mut batch).await?;
            self.storage.data_folder().delete(unheld).await?;
            if batch.writes.is_empty() {
                steps.next();
            } else if self.commit(batch).await? {
                // A conflict would mean that a repair has just moved one of them.
                steps.next();
                self.signals.on_trash.send_replace(());
            }
        }
        Ok(())
    }

    /// The bytes of pieces on each shelf that has any, in the config or not.
    pub async fn stored_by_shelf(&self) -> Result<BTreeMap<Shelf, u64>> {
        let [rows] = self.meta.read_each([Read::Counters(vec![rows::STORED])]).await?;
        let known = rows.iter().filter_map(|row| Some((rows::shelf_in(&row.key)?, row)));
        known.map(|(shelf, row)| Ok((shelf, row.count()?.max(0).cast_unsigned()))).collect()
    }

    /// Why shards are left on the pool's drives that are leaving, if the last try was made under this roster.
    pub fn why_stuck(&self, set: &DriveSet) -> Option<String> {
        let (epoch, why) = self.signals.stuck.lock().get(&set.name).cloned()?;
        (epoch == set.state().roster.epoch).then_some(why)
    }

    /// Counts no further than `most`.
    pub async fn queued_repairs(&self, pool: &str, most: usize) -> Result<usize> {
        Ok(self.meta.scan(Scan::prefix(rows::repairs(pool), most)).await?.len())
    }
}
