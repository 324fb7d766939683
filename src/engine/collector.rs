//! Gives back the space of what was deleted, replaced or abandoned, by following the change log.
//!
//! Blobs are deleted before the rows that name them, and the cursor moves in the commit that deletes those rows, so
//! a crash at any point repeats work and never loses track of it. That commit checks the cursor, so that no release
//! is counted twice, even if a commit that was given up for lost lands late.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::keys::{self, Table};
use super::manifest::Walk;
use super::pins::Holds;
use super::records::{BodyId, Change, Cursor};
use super::{BucketId, Engine, Error, Result, UploadId, Worker, commit, uploads};
use crate::blobs::BlobName;
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Key, LogPosition, Read, Record, Revision, Row, Scan};

const READER: &str = "collector";
/// Lets changes gather, so that one pass and one commit serve many.
const PAUSE: Duration = Duration::from_millis(100);
/// A gateway may have come and gone between two looks at the leases.
const ORPHAN_SEARCH: Duration = Duration::from_secs(300);
/// How often manifests that wait for a download, and the leases of other gateways, are looked at.
const PARKED_RETRY: Duration = Duration::from_secs(1);
/// Entries that asked for nothing are cheap to read again after a restart, so the cursor is saved only this often.
const UNSAVED_ENTRIES: usize = 8 * BACKGROUND_STEP;

pub fn collector_cursor() -> Key {
    keys::cursor(READER)
}

pub struct Collector {
    engine: Arc<Engine>,
    has_started: bool,
    position: Option<LogPosition>,
    /// Of the cursor's row, which may be behind `position`.
    saved: Option<Revision>,
    unsaved: usize,
    parked: Vec<BodyId>,
    /// The runs that held a lease when the reservations of others were last revoked, and when that was.
    company: Option<(BTreeSet<u64>, Instant)>,
}

/// What one step will delete.
struct Sweep {
    blobs: Vec<BlobName>,
    batch: Batch,
    parked: Vec<BodyId>,
    pinned: HashSet<BodyId>,
}

