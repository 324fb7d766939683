//! The objects of a speed test. They have the bytes and rows of real ones, but are in no bucket, so no listing, quota,
//! rule or link sees them. Their keys name the process that made them, so the collector finds what a crash left.

use std::hint::black_box;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};

use super::history::Stored;
use super::records::{BodyId, Summary, Version};
use super::{Algorithm, Attributes, ETag, Engine, Error, Intake, Result, Wanted, edit, keys};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Read, Record, Row, Scan};

impl Engine {
    pub(super) async fn put_probe(&self, body: impl Stream<Item = Result<Bytes>>, size: u64) -> Result<BodyId> {
        let intake =
            Intake { size: Some(size), wanted: Wanted::default().with(Algorithm::DEFAULT), ..Intake::default() };
        let (staged, id, mut batch) = (self.stage(body, intake).await?, self.new_body_id(), Batch::default());
        let (etag, checksum) = (Some(ETag::single(staged.etag)), staged.digests.get(Algorithm::DEFAULT).cloned());
        let summary = Summary { size, etag, checksum, ..Summary::placeholder(self.now()) };
        let version = Version::new(summary, staged.place.attach(id, &mut batch), Attributes::default(), None);
        batch.check(keys::probe(id), None);
        batch.put_raw(keys::probe(id), edit::link(version.body), version.to_stored());
        if !self.commit(batch).await? {
            return Err(Error::Contended);
        }
        staged.place.committed();
        Ok(id)
    }

    /// Reads and verifies all of its bytes.
    pub(super) async fn get_probe(self: &Arc<Self>, id: BodyId) -> Result<()> {
        let find = || async move {
            let [mut row, mut body] = self.meta.read_each([Read::Get(keys::probe(id)), Read::Follow(0)]).await?;
            row.pop().map(|row| Ok(Stored { body: body.pop(), ..Stored::from_row(row)? })).transpose()
        };
        let object = self.pinned(find).await?.ok_or(Error::Contended)?;
        let mut bytes = self.read(&object, 0..object.version().summary.size).await?;
        while black_box(bytes.try_next().await?).is_some() {}
        Ok(())
    }

    pub(super) async fn delete_probe(&self, id: BodyId) -> Result<()> {
        let row = self.meta.get(keys::probe(id)).await?;
        if self.delete_probes(row.iter()).await? { Ok(()) } else { Err(Error::Contended) }
    }

    /// Deletes those of processes that have ended or lost their lease, and this one's if `own`.
    pub(super) async fn clear_probes(&self, own: bool) -> Result<()> {
        let mut scan = Scan::prefix(vec![keys::PROBES], BACKGROUND_STEP);
        loop {
            let rows = self.meta.scan(scan.clone()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            // After the rows, so that a gateway which has just joined is not taken for one that has gone.
            let (mut runs, _) = self.company(0).await?;
            runs.retain(|&run| !own || run != self.run);
            let is_left = |row: &&Row| keys::name_in(&row.key).is_ok_and(|name| !runs.contains(&name.run));
            if self.delete_probes(rows.iter().filter(is_left)).await? {
                scan = scan.after(&last.key);
            }
        }
    }

    async fn delete_probes(&self, rows: impl Iterator<Item = &Row>) -> Result<bool> {
        let mut batch = Batch::freeing_space();
        for row in rows {
            batch.take(row);
            edit::release(row.record::<Version>()?.body, &mut batch);
        }
        Ok(batch.writes.is_empty() || self.commit(batch).await?)
    }
}
