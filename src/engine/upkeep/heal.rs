//! The heal: looks for each shard's file, and rebuilds those that are missing or have the wrong size.

use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::rows::{LOCATIONS, Location, Pass, Repair};
use crate::engine::{Engine, Result};
use crate::limits::CONCURRENT_REPAIRS;
use crate::meta::{Row, Scan};

const BLOBS_PER_STEP: usize = 256;

impl Engine {
    /// Returns whether more blobs follow.
    pub(super) async fn heal_next(self: &Arc<Self>, pass: &mut Pass) -> Result<bool> {
        let rows = self.meta.scan(Scan::prefix(vec![LOCATIONS], BLOBS_PER_STEP).after(&pass.cursor)).await?;
        let Some(last) = rows.last() else { return Ok(false) };
        pass.cursor = last.key.to_vec();
        let mut locations = rows.iter().map(Row::record).collect::<Result<Vec<Location>, _>>()?;
        locations.retain(|location| location.placement.code.is_some());
        let restripe = pass.is_extended;
        let heals = stream::iter(locations).map(async |location| (self.heal(&location, restripe).await, location));
        let mut healed = heals.buffer_unordered(CONCURRENT_REPAIRS);
        while let Some((result, Location { blob, placement })) = healed.next().await {
            pass.checked += 1;
            pass.bytes += placement.piece_size(blob.stored_size()) * placement.pieces.len() as u64;
            match result {
                Ok(was_changed) => pass.repaired += u64::from(was_changed),
                Err(error) => {
                    pass.failed += 1;
                    tracing::warn!(blob = %blob.name, %error, "cannot repair a blob");
                }
            }
        }
        Ok(true)
    }

    async fn heal(self: &Arc<Self>, Location { blob, placement }: &Location, restripe: bool) -> Result<bool> {
        let (set, size) = (self.storage.drive_set(&placement.pool)?, placement.piece_size(blob.stored_size()));
        let looked_at = join_all(placement.pieces.iter().map(async |&piece| {
            let drive = set.online(piece.drive)?;
            let files = drive.files.clone();
            let found = drive.read(move || files.size(piece.name)).await;
            (found.ok() != Some(size) && drive.is_in()).then_some(piece)
        }));
        let order = Repair { bad: looked_at.await.into_iter().flatten().collect(), restripe };
        self.repair_or_queue(&placement.pool, blob.name, &order).await
    }
}
