//! The scrub: reads every version at a limited rate, checks each frame and each shard, repairs what parity can, and
//! names the versions that cannot be read. It needs no keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::rows::{DAMAGE, Damage, Pass, Repair};
use crate::blobs::storage::{Access, Pool};
use crate::engine::keys::{self, Table};
use crate::engine::manifest::{self, Walk};
use crate::engine::records::{Blob, Body, InlineBody, Version};
use crate::engine::{Engine, Error, Result, share_thread};
use crate::limits::{BACKGROUND_STEP, KIB};
use crate::meta::{Batch, Row, Scan};

/// Progress is saved about this often.
const STEP: Duration = Duration::from_secs(1);
/// What a version counts for against the rate, however small it is.
const LEAST_BYTES: usize = 4 * KIB;

pub(super) struct Scrubber {
    engine: Arc<Engine>,
    /// When all that was read so far has been paid for.
    paid_until: Instant,
    bucket_names: HashMap<[u8; 8], String>,
}

enum Failure {
    Damaged(Error),
    /// A remote store is down, which says nothing about its objects.
    Postponed(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Unavailable) { Self::Postponed(error) } else { Self::Damaged(error) }
    }
}

impl Scrubber {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, paid_until: Instant::now(), bucket_names: HashMap::new() }
    }

    /// Returns whether more versions follow.
    pub async fn scrub_next(&mut self, pass: &mut Pass, batch: &mut Batch) -> Result<bool> {
        let (started, mut rows) = (Instant::now(), Vec::new());
        // In this order, a version that a newer one displaces meanwhile is still met.
        for table in [Table::Current, Table::Older] {
            if rows.is_empty() {
                rows =
                    self.engine.meta.scan(Scan::prefix(vec![table as u8], BACKGROUND_STEP).after(&pass.cursor)).await?;
            }
        }
        for (place, row) in rows.iter().enumerate() {
            share_thread(place).await;
            let version: Version = row.record()?;
            match self.check(&version, pass).await {
                Ok(()) => {}
                Err(Failure::Postponed(error)) => return Err(error),
                Err(Failure::Damaged(error)) => self.name(row, &version, error, pass, batch).await?,
            }
            pass.cursor = row.key.to_vec();
            pass.checked += u64::from(!version.summary.is_marker());
            pass.bytes += version.summary.size;
            if started.elapsed() > STEP {
                break;
            }
        }
        Ok(!rows.is_empty())
    }

    async fn check(&mut self, version: &Version, pass: &mut Pass) -> Result<(), Failure> {
        self.pay(LEAST_BYTES).await;
        let (Body::Inline(id) | Body::Manifest(id)) = version.body else { return Ok(()) };
        let row = self.engine.meta.get(keys::body(id)).await.map_err(Error::from)?;
        if let Body::Inline(_) = version.body {
            let body: InlineBody = row.ok_or_else(|| manifest::missing(id))?.record().map_err(Error::from)?;
            self.pay(body.frame.len()).await;
            return Ok(body.verify().map_err(|damage| Error::Internal(format!("body {}: {damage}", id.0)))?);
        }
        // The rest of a damaged object is still worth repairing.
        let (mut walk, mut outcome) = (Walk::new(self.engine.meta.clone(), id, row.as_ref())?, Ok(()));
        while let Some((_, extent)) = walk.next().await? {
            match self.check_blob(extent.blob, pass).await {
                Err(postponed @ Failure::Postponed(_)) => return Err(postponed),
                result => outcome = outcome.and(result),
            }
        }
        outcome
    }

    async fn check_blob(&mut self, blob: Blob, pass: &mut Pass) -> Result<(), Failure> {
        let pool = self.engine.placement(blob.name).await?.map(|placement| placement.pool).unwrap_or_default();
        let is_remote = matches!(self.engine.storage.pools().get(&pool), Some(Pool::Remote { .. }));
        if is_remote && !pass.is_extended {
            return Ok(());
        }
        let judge = |error| match error {
            Error::StoreUnavailable(_) if is_remote => Failure::Postponed(error),
            error => error.into(),
        };
        let mut frames = self.engine.open_blob(blob, Access::Thorough).await.map_err(judge)?.verified();
        while let Some(bytes) = frames.next().await.map_err(judge)? {
            self.pay(bytes.len()).await;
        }
        let order = Repair { bad: frames.source.damaged(), restripe: false };
        if !order.bad.is_empty() {
            let repaired = self.engine.repair_or_queue(&pool, blob.name, &order).await;
            let unrepaired = |error| {
                Error::Internal(format!("it can be read, but its damaged shards cannot be rebuilt now: {error}"))
            };
            pass.repaired += u64::from(repaired.map_err(unrepaired)?);
        }
        Ok(())
    }

    async fn pay(&mut self, bytes: usize) {
        let cost = Duration::from_secs_f64(bytes as f64 / self.engine.storage.settings.scrub.bytes_per_second as f64);
        let now = Instant::now();
        // Time that was not used can be made up for, but only a little of it.
        self.paid_until = self.paid_until.max(now.checked_sub(STEP / 10).unwrap_or(now)) + cost;
        if self.paid_until > now {
            sleep_until(self.paid_until).await;
        }
    }

    async fn name(
        &mut self,
        row: &Row,
        version: &Version,
        error: Error,
        pass: &mut Pass,
        batch: &mut Batch,
    ) -> Result<()> {
        // A version that was deleted or moved while it was read is not damaged.
        if self.engine.meta.get(row.key.to_vec()).await?.is_none_or(|now| now.revision != row.revision) {
            return Ok(());
        }
        let id = row.key.get(1..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        if !self.bucket_names.contains_key(&id) {
            let (buckets, _) = self.engine.list_buckets("", "", usize::MAX, |_| true).await?;
            self.bucket_names =
                buckets.iter().map(|bucket| (bucket.id.0.to_be_bytes(), bucket.name.to_string())).collect();
        }
        let (bucket, key) = (self.bucket_names.get(&id).cloned().unwrap_or_default(), keys::object_key(&row.key)?);
        tracing::error!(bucket, key, version = %version.summary.id, %error, "an object is damaged");
        let damage = Damage { bucket, key, version: version.summary.id, cause: error.to_string() };
        batch.put([&[DAMAGE], &row.key[..]].concat(), &damage);
        pass.failed += 1;
        Ok(())
    }
}
