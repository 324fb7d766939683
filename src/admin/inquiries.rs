//! Finds the record of a request at whichever gateway has served it. Gateways do not call each other, so they ask
//! through the index.
//!
//! A question is the row `Xq`, the request's id and the time. It is empty, until a gateway puts its answer there as JSON.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::ambient::Clock;
use crate::engine::{self, Result, Worker};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Meta, Scan};
use crate::telemetry::Journal;

const QUESTIONS: &[u8] = b"Xq";
const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);
/// A question that is older was left by a gateway that has died.
const STALE_SECONDS: i64 = 600;

#[derive(Clone)]
pub struct Inquiries {
    pub meta: Arc<dyn Meta>,
    pub journal: Arc<Journal>,
    pub clock: Arc<dyn Clock>,
    /// Of this gateway.
    pub name: String,
}

impl Inquiries {
    fn describe(&self, id: u64) -> Option<Value> {
        self.journal.find(id).map(|request| request.describe(&self.name))
    }

    pub(super) async fn explain(&self, id: u64) -> Result<Option<Value>> {
        let own = self.describe(id);
        if own.is_some() || !self.meta.is_shared() {
            return Ok(own);
        }
        let key = [QUESTIONS, &id.to_be_bytes(), &self.clock.now().as_microsecond().to_be_bytes()].concat();
        let (mut question, mut withdrawal) = (Batch::freeing_space(), Batch::freeing_space());
        question.put_raw(key.clone(), None, Bytes::new());
        withdrawal.delete(key.clone());
        engine::commit(&*self.meta, question).await?;
        let (deadline, mut answer) = (Instant::now() + PATIENCE, None);
        while answer.is_none() && Instant::now() < deadline {
            sleep(POLL / 5).await;
            answer = self.meta.get(key.clone()).await?.and_then(|row| serde_json::from_slice(&row.value).ok());
        }
        engine::commit(&*self.meta, withdrawal).await.map(|_| answer)
    }
}

#[async_trait]
impl Worker for Inquiries {
    fn name(&self) -> &'static str {
        "inquiries"
    }

    async fn step(&mut self) -> Result<bool> {
        let oldest = (self.clock.now().as_second() - STALE_SECONDS) * 1_000_000;
        // The heartbeat reports an outage.
        for row in self.meta.scan(Scan::prefix(QUESTIONS.to_vec(), BACKGROUND_STEP)).await.unwrap_or_default() {
            let &[id, asked] = row.key[QUESTIONS.len()..].as_chunks().0 else { continue };
            let mut batch = Batch::freeing_space();
            batch.check_row(&row);
            match self.describe(u64::from_be_bytes(id)) {
                Some(answer) if row.value.is_empty() => {
                    batch.put_raw(row.key.to_vec(), None, answer.to_string().into())
                }
                _ if i64::from_be_bytes(asked) < oldest => batch.delete(row.key.to_vec()),
                _ => continue,
            }
            engine::commit(&*self.meta, batch).await?;
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        sleep(POLL).await;
    }
}
