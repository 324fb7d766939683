//! Gathers a blob's objects one by one, and sends each in the background while the next arrives.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::PutOptions;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use super::link::Link;
use super::spool::{Room, Spool};
use super::{OBJECT_BYTES, Stem};
use crate::blobs::{BlobError, BlobName, BlobWriter, Buffer};
use crate::limits::{
    REMOTE_GATHERING_BYTES, REMOTE_PUTS_PER_UPLOAD, REMOTE_READ, REMOTE_SENDING_BYTES, REMOTE_SLOWEST_BYTES_PER_SECOND,
    REMOTE_SMALLEST_SHARE,
};

/// What all the uploads to a pool share.
pub struct Uploads {
    gathering: Room,
    /// One permit for each byte on its way to the store. Holding these never depends on a client.
    sending: Arc<Semaphore>,
    /// The blob and number of each object on its way.
    under_way: watch::Sender<HashSet<(BlobName, u64)>>,
}

impl Uploads {
    pub fn new(spill_folder: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            gathering: Room::new(REMOTE_GATHERING_BYTES, spill_folder),
            sending: Arc::new(Semaphore::new(REMOTE_SENDING_BYTES)),
            under_way: watch::Sender::default(),
        })
    }

    /// Waits for the PUTs of these blobs, any of which could otherwise land after its deletion.
    pub async fn settled(&self, names: &[BlobName]) {
        let names: HashSet<_> = names.iter().collect();
        let mut changes = self.under_way.subscribe();
        let _ = changes.wait_for(|objects| objects.iter().all(|(name, _)| !names.contains(name))).await;
    }
}

/// Lists an object as under way for as long as it lives.
struct UnderWay(Arc<Uploads>, (BlobName, u64));

impl UnderWay {
    fn new(uploads: Arc<Uploads>, object: (BlobName, u64)) -> Self {
        uploads.under_way.send_modify(|objects| _ = objects.insert(object));
        Self(uploads, object)
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.under_way.send_modify(|objects| _ = objects.remove(&self.1));
    }
}

pub struct Writer {
    link: Arc<Link>,
    uploads: Arc<Uploads>,
    name: BlobName,
    stem: Stem,
    spool: Spool,
    next_number: u64,
    /// These outlive a writer that is dropped: the store may still carry out a request that was cut off.
    puts: VecDeque<JoinHandle<Result<(), BlobError>>>,
}

impl Writer {
    pub fn new(link: Arc<Link>, uploads: Arc<Uploads>, name: BlobName, stem: Stem) -> Self {
        Self { link, uploads, name, stem, spool: Spool::default(), next_number: 0, puts: VecDeque::new() }
    }

    async fn send_spool(&mut self) -> Result<(), BlobError> {
        self.settle(REMOTE_PUTS_PER_UPLOAD - 1).await?;
        let share = u32::try_from(self.spool.len.max(REMOTE_SMALLEST_SHARE)).expect("an object has at most 8 MiB");
        let turn = self.link.while_alive(self.uploads.sending.clone().acquire_many_owned(share)).await;
        let permit = turn.map_err(|failure| self.link.unavailable(&failure))?.expect("the semaphore is never closed");
        let payload = std::mem::take(&mut self.spool).load().await.map_err(|cause| self.cannot_spill(&cause))?;

        let (link, key) = (self.link.clone(), self.stem.object(self.next_number));
        let under_way = UnderWay::new(self.uploads.clone(), (self.name, self.next_number));
        self.next_number += 1;
        self.puts.push_back(tokio::spawn(async move {
            let _held = (permit, under_way);
            let limit = REMOTE_READ + Duration::from_secs(u64::from(share) / REMOTE_SLOWEST_BYTES_PER_SECOND);
            let put = link.call(limit, link.store.put_opts(&key, payload, PutOptions::default())).await;
            put.map(drop).map_err(|failure| link.unavailable(&failure))
        }));
        Ok(())
    }

    /// Collects the PUTs that have ended, and waits until at most `most` are left.
    async fn settle(&mut self, most: usize) -> Result<(), BlobError> {
        loop {
            let are_too_many = self.puts.len() > most;
            let Some(put) = self.puts.pop_front_if(|put| are_too_many || put.is_finished()) else { return Ok(()) };
            put.await.map_err(|error| BlobError::Io { name: self.name, source: error.into() })??;
        }
    }

    fn cannot_spill(&self, cause: &io::Error) -> BlobError {
        let pool = &self.link.pool;
        tracing::warn!(pool, %cause, "cannot keep an upload in a temporary file");
        BlobError::Unavailable(format!("There is no room for more uploads to the pool {pool} at the moment."))
    }
}

#[async_trait]
impl BlobWriter for Writer {
    async fn append(&mut self, buffer: Buffer) -> Result<(), BlobError> {
        let (head, tail) = buffer.split_at(buffer.len().min(OBJECT_BYTES - self.spool.len));
        let pieces: Vec<_> = [head].into_iter().chain(tail.chunks(OBJECT_BYTES)).map(<[u8]>::to_vec).collect();
        drop(buffer);
        for piece in pieces {
            self.spool.push(piece, &self.uploads.gathering).await.map_err(|cause| self.cannot_spill(&cause))?;
            if self.spool.len == OBJECT_BYTES {
                self.send_spool().await?;
            }
        }
        self.settle(REMOTE_PUTS_PER_UPLOAD).await
    }

    async fn finish(mut self: Box<Self>) -> Result<(), BlobError> {
        if self.spool.len > 0 || self.next_number == 0 {
            self.send_spool().await?;
        }
        self.settle(0).await
    }
}
