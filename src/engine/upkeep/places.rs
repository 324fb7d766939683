//! Remembers where each pool is, so that blank drives or a mistyped address are not taken for it.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;

use super::rows::{self, LOCATIONS, Location};
use crate::blobs::storage::Access;
use crate::config::PoolSettings;
use crate::engine::{Engine, Result};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Meta, Row, Scan};

/// Blobs that are tried at a pool's new address, in case some were lost at the old one.
const SAMPLES: usize = 3;

/// Whether a pool of drives with this name has been laid out.
pub async fn is_pool_known(meta: &(dyn Meta + 'static), name: &str) -> Result<bool> {
    Ok(meta.get(rows::pool(name)).await?.is_some_and(|row| row.value.is_empty()))
}

/// A pool of drives has the empty address.
pub async fn note_pool(meta: &dyn Meta, name: &str, address: &str) -> Result<()> {
    let mut batch = Batch::freeing_space();
    batch.put_raw(rows::pool(name), None, Bytes::copy_from_slice(address.as_bytes()));
    crate::engine::commit(meta, batch).await.map(drop)
}

impl Engine {
    /// Accepts a new address for a remote pool only if the pool's blobs are there. With none, it calls no store.
    pub async fn confirm_pools(self: &Arc<Self>) -> anyhow::Result<()> {
        let stored = self.stored_by_shelf().await?;
        let is_used = |pool: &str| stored.keys().any(|shelf| shelf.pool == pool);
        let mut absent: Vec<_> =
            stored.keys().map(|shelf| &shelf.pool).filter(|pool| !self.storage.pools().contains_key(*pool)).collect();
        absent.dedup();
        absent.into_iter().for_each(|pool| tracing::warn!(pool, "a pool that holds objects is not in the config"));

        for (name, pool) in &self.storage.settings.pools {
            let PoolSettings::Remote(remote) = pool else { continue };
            let address = format!("{} at {}", remote.url, remote.endpoint.as_deref().unwrap_or("its cloud"));
            let known =
                self.meta.get(rows::pool(name)).await?.map(|row| String::from_utf8_lossy(&row.value).into_owned());
            match known {
                Some(known) if known == address => continue,
                Some(known) if is_used(name) => self.find_a_blob(name).await.with_context(|| {
                    let known = if known.is_empty() { "a pool of drives" } else { &known };
                    format!("pools.{name} was {known}, and its objects cannot be found in {address}; correct it, or give the new place another name")
                })?,
                _ => {}
            }
            note_pool(&*self.meta, name, &address).await?;
        }
        Ok(())
    }

    async fn find_a_blob(self: &Arc<Self>, pool: &str) -> Result<()> {
        let (mut scan, mut samples) = (Scan::prefix(vec![LOCATIONS], BACKGROUND_STEP), Vec::new());
        while samples.len() < SAMPLES
            && let rows @ [.., last] = &self.meta.scan(scan.clone()).await?[..]
        {
            let locations = rows.iter().map(Row::record).collect::<Result<Vec<Location>, _>>()?;
            samples.extend(locations.into_iter().filter(|location| location.placement.pool == pool));
            scan = scan.after(&last.key);
        }
        let mut outcome = Ok(());
        for Location { blob, .. } in samples.into_iter().take(SAMPLES) {
            outcome = async { self.open_blob(blob, Access::Direct).await?.verified().next().await.map(drop) }.await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
