//! On a shared index, records each voucher that is taken, so that no other gateway takes it again.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::limits::SPENT_INTERVAL;
use super::records::{self, SPENT};
use super::{Group, Visit};
use crate::engine::{Result, Time, Worker};
use crate::limits::{BACKGROUND_STEP, CLOCK_SKEW};
use crate::meta::{Batch, Scan};

impl Group {
    /// Comes once for each request that another site has passed on. Returns why it is refused, if it is.
    pub async fn spend_voucher(&self, visit: &Visit) -> Result<Option<&'static str>> {
        let Some((from, row)) = &visit.unspent else { return Ok(None) };
        self.refresh().await?;
        if !self.is_with(from) {
            return Ok(Some("The request was passed on by a site that is not in the group."));
        }
        let mut batch = Batch::freeing_space();
        batch.check(row.clone(), None);
        batch.put_raw(row.clone(), None, Bytes::new());
        let is_first = self.engine.commit(batch).await?;
        Ok((!is_first).then_some("The request was passed on as if by another site, but its voucher has been used."))
    }
}

/// Forgets the vouchers that every gateway would refuse for their age.
pub struct SpentExpiry(pub Arc<Group>);

#[async_trait]
impl Worker for SpentExpiry {
    fn name(&self) -> &'static str {
        "voucher expiry"
    }

    async fn step(&mut self) -> Result<bool> {
        let Group { engine, meta, .. } = &*self.0;
        let before = engine.now().timestamp().checked_sub(2 * CLOCK_SKEW).map_or(Time(0), Time::from);
        let old = Scan { end: records::spent(before, 0, 0), ..Scan::prefix(SPENT.into(), BACKGROUND_STEP) };
        let (rows, mut batch) = (meta.scan(old).await?, Batch::freeing_space());
        rows.iter().for_each(|row| batch.delete(row.key.to_vec()));
        Ok(!rows.is_empty() && engine.commit(batch).await? && rows.len() == BACKGROUND_STEP)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(SPENT_INTERVAL).await;
    }
}
