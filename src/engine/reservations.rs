//! Blob names are reserved in the index before use, so that no crash can leave a blob that nothing points to.
//!
//! A reservation ends in exactly one commit: the one that gives the blob an owner, or the one that revokes it and
//! logs the blob's deletion. Both check it, so revoking is safe even while the other commit is under way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::records::Change;
use super::upkeep::ledger;
use super::{Engine, Error, Result, Worker, keys};
use crate::blobs::BlobName;
use crate::blobs::storage::Pool;
use crate::limits::{BACKGROUND_STEP, NAMES_PER_RESERVATION};
use crate::meta::{Batch, Meta, Outcome, Read, Revision, Row, Scan};

/// Lets abandoned names gather, so that one commit serves many.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Reservations {
    meta: Arc<dyn Meta>,
    run: u64,
    fingerprint: String,
    next_serial: AtomicU64,
    /// By pool. The data folder has the empty name.
    unused: tokio::sync::Mutex<BTreeMap<String, (Range<u64>, Revision)>>,
    /// No longer than the list of names handed out since the last were revoked.
    abandoned: Mutex<Vec<BlobName>>,
    on_abandoned: Notify,
    is_stock_stale: AtomicBool,
}

impl Reservations {
    pub fn new(meta: Arc<dyn Meta>, run: u64, fingerprint: u64) -> Arc<Self> {
        let fingerprint = format!("{fingerprint:016x}");
        let (next_serial, unused, abandoned, on_abandoned, is_stock_stale) = Default::default();
        Arc::new(Self { meta, run, fingerprint, next_serial, unused, abandoned, on_abandoned, is_stock_stale })
    }

    /// For a blob in this pool, or in the data folder.
    pub async fn take(self: &Arc<Self>, pool: Option<&str>) -> Result<Reservation> {
        let (pool, by_pool) = (pool.unwrap_or_default(), &mut *self.unused.lock().await);
        if self.is_stock_stale.swap(false, Ordering::AcqRel) {
            self.abandon(std::mem::take(by_pool).into_values().flat_map(|(serials, _)| serials));
        }
        loop {
            if let Some((serials, revision)) = by_pool.get_mut(pool)
                && let Some(serial) = serials.next()
            {
                return Ok(Reservation {
                    owner: Some(self.clone()),
                    name: BlobName { run: self.run, serial },
                    revision: *revision,
                });
            }
            let first = self.next_serial.fetch_add(NAMES_PER_RESERVATION, Ordering::AcqRel);
            let fresh = first..first + NAMES_PER_RESERVATION;
            // A pool can have room when the index has next to none, and moving shards is a way to make more.
            let mut batch = Batch { frees_space: !pool.is_empty(), ..Batch::default() };
            let value = if pool.is_empty() { Bytes::new() } else { format!("{pool} {}", self.fingerprint).into() };
            for serial in fresh.clone() {
                batch.put_raw(keys::reservation(BlobName { run: self.run, serial }), None, value.clone());
            }
            let Outcome::Committed(revision) = self.meta.commit(batch).await? else { return Err(Error::Unavailable) };
            by_pool.insert(pool.into(), (fresh, revision));
        }
    }

    /// No name of this run has had it yet, nor any above it.
    pub fn next_serial(&self) -> u64 {
        self.next_serial.load(Ordering::Acquire)
    }

    fn abandon(&self, serials: impl IntoIterator<Item = u64>) {
        self.abandoned.lock().extend(serials.into_iter().map(|serial| BlobName { run: self.run, serial }));
        self.on_abandoned.notify_one();
    }

    /// Revokes the reservations of writes that this process gave up.
    pub async fn revoke_abandoned(&self, engine: &Engine) -> Result<()> {
        loop {
            let names: Vec<BlobName> = self.abandoned.lock().iter().take(BACKGROUND_STEP).copied().collect();
            if names.is_empty() {
                return Ok(());
            }
            let rows = self.meta.read(names.iter().map(|&name| Read::Get(keys::reservation(name))).collect()).await?;
            if self.revoke(engine, rows.iter().flatten()).await? {
                self.abandoned.lock().drain(..names.len());
            }
        }
    }