impl Collector {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, has_started: false, position: None, saved: None, unsaved: 0, parked: Vec::new(), company: None }
    }

    async fn start(&mut self) -> Result<()> {
        let meta = &self.engine.meta;
        let cursor = meta.get(keys::cursor(READER)).await?;
        self.saved = cursor.as_ref().map(|row| row.revision);
        self.position = cursor.map(|row| row.record::<Cursor>()).transpose()?.map(|cursor| cursor.0);
        let parked = meta.scan(Scan::prefix(vec![keys::PARKED], usize::MAX)).await?;
        self.parked = parked.iter().map(|row| keys::name_in(&row.key).map(BodyId)).collect::<Result<_>>()?;
        Ok(())
    }

    async fn clean_up_after_others(&mut self, runs: BTreeSet<u64>) -> Result<()> {
        let is_current = |(known, since): &(BTreeSet<u64>, Instant)| {
            *known == runs && (!self.engine.is_shared() || since.elapsed() < ORPHAN_SEARCH)
        };
        if !self.company.as_ref().is_some_and(is_current) {
            self.engine.reservations.revoke_orphaned(&self.engine).await?;
            self.engine.clear_probes(false).await?;
            self.company = Some((runs, Instant::now()));
        }
        Ok(())
    }

    /// Returns whether more is ready, or `None` if the cursor has moved since it was read.
    async fn collect(&mut self) -> Result<Option<bool>> {
        let mut entries = self.engine.meta.read_log(self.position, BACKGROUND_STEP).await?;
        let (runs, Holds { horizon, pinned }) = self.engine.company(self.engine.meta.log_bounds().1.sequence).await?;
        self.clean_up_after_others(runs).await?;
        entries.retain(|entry| entry.position.sequence <= horizon);
        let mut sweep = Sweep { blobs: Vec::new(), batch: Batch::freeing_space(), parked: Vec::new(), pinned };
        let mut released: BTreeMap<BodyId, i64> = BTreeMap::new();
        for entry in &entries {
            match Change::from_stored(&entry.value)? {
                Change::Released(body) => *released.entry(body).or_default() += 1,
                Change::Discarded(blob) => sweep.blobs.push(blob),
                Change::UploadEnded(upload) => self.delete_parts(upload).await?,
                Change::BucketDeleted(bucket, _) => self.end_uploads(bucket).await?,
                Change::Object(_) | Change::BucketWritten(..) => {}
            }
        }
        // Blobs go before the commit and its check, so the counters are read in one snapshot with the cursor.
        let reads = released.keys().map(|&body| Read::Counter(keys::shares(body)));
        let mut counters = self.engine.meta.read(reads.chain([Read::Get(keys::cursor(READER))]).collect()).await?;
        if counters.pop().and_then(|cursor| Some(cursor.first()?.revision)) != self.saved {
            return Ok(None);
        }
        for ((body, releases), counter) in released.into_iter().zip(counters) {
            let shares = counter.first().map_or(Ok(0), Row::count)?;
            sweep.batch.add(keys::shares(body), -releases.min(shares));
            if releases > shares && !self.delete_manifest(body, &mut sweep).await? {
                sweep.batch.put_raw(keys::parked(body), None, bytes::Bytes::new());
            }
        }
        for &body in &self.parked {
            if self.delete_manifest(body, &mut sweep).await? {
                sweep.batch.delete(keys::parked(body));
            }
        }

        let Sweep { blobs, mut batch, parked, .. } = sweep;
        let position = entries.last().map(|entry| entry.position).or(self.position);
        self.unsaved += entries.len();
        let is_due = self.unsaved >= UNSAVED_ENTRIES;
        if let Some(position) = position.filter(|_| is_due || !blobs.is_empty() || !batch.writes.is_empty()) {
            self.engine.delete_blobs(&blobs).await?;
            batch.put(keys::cursor(READER), &Cursor(position));
            batch.check(keys::cursor(READER), self.saved);
            let Some(revision) = commit(&*self.engine.meta, batch).await? else { return Ok(None) };
            (self.saved, self.unsaved) = (Some(revision), 0);
        }
        (self.position, self.parked) = (position, parked);
        Ok(Some(entries.len() == BACKGROUND_STEP))
    }

    /// Adds a manifest that no version holds to the sweep. Returns false if it has to wait.
    async fn delete_manifest(&self, body: BodyId, sweep: &mut Sweep) -> Result<bool> {
        if sweep.pinned.contains(&body) {
            sweep.parked.push(body);
            return Ok(false);
        }
        let listed = async {
            let mut walk = Walk::open(self.engine.meta.clone(), body).await?;
            while let Some((_, extent)) = walk.next().await? {
                sweep.blobs.push(extent.blob.name);
            }
            walk.delete(&mut sweep.batch);
            Ok::<_, Error>(())
        };
        if let Err(error) = listed.await {
            if matches!(error, Error::Unavailable) {
                return Err(error);
            }
            // One damaged manifest must not hold up all others. It stays parked until the next start.
            tracing::error!(%error, body = %body.0, "cannot read the manifest of a deleted object");
            return Ok(false);
        }
        if sweep.blobs.len() >= BACKGROUND_STEP {
            self.engine.delete_blobs(&std::mem::take(&mut sweep.blobs)).await?;
        }
        Ok(true)
    }

    async fn delete_parts(&self, upload: UploadId) -> Result<()> {
        self.drain(keys::parts(upload), |row, batch| {
            let part = uploads::take_part(row, batch)?;
            batch.log(&Change::Discarded(part.blob.name));
            Ok(())
        })
        .await
    }

    async fn end_uploads(&self, bucket: BucketId) -> Result<()> {
        self.drain(Table::Uploads.prefix(bucket, ""), uploads::end).await
    }

    /// Commits, in steps, what `remove` makes of each row under the prefix.
    async fn drain(&self, prefix: Vec<u8>, remove: impl Fn(&Row, &mut Batch) -> Result<()>) -> Result<()> {
        let mut scan = Scan::prefix(prefix, BACKGROUND_STEP);
        loop {
            let rows = self.engine.meta.scan(scan.clone()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            let mut batch = Batch::freeing_space();
            rows.iter().try_for_each(|row| remove(row, &mut batch))?;
            if self.engine.commit(batch).await? {
                scan = scan.after(&last.key);
            }
        }
    }
}

#[async_trait]
impl Worker for Collector {
    fn name(&self) -> &'static str {
        READER
    }

    async fn step(&mut self) -> Result<bool> {
        // After a failure only the index knows what was committed, and a release must never be counted twice.
        if !std::mem::take(&mut self.has_started) {
            self.start().await?;
        }
        let has_more = self.collect().await?;
        self.has_started = has_more.is_some();
        Ok(has_more.unwrap_or(true))
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = self.engine.meta.wait_for_log(self.position) => {}
            () = tokio::time::sleep(PARKED_RETRY), if !self.parked.is_empty() || self.engine.is_shared() => {}
        }
        tokio::time::sleep(PAUSE).await;
    }
}
