//! Lets go of the tombstones that no site can need any more.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::Replicator;
use super::limits::{TOMBSTONE_CALM, TOMBSTONE_LIFE};
use crate::engine::{BucketId, Result, Time, Worker};
use crate::meta::Key;

pub struct TombstoneExpiry {
    replicator: Arc<Replicator>,
    /// The last row that the pass under way has reached. The first pass waits, since no link is known at the start.
    after: Option<Key>,
}

impl TombstoneExpiry {
    pub fn new(replicator: Arc<Replicator>) -> Self {
        Self { replicator, after: None }
    }
}

#[async_trait]
impl Worker for TombstoneExpiry {
    fn name(&self) -> &'static str {
        "tombstone expiry"
    }

    async fn step(&mut self) -> Result<bool> {
        let (engine, Some(after)) = (&self.replicator.parts.engine, &self.after) else { return Ok(false) };
        let troubled: HashSet<BucketId> = {
            let posts = self.replicator.posts.read();
            let troubled = posts.values().filter(|post| post.health.lock().troubled_at.elapsed() < TOMBSTONE_CALM);
            troubled.map(|post| post.current.lock().0.id).collect()
        };
        let before = engine.now().timestamp().checked_sub(TOMBSTONE_LIFE).map_or(Time(0), Time::from);
        self.after = engine.drop_tombstones(after, |bucket, time| time < before && !troubled.contains(&bucket)).await?;
        Ok(self.after.is_some())
    }

    async fn wait(&mut self) {
        tokio::time::sleep(6 * TOMBSTONE_CALM).await;
        self.after = Some(Key::new());
    }
}
