//! A fixed number of reusable buffers, which bounds the memory of all transfers together.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub struct BufferPool {
    buffer_size: usize,
    permits: Semaphore,
    spare: Mutex<Vec<Vec<u8>>>,
}

impl BufferPool {
    /// Buffers are allocated when first needed, so an idle pool costs nothing.
    pub fn new(count: usize, buffer_size: usize) -> Arc<Self> {
        Arc::new(Self { buffer_size, permits: Semaphore::new(count), spare: Mutex::default() })
    }

    /// Waits its turn for a buffer, which has the pool's size and arbitrary contents.
    pub async fn take(self: &Arc<Self>) -> Buffer {
        self.permits.acquire().await.expect("the semaphore is never closed").forget();
        self.lend()
    }

    pub fn try_take(self: &Arc<Self>) -> Option<Buffer> {
        self.permits.try_acquire().ok()?.forget();
        Some(self.lend())
    }

    pub fn available(&self) -> usize {
        self.permits.available_permits()
    }

    fn lend(self: &Arc<Self>) -> Buffer {
        let spare = self.spare.lock().pop();
        let bytes = spare.unwrap_or_else(|| vec![0; self.buffer_size]);
        Buffer { len: bytes.len(), bytes, pool: Some(self.clone()) }
    }
}

/// Bytes that go back to their pool, if they came from one, when dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    len: usize,
    pool: Option<Arc<BufferPool>>,
}

impl Buffer {
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len(), bytes, pool: None }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.spare.lock().push(std::mem::take(&mut self.bytes));
            pool.permits.add_permits(1);
        }
    }
}
