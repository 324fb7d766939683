//! Records, at a bucket's home, that a new holder has been sent all that the bucket had before.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::sleep;

use super::limits::FILLING_INTERVAL;
use super::{Group, servers};
use crate::engine::records::BucketRecord;
use crate::engine::{Bucket, BucketName, Error, Result, SHARED_BUCKETS, Time, Worker};
use crate::meta::Revision;

pub struct FillWatch {
    group: Arc<Group>,
    /// Of all buckets, when `waiting` was worked out.
    revision: Option<Revision>,
    waiting: Vec<BucketName>,
}

impl FillWatch {
    pub fn new(group: Arc<Group>) -> Self {
        Self { group, revision: None, waiting: Vec::new() }
    }
}

#[async_trait]
impl Worker for FillWatch {
    fn name(&self) -> &'static str {
        "new holders"
    }

    async fn step(&mut self) -> Result<bool> {
        let group = &self.group;
        group.settled().await;
        let revision = group.meta.get(SHARED_BUCKETS.into()).await?.map(|row| row.revision);
        if revision != self.revision {
            let waiting = group.buckets(|bucket| !group.unfilled(bucket).is_empty()).await?;
            (self.revision, self.waiting) = (revision, waiting.into_iter().map(|bucket| bucket.name).collect());
        }
        for name in &self.waiting {
            group.note_filled(name, None).await?;
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        sleep(FILLING_INTERVAL).await;
    }
}

impl Group {
    /// None unless this site is the home.
    fn unfilled<'b>(&self, bucket: &'b Bucket) -> Vec<&'b str> {
        let Some(home) = bucket.home.as_ref().filter(|home| home.site == self.name()) else { return Vec::new() };
        servers(bucket).filter(|site| !home.is_filled(site)).collect()
    }

    /// Returns once the sites that are up know of each holder that is filled by now. `reached` is a holder and its
    /// watermark, which may be later than the stored one.
    pub async fn note_filled(&self, name: &BucketName, reached: Option<(&str, Time)>) -> Result<()> {
        let _turn = self.filling_turn.lock().await;
        let Some(bucket) = self.find(name).await? else { return Ok(()) };
        let saved = bucket.replication.as_ref().map(|replication| replication.saved);
        let (unfilled, mut filled) = (self.unfilled(&bucket), Vec::new());
        for link in bucket.links().iter().filter(|link| link.is_inner && unfilled.contains(&link.target.as_str())) {
            let state = self.engine.link_state(link.id).await?;
            let watermark = state.watermark.max(reached.filter(|(site, _)| *site == link.target).map(|(_, time)| time));
            let is_walked = state.rules == saved && state.walk.is_none();
            if is_walked && (watermark >= saved || self.engine.backlog(link.id).await?.0 == 0) {
                filled.push(link.target.clone());
            }
        }
        if filled.is_empty() {
            return Ok(());
        }
        let note = |record: &mut BucketRecord| {
            if (&record.replication, &record.home) == (&bucket.replication, &bucket.home) {
                record.home.iter_mut().for_each(|home| home.filled.extend_from_slice(&filled));
            }
            Ok::<_, Error>(())
        };
        self.engine.update_bucket(bucket.clone(), note).await?;
        self.spread(Some(name)).await;
        Ok(())
    }
}
