//! A remote pool that a test can take down, hold up, spoil and watch. Its blobs lie in the data folder.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use stowd::blobs::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};

use super::eventually;

#[derive(Clone)]
pub struct Tier {
    inner: Arc<dyn Blobs>,
    state: Arc<Mutex<TierState>>,
}

#[derive(Default)]
pub struct TierState {
    pub is_down: bool,
    /// While this is set, a writer does not report that its blob is durable.
    pub is_held: bool,
    /// An offset whose byte is wrong until its reader is distrusted.
    pub rot: Option<u64>,
    pub attempts: usize,
    pub written: usize,
    pub announced: Vec<Range<u64>>,
    pub reads: Vec<Range<u64>>,
}

impl Tier {
    pub fn new(inner: Arc<dyn Blobs>) -> Self {
        Self { inner, state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, TierState> {
        self.state.lock()
    }

    fn reach(&self) -> Result<(), BlobError> {
        if self.state().is_down { Err(BlobError::Unavailable("The pool is down.".into())) } else { Ok(()) }
    }
}

#[async_trait]
impl Blobs for Tier {
    fn check_room(&self, _: u64) -> Result<(), BlobError> {
        Ok(())
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        self.state().attempts += 1;
        self.reach()?;
        Ok(Box::new(Writer(self.clone(), self.inner.create(name).await?)))
    }

    async fn open(&self, name: BlobName, size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        self.reach()?;
        let rot = self.state().rot;
        Ok(Box::new(Reader { tier: self.clone(), inner: self.inner.open(name, size).await?, rot }))
    }

    /// They are listed with the data folder's.
    async fn names(&self) -> Result<Vec<BlobName>, BlobError> {
        Ok(Vec::new())
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        self.reach()?;
        self.inner.delete(names).await
    }
}

struct Writer(Tier, Box<dyn BlobWriter>);

#[async_trait]
impl BlobWriter for Writer {
    async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        self.1.append(bytes).await
    }

    async fn finish(self: Box<Self>) -> Result<(), BlobError> {
        let Self(tier, inner) = *self;
        inner.finish().await?;
        tier.state().written += 1;
        eventually("the pool lets go", || !tier.state().is_held).await;
        Ok(())
    }
}

struct Reader {
    tier: Tier,
    inner: Box<dyn BlobReader>,
    rot: Option<u64>,
}

#[async_trait]
impl BlobReader for Reader {
    fn will_read(&mut self, range: Range<u64>) {
        self.tier.state().announced.push(range);
    }

    async fn read_at(&mut self, offset: u64, buffer: Buffer) -> Result<Buffer, BlobError> {
        let range = offset..offset + buffer.len() as u64;
        let mut buffer = self.inner.read_at(offset, buffer).await?;
        if let Some(at) = self.rot.filter(|at| range.contains(at)) {
            buffer[usize::try_from(at - offset).unwrap()] ^= 1;
        }
        self.tier.state().reads.push(range);
        Ok(buffer)
    }

    fn distrust(&mut self) -> bool {
        self.rot.take().is_some()
    }
}
