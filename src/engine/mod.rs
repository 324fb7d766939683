//! What S3's operations mean, on top of an index and a store of blobs. Nothing here knows HTTP or XML.
//!
//! Every change reads, decides, and commits one checked batch, trying again if a check fails. Whatever must follow
//! a change, such as the deletion of a blob, is logged in that same batch. A blob is durable before it is committed.

mod adopt;
mod amend;
mod announce;
mod attributes;
mod backup;
mod buckets;
mod census;
mod checksum;
mod classes;
mod collector;
mod complete;
mod conditions;
mod copy;
mod delete;
mod demand;
mod download;
mod duplicate;
mod edit;
mod error;
mod expiry;
pub mod fsck;
mod gateways;
mod held;
mod history;
mod ids;
mod inflow;
mod ingest;
mod inline;
mod keys;
mod lanes;
mod lifecycle;
mod listing;
mod locks;
mod manifest;
mod names;
mod objects;
mod pins;
mod placing;
mod probes;
mod quotas;
pub mod records;
pub mod replica;
mod reservations;
mod rewind;
mod rewrap;
pub mod settings;
mod source;
mod speedtest;
mod unpacking;
pub mod upkeep;
mod uploads;
mod verified;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

pub use self::adopt::{Amendment, Dated};
pub use self::amend::Target;
pub use self::announce::{ReadEvent, backlog_key};
pub use self::attributes::{Attributes, Header, Tags};
pub use self::backup::{Backup, Hold, Schedule, load_backup};
pub use self::buckets::{Bucket, SHARED_BUCKETS, Usage};
pub use self::census::Census;
pub use self::checksum::{Algorithm, Checksum, ChecksumType, Digests, ETag, Hasher, Wanted};
pub use self::classes::Stowage;
pub use self::collector::{Collector, collector_cursor};
pub use self::complete::{Completion, ListedPart};
pub use self::conditions::{ETagList, ReadConditions, Unmet, WriteCondition};
pub use self::delete::{Deleted, Deletion};
pub use self::download::ByteStream;
pub use self::error::Error;
pub use self::expiry::UploadExpiry;
pub use self::gateways::{Intent, Presence, Step};
pub use self::held::Held;
pub use self::ids::{AccountId, BucketId, Stamp, Time, UploadId, VersionId};
pub use self::ingest::{Intake, Keying, Staged};
pub use self::keys::{LOGINS, SECRETS as SECRET_ROWS};
pub use self::lifecycle::{Doomed, LifecycleWorker, Planned, TransitionWorker};
pub use self::listing::{Entry, ListQuery, Page};
pub use self::names::{BucketName, ObjectKey, PartNumber};
pub use self::objects::{NewObject, Object};
pub use self::reservations::{Revoker, inherit_reservations};
pub use self::rewind::{Rewind, RewindPage, Undo};
pub use self::rewrap::{Rewrap, RewrapPage};
pub use self::speedtest::{Load, Speed};
pub use self::upkeep::{PassKind, is_pool_known, note_pool};
pub use self::uploads::{Upload, UploadStart};
pub use self::worker::{Worker, share_thread, supervise};
use self::{demand::Demand, ids::HybridClock, lanes::Lanes, pins::Pins, reservations::Reservations};
use crate::ambient::{Clock, Entropy};
use crate::blobs::storage::Storage;
use crate::blobs::{BlobError, BlobName, BufferPool, frame};
use crate::limits::{FRAMES_PER_BUFFER, KEY_LOCKS, POOLED_BUFFERS};
use crate::meta::{Batch, Meta, Outcome, Revision, RevisionCache};
use crate::telemetry::Stage;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Parts {
    pub meta: Arc<dyn Meta>,
    pub storage: Arc<Storage>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    /// Tells this site's stamps from those of others.
    pub site: u32,
    /// Its name in a group of sites, or empty.
    pub site_name: String,
    pub upload_expiry: Duration,
    /// The write-once mode: nothing that is stored is replaced or deleted.
    pub worm: bool,
    /// The notification targets that take AWS's records, and so its meaning of each name.
    pub aws_targets: BTreeSet<String>,
}

pub struct Engine {
    meta: Arc<dyn Meta>,
    storage: Arc<Storage>,
    clock: Arc<dyn Clock>,
    entropy: Arc<dyn Entropy>,
    started: Time,
    upload_expiry: Duration,
    worm: bool,
    stamps: HybridClock,
    site_name: String,
    buckets: RevisionCache<BucketName, Bucket>,
    /// Random for each process, and the first half of every blob's and body's name that it makes.
    run: u64,
    next_body: AtomicU64,
    /// Set once transitions are queued, so that an idle queue is never scanned.
    has_new_moves: AtomicBool,
    reservations: Arc<Reservations>,
    pins: Arc<Pins>,
    signals: upkeep::Signals,
    audience: announce::Audience,
    key_locks: Box<[Mutex<()>]>,
    key_hasher: RandomState,
    /// Held by a speed test until its objects are gone.
    speedtest: Arc<Mutex<()>>,
    /// By pool, so that a slow one starves no other. The data folder has the empty name.
    upload_buffers: BTreeMap<String, Arc<BufferPool>>,
    download_buffers: Arc<BufferPool>,
    lanes: Arc<Lanes>,
    demand: Demand,
}

