//! On a shared index, the leader's contact with the other gateways: it publishes how each link is doing, all in one
//! commit, and learns which watermarks are waited for.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::Replicator;
use super::limits::{HURRY_POLL, PROBE_PAUSE};
use crate::engine::replica::LinkId;
use crate::engine::replica::records::{AWAITED, Awaited, LinkReport};
use crate::engine::{Result, Worker};
use crate::meta::{Batch, Revision};

pub struct Bulletin {
    replicator: Arc<Replicator>,
    published: BTreeMap<LinkId, LinkReport>,
    published_at: Instant,
    /// The row of awaited links, and when it was first seen like that.
    awaited: Option<(Revision, Instant)>,
}

impl Bulletin {
    pub fn new(replicator: Arc<Replicator>) -> Self {
        Self { replicator, published: BTreeMap::new(), published_at: Instant::now(), awaited: None }
    }
}

#[async_trait]
impl Worker for Bulletin {
    fn name(&self) -> &'static str {
        "replication status"
    }

    async fn step(&mut self) -> Result<bool> {
        let Replicator { parts, posts, .. } = &*self.replicator;
        if posts.read().is_empty() {
            self.published.clear();
            return Ok(false);
        }
        let row = parts.meta.get(AWAITED.into()).await?;
        if let Some(row) = row.filter(|row| self.awaited.is_none_or(|(seen, _)| seen != row.revision)) {
            self.replicator.hurry_here(&row.record::<Awaited>()?.0);
            self.awaited = Some((row.revision, Instant::now()));
        }

        let reports: BTreeMap<_, _> = posts.read().iter().map(|(&id, post)| (id, post.report())).collect();
        let is_awaited = self.awaited.is_some_and(|(_, since)| since.elapsed() < PROBE_PAUSE);
        if !is_awaited && self.published_at.elapsed() < PROBE_PAUSE {
            return Ok(false);
        }
        let mut batch = Batch::freeing_space();
        for (id, report) in reports.iter().filter(|&(id, report)| self.published.get(id) != Some(report)) {
            batch.put(id.report_row(), report);
        }
        if !batch.writes.is_empty() {
            // After a failure it is not known which of them are stored.
            self.published.clear();
            parts.engine.commit(batch).await?;
            (self.published, self.published_at) = (reports, Instant::now());
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        sleep(HURRY_POLL).await;
    }
}
