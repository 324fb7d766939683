//! A quota is a ceiling on its bucket's counters, which the index tests in the commit. So it is exact, across gateways
//! too. The checks here only tell a write that has hit it from one that has lost a race, and spare doomed uploads.

use super::{Bucket, Engine, Error, ObjectKey, Result, Usage, keys};
use crate::meta::{Batch, Write};

impl Engine {
    /// Refuses, before its bytes are sent, an object that would not fit now.
    pub async fn check_quota(&self, bucket: &Bucket, key: &ObjectKey, size: u64) -> Result<()> {
        if bucket.quota.is_none() {
            return Ok(());
        }
        let replaced = match bucket.replaced_id() {
            Some(id) => self.find(bucket, key, Some(id), false).await?.select(Some(id)),
            None => None,
        };
        let freed = replaced.map(|stored| stored.version.summary).filter(|old| !old.is_marker()).map(|old| old.size);
        let bytes = size.saturating_sub(freed.unwrap_or(0)).try_into().unwrap_or(i64::MAX);
        self.check_growth(bucket, Usage { objects: freed.is_none().into(), bytes }).await
    }

    pub(super) async fn check_ceilings(&self, bucket: &Bucket, batch: &Batch) -> Result<()> {
        let added = |counter: Vec<u8>| {
            let amounts = batch.writes.iter().filter_map(|write| match write {
                Write::Add { key, amount, ceiling: Some(_) } if *key == counter => Some(amount),
                _ => None,
            });
            amounts.sum()
        };
        let growth = Usage { objects: added(keys::object_count(bucket.id)), bytes: added(keys::byte_count(bucket.id)) };
        self.check_growth(bucket, growth).await
    }

    async fn check_growth(&self, bucket: &Bucket, growth: Usage) -> Result<()> {
        let Some(quota) = bucket.quota.filter(|_| growth.objects > 0 || growth.bytes > 0) else { return Ok(()) };
        let held = self.usage(bucket).await?;
        let limits = [
            ("objects", quota.objects, held.objects, growth.objects),
            ("bytes", quota.bytes, held.bytes, growth.bytes),
        ];
        for (unit, most, held, added) in limits {
            if let Some(most) = most.filter(|&most| added > 0 && i128::from(held) + i128::from(added) > most.into()) {
                return Err(Error::QuotaExceeded { unit, most, held, added });
            }
        }
        Ok(())
    }
}
