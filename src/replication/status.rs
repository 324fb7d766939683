//! How far each link has come, for operators and for Prometheus.

use std::sync::atomic::Ordering;

use super::Replicator;
use crate::engine::replica::records::{AWAITED, Awaited, LinkReport};
use crate::engine::replica::{Debt, Link, LinkId, LinkState};
use crate::engine::{Bucket, ObjectKey, Result, Time};
use crate::meta::Batch;
use crate::telemetry::write_family;

pub struct LinkStatus {
    pub bucket: Bucket,
    pub link: Link,
    pub state: &'static str,
    pub watermark: Option<Time>,
    pub backlog: u64,
    pub set_aside: u64,
    /// Milliseconds since the watermark, if anything waits. `None` while there is no watermark.
    pub lag: Option<u64>,
    pub last_error: Option<(Time, String)>,
}

impl Replicator {
    /// Of one bucket, or of all.
    pub async fn status(&self, bucket: Option<Bucket>) -> Result<Vec<LinkStatus>> {
        let engine = &self.parts.engine;
        let may_have_links = |bucket: &Bucket| !bucket.links().is_empty() || bucket.home.is_some();
        let buckets = match bucket {
            Some(bucket) => vec![bucket],
            None => engine.list_buckets("", "", usize::MAX, may_have_links).await?.0,
        };
        let mut all = Vec::new();
        for bucket in buckets {
            for link in self.links_in_use(&bucket).await? {
                all.push(self.status_of(bucket.clone(), link).await?);
            }
        }
        Ok(all)
    }

    async fn status_of(&self, bucket: Bucket, link: Link) -> Result<LinkStatus> {
        let engine = &self.parts.engine;
        let (stored, (backlog, set_aside)) = (engine.link_state(link.id).await?, engine.backlog(link.id).await?);
        // Until the shipper has seen the rules, its watermark says nothing of what they cover.
        let is_current = stored.rules == bucket.replication.as_ref().map(|replication| replication.saved);
        let health = self.report_of(link.id, &stored).await?.filter(|_| is_current);
        let state = match health.as_ref().and_then(|health| health.is_up) {
            _ if link.is_disabled() && backlog == 0 => "disabled",
            None => "starting",
            Some(false) => "down",
            Some(true) if stored.walk.is_some() => "resyncing",
            Some(true) => "up",
        };
        let (watermark, last_error) = health.map_or((None, None), |health| (health.watermark, health.last_error));
        let watermark = watermark.filter(|_| state != "disabled");
        let lag = watermark.map(|time| if backlog == 0 { 0 } else { (engine.now().0 - time.0).max(0).cast_unsigned() });
        Ok(LinkStatus { bucket, link, state, watermark, backlog, set_aside, lag, last_error })
    }

    /// From the link's shipper or, if another gateway runs that, as it was last published.
    async fn report_of(&self, link: LinkId, stored: &LinkState) -> Result<Option<LinkReport>> {
        let own = self.posts.read().get(&link).map(|post| post.report());
        if own.is_some() || !self.parts.meta.is_shared() {
            return Ok(own);
        }
        let published =
            self.parts.meta.get(link.report_row()).await?.map(|row| row.record::<LinkReport>()).transpose()?;
        let current = published.filter(|report| report.rules == stored.rules);
        Ok(current.map(|report| LinkReport { watermark: report.watermark.filter(|_| stored.walk.is_none()), ..report }))
    }

    /// Has the links' watermarks brought up to date now, and not within a second.
    pub async fn hurry(&self, links: Vec<LinkId>) -> Result<()> {
        if !self.hurry_here(&links) && self.parts.meta.is_shared() {
            let mut batch = Batch::freeing_space();
            batch.put(AWAITED.into(), &Awaited(links));
            self.parts.engine.commit(batch).await?;
        }
        Ok(())
    }

    /// Returns whether all their shippers run here.
    pub(super) fn hurry_here(&self, links: &[LinkId]) -> bool {
        self.nudge.notify_one();
        let posts = self.posts.read();
        for post in links.iter().filter_map(|link| posts.get(link)) {
            post.is_urgent.store(true, Ordering::Relaxed);
            post.wake.notify_one();
        }
        links.iter().all(|link| posts.contains_key(link))
    }

    /// The first debt of each version that is set aside among the next ones, and the key to go on after.
    pub async fn set_aside(&self, link: &Link, after: &str) -> Result<(Vec<(ObjectKey, Debt)>, Option<String>)> {
        let mut debts = self.parts.engine.debts_after(link.id, after).await?;
        let next = debts.last().map(|(key, _)| key.as_str().to_owned());
        debts.retain(|(_, debt)| debt.failure.is_some());
        debts.dedup_by(|later, first| (&later.0, later.1.stamp) == (&first.0, first.1.stamp));
        Ok((debts, next))
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        type Family = (&'static str, &'static str, fn(&LinkStatus) -> Option<f64>);
        const FAMILIES: [Family; 5] = [
            ("target_up", "0 if the target's bucket cannot take replicas.", |it| Some(f64::from(it.state != "down"))),
            ("backlog", "Changes that wait for the target.", |it| Some(it.backlog as f64)),
            ("set_aside", "Those of them that keep failing.", |it| Some(it.set_aside as f64)),
            ("lag_seconds", "The time since the watermark, if anything waits.", |it| Some(it.lag? as f64 / 1000.0)),
            ("watermark_seconds", "Everything before this Unix time is there.", |it| {
                Some(it.watermark?.0 as f64 / 1000.0)
            }),
        ];
        let (links, mut text) = (self.status(None).await?, String::new());
        for (name, help, value) in FAMILIES {
            // No name of a bucket or a target has a character that needs escaping.
            let labels = |LinkStatus { bucket, link, .. }: &LinkStatus| {
                format!(r#"bucket="{}",target="{}:{}""#, bucket.name, link.target, link.bucket)
            };
            let samples = links.iter().filter_map(|it| Some((labels(it), value(it)?)));
            write_family(&mut text, (&format!("stowd_replication_{name}"), "gauge", help), samples);
        }
        Ok(text)
    }
}