impl Engine {
    pub fn new(parts: Parts) -> Arc<Self> {
        let Parts { meta, storage, clock, entropy, site, site_name, upload_expiry, worm, aws_targets } = parts;
        let run = u64::from_be_bytes(entropy.bytes());
        let buffers = || BufferPool::new(POOLED_BUFFERS, FRAMES_PER_BUFFER * frame::LONGEST);
        let upload_buffers =
            storage.pools().keys().cloned().chain([String::new()]).map(|pool| (pool, buffers())).collect();
        Arc::new(Self {
            reservations: Reservations::new(meta.clone(), run, storage.fingerprint),
            started: clock.now().into(),
            meta,
            storage,
            clock,
            entropy,
            upload_expiry,
            worm,
            stamps: HybridClock::new(site, run),
            site_name,
            buckets: RevisionCache::default(),
            run,
            next_body: AtomicU64::new(0),
            has_new_moves: AtomicBool::new(false),
            pins: Arc::default(),
            signals: upkeep::Signals::default(),
            audience: announce::Audience::new(aws_targets),
            key_locks: (0..KEY_LOCKS).map(|_| Mutex::new(())).collect(),
            key_hasher: RandomState::new(),
            speedtest: Arc::default(),
            upload_buffers,
            download_buffers: buffers(),
            lanes: Lanes::new(),
            demand: Demand::default(),
        })
    }

    /// The work that only one gateway at a time may do.
    pub fn workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        let mut workers = self.upkeep_workers();
        workers.push(Box::new(Collector::new(self.clone())));
        workers.push(Box::new(Census(self.clone())));
        workers.push(Box::new(UploadExpiry::new(self.clone())));
        workers.push(Box::new(LifecycleWorker::new(self.clone())));
        workers.push(Box::new(TransitionWorker::new(self.clone())));
        workers
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// False if the data folder or the default pool is full. One of them holds the index.
    pub fn has_room(&self) -> bool {
        let in_pool = self.storage.destination("STANDARD").map(|destination| self.storage.check_room(&destination, 0));
        ![Some(self.storage.data_folder().check_room(0)), in_pool]
            .iter()
            .any(|room| matches!(room, Some(Err(BlobError::Full))))
    }

    pub fn started(&self) -> Time {
        self.started
    }

    pub fn now(&self) -> Time {
        self.clock.now().into()
    }

    /// A stamp later than `floor`. Those made without a floor rise, whatever the clock does.
    fn stamp_after(&self, floor: Option<Stamp>) -> Stamp {
        self.stamps.next(self.clock.now(), floor)
    }

    fn guard(&self, bypass: bool) -> locks::Guard {
        locks::Guard { now: self.now(), worm: self.worm, bypass }
    }

    fn new_body_id(&self) -> records::BodyId {
        records::BodyId(BlobName { run: self.run, serial: self.next_body.fetch_add(1, Ordering::Relaxed) })
    }

    /// Queues the writers of one key, which would otherwise keep failing each other's checks.
    async fn lock_key(&self, bucket: BucketId, key: &ObjectKey) -> MutexGuard<'_, ()> {
        let [a, b, ..] = self.key_hasher.hash_one((bucket, key.as_str())).to_le_bytes();
        self.key_locks[usize::from(u16::from_le_bytes([a, b])) % KEY_LOCKS].lock().await
    }

    /// Whether the batch was committed. If not, one of its checks failed.
    pub async fn commit(&self, batch: Batch) -> Result<bool> {
        Ok(commit(&*self.meta, batch).await?.is_some())
    }

    /// Commits only if the bucket's settings are still those that the batch was made for. After a conflict
    /// `bucket` is read anew, ready for the next attempt.
    async fn commit_in(&self, bucket: &mut Bucket, mut batch: Batch) -> Result<bool> {
        if bucket.quota.is_some()
            && let Err(refusal) = Box::pin(self.check_ceilings(bucket, &batch)).await
            // If the settings have changed, the commit fails its check, and the next attempt has the new quota.
            && Box::pin(self.bucket(&bucket.name)).await?.revision == bucket.revision
        {
            return Err(refusal);
        }
        batch.check(keys::bucket(&bucket.name), Some(bucket.revision));
        if self.commit(batch).await? {
            return Ok(true);
        }
        let fresh = self.bucket(&bucket.name).await?;
        if fresh.id != bucket.id {
            return Err(Error::NoSuchBucket);
        } else if fresh.links() != bucket.links() && fresh.home.as_ref().is_some_and(|home| home.site != self.site_name)
        {
            // This site may no longer send the write to the home, so the request has to be routed again.
            return Err(Error::Contended);
        }
        *bucket = fresh.acting_as(bucket);
        Ok(false)
    }
}

/// The revision of the rows that the batch wrote, or `None` if one of its checks failed.
pub async fn commit(meta: &dyn Meta, batch: Batch) -> Result<Option<Revision>> {
    let _timer = Stage::Commit.time();
    match meta.commit(batch).await? {
        Outcome::Committed(revision) => Ok(Some(revision)),
        Outcome::Conflict => Ok(None),
        Outcome::Unknown => Err(Error::OutcomeUnknown),
    }
}
