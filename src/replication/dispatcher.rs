//! Follows the change log: keeps a shipper running for each link, tells it of new debts, and clears up after it.
//!
//! It keeps no cursor and holds back no trimming. After a start or a gap it reads the buckets, and each shipper scans.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Replicator;
use super::post::Post;
use super::shipper::Shipping;
use crate::engine::records::Change;
use crate::engine::replica::{Link, LinkId};
use crate::engine::{Bucket, BucketId, BucketName, Error, Result, Worker, supervise};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{LogPosition, Record};

/// Lets changes gather, with links and without.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));
/// How often the horizon moves while nothing is written.
const TICK: Duration = Duration::from_millis(500);

pub struct Dispatcher {
    replicator: Arc<Replicator>,
    /// `None` until the buckets have been read, and after any failure.
    position: Option<LogPosition>,
    by_bucket: HashMap<BucketId, Vec<(LinkId, Arc<Post>)>>,
    /// Links that may have rows and no rule.
    ended: BTreeSet<LinkId>,
    stop: CancellationToken,
    has_noted_run: bool,
}

impl Drop for Dispatcher {
    /// The shippers end with the dispatcher, and a later one starts from what is stored.
    fn drop(&mut self) {
        self.stop.cancel();
        self.replicator.posts.write().retain(|_, post| !post.stop.is_cancelled());
        self.replicator.horizon.store(0, Ordering::Release);
    }
}

impl Dispatcher {
    pub fn new(replicator: Arc<Replicator>) -> Self {
        let stop = CancellationToken::new();
        let (by_bucket, ended) = Default::default();
        Self { replicator, position: None, by_bucket, ended, stop, has_noted_run: false }
    }

    async fn start(&mut self) -> Result<LogPosition> {
        let engine = self.replicator.parts.engine.clone();
        let meta = self.replicator.parts.meta.clone();
        if !self.has_noted_run {
            match self.replicator.note_run().await {
                Ok(()) => self.has_noted_run = true,
                Err(error) if meta.is_shared() => return Err(error),
                // A store that can only be read takes no replicas either.
                Err(error) => tracing::warn!(%error, "cannot note this start for the sites that replicate to it"),
            }
        }
        meta.refresh_log().await?;
        let head = meta.log_bounds().1;
        let may_have_links = |bucket: &Bucket| !bucket.links().is_empty() || bucket.home.is_some();
        let (buckets, _) = engine.list_buckets("", "", usize::MAX, may_have_links).await?;
        for id in self.by_bucket.keys().copied().collect::<Vec<_>>() {
            if buckets.iter().all(|bucket| bucket.id != id) {
                self.serve(id, Vec::new());
            }
        }
        for bucket in buckets {
            self.follow(bucket).await?;
        }
        self.by_bucket.values().flatten().for_each(|(_, post)| post.tell_of_gap());
        self.ended.extend(engine.stored_links().await?);
        Ok(head)
    }

    async fn reread(&mut self, id: BucketId, name: &BucketName) -> Result<()> {
        match self.replicator.parts.engine.bucket(name).await {
            Ok(bucket) if bucket.id == id => return self.follow(bucket).await,
            Ok(_) | Err(Error::NoSuchBucket) => self.serve(id, Vec::new()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn follow(&mut self, bucket: Bucket) -> Result<()> {
        let (links, remotes) = (self.replicator.links_in_use(&bucket).await?, &self.replicator.parts.remotes);
        if links.iter().any(|link| remotes.get(&link.target).is_none()) {
            remotes.refresh().await?;
        }
        self.serve(bucket.id, links.into_iter().map(|link| (bucket.clone(), link)).collect());
        Ok(())
    }

    fn serve(&mut self, bucket: BucketId, links: Vec<(Bucket, Link)>) {
        let mut posts = self.replicator.posts.write();
        let mut running: HashMap<_, _> = self.by_bucket.remove(&bucket).into_iter().flatten().collect();
        for (id, post) in running.extract_if(|id, _| links.iter().all(|(_, link)| link.id != *id)) {
            post.stop.cancel();
            posts.remove(&id);
            self.ended.insert(id);
        }
        for (source, link) in links {
            let id = link.id;
            let post = running.entry(id).or_insert_with(|| {
                let post = Arc::new(Post::new(source.clone(), link.clone(), self.stop.child_token()));
                let shipping = Shipping { replicator: self.replicator.clone(), post: post.clone() };
                tokio::spawn(supervise(Box::new(shipping), post.stop.clone()));
                posts.insert(id, post.clone());
                post
            });
            *post.current.lock() = (source, link);
            post.wake.notify_one();
            self.by_bucket.entry(bucket).or_default().push((id, post.clone()));
        }
    }

    /// Returns the position reached and whether that is the log's end, or `None` at a gap.
    async fn read_page(&mut self, position: LogPosition) -> Result<Option<(LogPosition, bool)>> {
        let meta = self.replicator.parts.meta.clone();
        let Some(entries) = meta.read_log_unbroken(position, BACKGROUND_STEP).await? else { return Ok(None) };
        for entry in &entries {
            match Change::from_stored(&entry.value)? {
                Change::Object(change) if change.owes.is_some() => {
                    let posts = self.by_bucket.get(&change.bucket).into_iter().flatten();
                    posts.for_each(|(_, post)| post.tell(change.key.clone(), change.time));
                }
                Change::BucketWritten(id, name) | Change::BucketDeleted(id, name) => self.reread(id, &name).await?,
                _ => {}
            }
        }
        Ok(Some((entries.last().map_or(position, |last| last.position), entries.len() < BACKGROUND_STEP)))
    }
}

impl Replicator {
    pub async fn links_in_use(&self, bucket: &Bucket) -> Result<Vec<Link>> {
        let (engine, mut links) = (&self.parts.engine, bucket.links().to_vec());
        for link in engine.former_links(bucket) {
            links.extend((engine.backlog(link.id).await?.0 > 0).then_some(link));
        }
        Ok(links)
    }
}

#[async_trait]
impl Worker for Dispatcher {
    fn name(&self) -> &'static str {
        "replication"
    }

    async fn step(&mut self) -> Result<bool> {
        let (replicator, engine) = (self.replicator.clone(), self.replicator.parts.engine.clone());
        let position = match self.position.take() {
            Some(position) => position,
            None => self.start().await?,
        };
        self.ended.retain(|id| !replicator.posts.read().contains_key(id));
        // Read before the log, which then tells of any rule that has come back and booked one of these rows.
        let remains = match self.ended.first() {
            Some(&id) => Some((id, engine.remains_of(id).await?)),
            None => None,
        };
        let now = engine.now();
        let Some((position, is_at_end)) = self.read_page(position).await? else { return Ok(true) };
        self.position = Some(position);
        if is_at_end {
            replicator.horizon.store(now.0, Ordering::Release);
            match remains.filter(|(id, _)| !replicator.posts.read().contains_key(id)) {
                Some((id, batch)) if batch.writes.is_empty() => _ = self.ended.remove(&id),
                Some((_, batch)) => _ = engine.commit(batch).await?,
                None => {}
            }
        }
        Ok(!is_at_end || !self.ended.is_empty())
    }

    async fn wait(&mut self) {
        let has_links = !self.by_bucket.is_empty();
        tokio::select! {
            () = self.replicator.parts.meta.wait_for_log(self.position) => {}
            () = self.replicator.nudge.notified() => {}
            () = sleep(TICK), if has_links => {}
        }
        sleep(if has_links { PAUSES.0 } else { PAUSES.1 }).await;
    }
}