    /// Other gateways may have revoked the names that are in stock, so the next write reserves new ones.
    pub fn distrust_unused(&self) {
        self.is_stock_stale.store(true, Ordering::Release);
    }

    /// Revokes all that processes left which have ended, or lost their lease.
    pub async fn revoke_orphaned(&self, engine: &Engine) -> Result<()> {
        let mut scan = Scan::prefix(vec![keys::RESERVATIONS], BACKGROUND_STEP);
        loop {
            let rows = self.meta.scan(scan.clone()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            // After the rows, so that a gateway which has just joined is not taken for one that has gone.
            let (runs, _) = engine.company(0).await?;
            let is_orphaned = |row: &&Row| keys::name_in(&row.key).is_ok_and(|name| !runs.contains(&name.run));
            if self.revoke(engine, rows.iter().filter(is_orphaned)).await? {
                scan = scan.after(&last.key);
            }
        }
    }

    async fn revoke(&self, engine: &Engine, rows: impl Iterator<Item = &Row>) -> Result<bool> {
        let mut batch = Batch::freeing_space();
        for row in rows {
            let (name, value) = (keys::name_in(&row.key)?, String::from_utf8_lossy(&row.value));
            let (pool, fingerprint) = value.split_once(' ').unwrap_or_default();
            let is_remote = matches!(engine.storage.pools().get(pool), Some(Pool::Remote { .. }));
            if pool.is_empty() {
                batch.log(&Change::Discarded(name));
            } else if is_remote && fingerprint != self.fingerprint {
                // This store is a copy, and its original may have used the name since. A leak is the lesser harm.
            } else if !ledger::discard(&engine.storage, pool, name, engine.now(), &mut batch) {
                continue;
            }
            batch.take(row);
        }
        let is_done = batch.writes.is_empty() || matches!(self.meta.commit(batch).await?, Outcome::Committed(_));
        engine.signals.on_trash.send_replace(());
        Ok(is_done)
    }
}

/// For an index that has moved: makes what was reserved under the old fingerprint its own to collect.
pub async fn inherit_reservations(meta: &(dyn Meta + 'static), old: u64, new: u64) -> Result<()> {
    let (mut scan, old) = (Scan::prefix(vec![keys::RESERVATIONS], BACKGROUND_STEP), format!(" {old:016x}"));
    while let rows @ [.., last] = &meta.scan(scan.clone()).await?[..] {
        let mut batch = Batch::default();
        for row in rows {
            if let Some(pool) = String::from_utf8_lossy(&row.value).strip_suffix(&old) {
                batch.put_raw(row.key.to_vec(), None, format!("{pool} {new:016x}").into());
            }
        }
        super::commit(meta, batch).await?;
        scan = scan.after(&last.key);
    }
    Ok(())
}

/// The right to write one blob. Dropping it has the blob collected, unless a commit gave the blob an owner.
pub(super) struct Reservation {
    owner: Option<Arc<Reservations>>,
    pub name: BlobName,
    revision: Revision,
}

impl Reservation {
    pub fn redeem(&self, batch: &mut Batch) {
        batch.check(keys::reservation(self.name), Some(self.revision));
        batch.delete(keys::reservation(self.name));
    }

    /// Saves the collector a look, once the batch that redeemed it is known to be committed.
    pub fn committed(mut self) {
        self.owner = None;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(owner) = &self.owner {
            owner.abandon([self.name.serial]);
        }
    }
}

/// Hands the blobs of this process's abandoned writes to the collector, which may run on another gateway.
pub struct Revoker(pub Arc<Engine>);

#[async_trait]
impl Worker for Revoker {
    fn name(&self) -> &'static str {
        "revoker"
    }

    async fn step(&mut self) -> Result<bool> {
        self.0.reservations.revoke_abandoned(&self.0).await.map(|()| false)
    }

    async fn wait(&mut self) {
        self.0.reservations.on_abandoned.notified().await;
        tokio::time::sleep(PAUSE).await;
    }
}
