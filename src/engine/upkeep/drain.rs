//! The drain: moves all blobs of a pool, or of the data folder, to another pool. Their objects do not change.
//!
//! It goes round until a whole round finds nothing more that it can move.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::rows::{self, LOCATIONS, Location, Pass};
use crate::blobs::storage::{DATA_FOLDER, Destination, Shelf};
use crate::engine::keys::{self, Table};
use crate::engine::manifest::Walk;
use crate::engine::records::{Blob, Body, Part, Version};
use crate::engine::settings::StorageClass;
use crate::engine::{Engine, Error, Result};
use crate::limits::CONCURRENT_REPAIRS;
use crate::meta::{Batch, Row, Scan};

const ROWS_PER_STEP: usize = 64;
const SWEEP_CHECK: Duration = Duration::from_millis(200);
/// A blob in the data folder has no row of its own, so it is found through its owner. In the order of their keys.
const OWNERS: [u8; 3] = [Table::Current as u8, keys::PARTS, Table::Older as u8];

/// What became of the blobs of one row.
#[derive(Default)]
struct Tally {
    moved: u64,
    bytes: u64,
    failed: u64,
    /// Whether a blob was moved, or changed hands while it was copied.
    was_busy: bool,
}

impl Engine {
    /// Refuses a drain that could never end.
    pub fn check_drain(&self, from: &str, to: &str) -> Result<()> {
        let refuse = |why: String| Err(Error::InvalidRequest(why));
        let is_unknown = |pool: &&str| !self.storage.pools().contains_key(*pool);
        if let Some(pool) = [from].into_iter().filter(|&from| from != DATA_FOLDER).chain([to]).find(is_unknown) {
            return refuse(format!("The config has no pool named {pool}."));
        } else if from == to {
            return refuse("A pool cannot be drained into itself.".into());
        }
        let goes_there = |class: &StorageClass| {
            self.storage.destination(class.name()).is_some_and(|it| it.pool.as_deref().unwrap_or(DATA_FOLDER) == from)
        };
        match StorageClass::ALL.iter().copied().find(goes_there) {
            Some(class) => refuse(format!(
                "New objects of the class {} still go there. Map the class to another pool, restart, and try again.",
                class.name()
            )),
            None => Ok(()),
        }
    }

    /// Returns whether there is more to do.
    pub(super) async fn drain_next(self: &Arc<Self>, pass: &mut Pass) -> Result<bool> {
        let Some(drain) = &mut pass.drain else { return Ok(false) };
        if let Err(error) = self.check_drain(&drain.from, &drain.to) {
            tracing::warn!(%error, "the config has changed, so the drain stops");
            pass.was_stopped = true;
            return Ok(false);
        }
        let mut rows = Vec::new();
        for &table in if drain.from == DATA_FOLDER { &OWNERS[..] } else { &[LOCATIONS] } {
            if rows.is_empty() {
                rows = self.meta.scan(Scan::prefix(vec![table], ROWS_PER_STEP).after(&pass.cursor)).await?;
            }
        }
        let Some(last) = rows.last() else {
            let goes_round = std::mem::take(&mut drain.was_busy);
            if goes_round {
                (pass.cursor, pass.failed) = (Vec::new(), 0);
            } else if drain.from == DATA_FOLDER {
                self.await_empty_data_folder().await?;
            }
            return Ok(goes_round);
        };
        pass.cursor = last.key.to_vec();
        let (from, to) = (drain.from.clone(), Destination { pool: Some(drain.to.clone()), is_reduced: false });
        let drained =
            stream::iter(rows).map(|row| self.drain_row(row, &from, &to)).buffer_unordered(CONCURRENT_REPAIRS);
        for tally in drained.collect::<Vec<_>>().await {
            let Tally { moved, bytes, failed, was_busy } = tally?;
            (pass.repaired, pass.bytes, pass.failed) =
                (pass.repaired + moved, pass.bytes + bytes, pass.failed + failed);
            drain.was_busy |= was_busy;
        }
        Ok(true)
    }

    /// A start that finds files there keeps other gateways out.
    async fn await_empty_data_folder(&self) -> Result<()> {
        while !self.meta.scan(Scan::prefix(rows::trash_on(&Shelf::data_folder()), 1)).await?.is_empty() {
            tokio::time::sleep(SWEEP_CHECK).await;
        }
        Ok(())
    }

    async fn drain_row(self: &Arc<Self>, row: Row, from: &str, to: &Destination) -> Result<Tally> {
        let mut tally = Tally::default();
        let (blobs, old) = match row.key[0] {
            LOCATIONS => {
                let old = Some(row.record::<Location>()?).filter(|old| old.placement.pool == from);
                (Vec::from_iter(old.as_ref().map(|old| old.blob)), old)
            }
            _ => (self.blobs_in_data_folder(&row).await?, None),
        };
        for blob in blobs {
            match self.relocate(blob, &row, old.as_ref(), to).await {
                Ok(true) => (tally.moved, tally.bytes) = (tally.moved + 1, tally.bytes + blob.stored_size()),
                Ok(false) => return Ok(Tally { was_busy: true, ..tally }),
                Err(error @ Error::Unavailable) => return Err(error),
                Err(_) if self.meta.get(row.key.to_vec()).await?.is_none_or(|now| now.revision != row.revision) => {
                    return Ok(Tally { was_busy: true, ..tally });
                }
                Err(error) => {
                    tracing::warn!(blob = %blob.name, %error, "cannot move a blob");
                    tally.failed += 1;
                }
            }
        }
        Ok(Tally { was_busy: tally.moved > 0, ..tally })
    }

    async fn blobs_in_data_folder(&self, owner: &Row) -> Result<Vec<Blob>> {
        let mut blobs = Vec::new();
        if owner.key[0] == keys::PARTS {
            blobs.push(owner.record::<Part>()?.blob);
        } else if let Body::Manifest(id) = owner.record::<Version>()?.body
            && let Some(head) = self.meta.get(keys::body(id)).await?
        {
            Walk::new(self.meta.clone(), id, Some(&head))?.append_blobs(&mut blobs).await?;
        }
        let mut here = Vec::new();
        for blob in blobs {
            here.extend(self.placement(blob.name).await?.is_none().then_some(blob));
        }
        Ok(here)
    }

    /// Commits only while `row` stands, which keeps the blob from being collected or moved by anything else.
    async fn relocate(
        self: &Arc<Self>,
        blob: Blob,
        row: &Row,
        old: Option<&Location>,
        to: &Destination,
    ) -> Result<bool> {
        let (copy, mut batch) = (self.copy_blob(blob, to).await?, Batch::freeing_space());
        batch.check_row(row);
        copy.stand_in_for(blob, old, &mut batch);
        if let Some(old) = old {
            batch.delete(rows::repair(&old.placement.pool, blob.name));
        } else {
            batch.check(rows::location(blob.name), None);
            batch.put_raw(rows::trash(&Shelf::data_folder(), rows::AT_ONCE, blob.name), None, Bytes::new());
        }
        let is_moved = self.commit(batch).await?;
        if is_moved {
            copy.committed();
            self.signals.on_trash.send_replace(());
        }
        Ok(is_moved)
    }
}
