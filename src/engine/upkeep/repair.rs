//! Repairs one blob, and keeps the queue of those that wait for it.

use std::sync::Arc;

use super::ledger;
use super::rows::{self, Location, Repair};
use crate::blobs::BlobName;
use crate::blobs::erasure::ShardWriter;
use crate::blobs::storage::{Access, Piece};
use crate::engine::{Engine, Error, Result};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::Batch;

/// What became of a blob.
pub(super) struct Repaired {
    /// `None` if it has been deleted.
    pub location: Option<Location>,
    pub was_changed: bool,
}

impl Repaired {
    pub fn still_has(&self, is_meant: impl Fn(&Piece) -> bool) -> bool {
        self.location.iter().flat_map(|location| &location.placement.pieces).any(is_meant)
    }
}

impl Engine {
    /// Does what can be done now for the bad pieces, and for those on drives that are leaving.
    pub(super) async fn repair(self: &Arc<Self>, name: BlobName, order: &Repair) -> Result<Repaired> {
        for _ in 0..COMMIT_ATTEMPTS {
            let Some(row) = self.meta.get(rows::location(name)).await? else {
                return Ok(Repaired { location: None, was_changed: false });
            };
            let old: Location = row.record()?;
            let (blob, set) = (old.blob, self.storage.drive_set(&old.placement.pool)?.clone());
            let Some(plan) = set.plan_repair(&old.placement, blob.stored_size(), &order.bad, order.restripe)? else {
                return Ok(Repaired { location: Some(old), was_changed: false });
            };

            let mut frames = self.open_blob(blob, Access::Direct).await?.verified();
            frames.source.reported.clone_from(&order.bad);
            // A blob that cannot be read mostly shows it at once, and then nothing needs to be cleaned up.
            let mut next = frames.next().await?;
            let reservation = self.reservations.take(Some(&set.name)).await?;
            // In a task of its own, so that the name cannot be collected before the files exist.
            let created = tokio::spawn(async move {
                ShardWriter::create(set, reservation.name, plan).await.map(|writer| (reservation, writer))
            });
            let (reservation, mut writer) = created.await??;
            while let Some(bytes) = next {
                ((), next) = tokio::try_join!(async { Ok(writer.append(bytes).await?) }, frames.next())?;
            }
            let written = writer.finish().await?;

            let mut batch = Batch::freeing_space();
            batch.check_row(&row);
            reservation.redeem(&mut batch);
            ledger::record(blob, &written, Some(&old), &mut batch);
            if self.commit(batch).await? {
                reservation.committed();
                self.signals.on_trash.send_replace(());
                let location = written.placement.map(|placement| Location { blob, placement });
                return Ok(Repaired { location, was_changed: true });
            }
        }
        Err(Error::Contended)
    }

    /// Returns all that is queued for the blob, if any of these pieces is new to the queue.
    pub(super) async fn queue_repair(&self, pool: &str, blob: BlobName, bad: &[Piece]) -> Result<Option<Repair>> {
        for _ in 0..COMMIT_ATTEMPTS {
            let row = self.meta.get(rows::repair(pool, blob)).await?;
            let mut order: Repair = row.as_ref().map(|row| row.record()).transpose()?.unwrap_or_default();
            let new: Vec<Piece> = bad.iter().filter(|piece| !order.bad.contains(piece)).copied().collect();
            if new.is_empty() {
                return Ok(None);
            }
            order.bad.extend(new);
            let mut batch = Batch::freeing_space();
            batch.check(rows::repair(pool, blob), row.map(|row| row.revision));
            batch.put(rows::repair(pool, blob), &order);
            if self.commit(batch).await? {
                return Ok(Some(order));
            }
        }
        Err(Error::Contended)
    }

    /// Returns whether the blob was changed. Fails if it still has a bad piece, which then stays queued.
    pub(in crate::engine) async fn repair_or_queue(
        self: &Arc<Self>,
        pool: &str,
        blob: BlobName,
        order: &Repair,
    ) -> Result<bool> {
        let failure = match self.repair(blob, order).await {
            Ok(repaired) if !repaired.still_has(|piece| order.bad.contains(piece)) => return Ok(repaired.was_changed),
            Ok(_) => Error::StoreUnavailable(format!("No drive of the pool {pool} can take a repaired shard.")),
            Err(error) => error,
        };
        self.queue_repair(pool, blob, &order.bad).await?;
        Err(failure)
    }
}
