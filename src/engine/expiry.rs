//! Ends uploads that were started too long ago. It reads them oldest first, so it never looks at a young one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Engine, Result, UploadId, Worker, keys, uploads};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Key, Read, Scan};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct UploadExpiry {
    engine: Arc<Engine>,
    /// All before this has been ended, and is not read through again.
    done: Key,
}

impl UploadExpiry {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, done: vec![keys::UPLOAD_AGES] }
    }
}

#[async_trait]
impl Worker for UploadExpiry {
    fn name(&self) -> &'static str {
        "upload expiry"
    }

    async fn step(&mut self) -> Result<bool> {
        let engine = &self.engine;
        let cutoff = engine.clock.now().checked_sub(engine.upload_expiry).map_or(0, |cutoff| cutoff.as_microsecond());
        let end = keys::upload_age(UploadId::new(u64::try_from(cutoff).unwrap_or(0), 0));
        let ages =
            engine.meta.scan(Scan { start: self.done.clone(), end, limit: BACKGROUND_STEP, rollup: None }).await?;
        let Some(last) = ages.last() else { return Ok(false) };

        let reads = ages.iter().filter_map(|age| Some(Read::Get(age.link.as_ref()?.to_vec())));
        let rows: Vec<_> = engine.meta.read(reads.collect()).await?.into_iter().flatten().collect();
        let mut batch = Batch::freeing_space();
        rows.iter().try_for_each(|row| uploads::end(row, &mut batch))?;
        if engine.commit(batch).await? {
            tracing::info!(count = rows.len(), "unfinished uploads expired");
            self.done = [&last.key[..], &[0]].concat();
        }
        Ok(true)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(LONGEST_PAUSE.min(self.engine.upload_expiry / 2)).await;
    }
}
