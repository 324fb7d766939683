//! Where object bytes live: immutable blobs, each under a name that is never used twice.
//!
//! A store of blobs keeps bytes and nothing else. Telling good bytes from bad is the job of [`frame`].

mod buffer;
pub mod cache;
pub mod drive;
pub mod erasure;
pub mod frame;
pub mod pool;
pub mod remote;
pub mod storage;

use std::ops::Range;
use std::{fmt, io};

use async_trait::async_trait;
use minicbor::{Decode, Encode};

pub use buffer::{Buffer, BufferPool};

#[async_trait]
pub trait Blobs: Send + Sync {
    /// Refuses early if `expected_size` more bytes are known not to fit.
    fn check_room(&self, expected_size: u64) -> Result<(), BlobError>;

    /// Fails if the store is known to be out of reach.
    async fn check(&self) -> Result<(), BlobError> {
        Ok(())
    }

    /// Like `check`, but it calls the store only if the last call found it out of reach.
    async fn is_down(&self) -> bool {
        false
    }

    /// `None` if the store does not tell.
    fn room(&self) -> Option<drive::Room> {
        None
    }

    /// Starts a blob. Until it is finished it may exist in part, and only `delete` removes it.
    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError>;

    /// Writes a whole blob, as `create`, `append` and `finish` do.
    async fn put(&self, name: BlobName, bytes: Buffer) -> Result<(), BlobError> {
        let mut writer = self.create(name).await?;
        writer.append(bytes).await?;
        writer.finish().await
    }

    /// `size` is what was appended. A blob that does not exist is `Missing`, here or at the first read.
    async fn open(&self, name: BlobName, size: u64) -> Result<Box<dyn BlobReader>, BlobError>;

    /// Of every blob that exists, whole or in part, in no order.
    async fn names(&self) -> Result<Vec<BlobName>, BlobError>;

    /// Removes blobs durably. A name that does not exist is no error.
    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError>;
}

#[async_trait]
pub trait BlobWriter: Send {
    async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError>;

    /// After this returns, the blob survives a power cut.
    async fn finish(self: Box<Self>) -> Result<(), BlobError>;
}

#[async_trait]
pub trait BlobReader: Send {
    /// Says that the next reads will go through this range in order, so that it can be fetched in few calls.
    fn will_read(&mut self, _range: Range<u64>) {}

    /// Fills the whole buffer with the bytes at `offset`, or fails.
    async fn read_at(&mut self, offset: u64, buffer: Buffer) -> Result<Buffer, BlobError>;

    /// Says that the bytes last read were wrong. Returns whether reading them again may give better ones.
    fn distrust(&mut self) -> bool {
        false
    }

    /// The shards that were found to be damaged or missing, on drives that are in.
    fn damaged(&self) -> Vec<storage::Piece> {
        Vec::new()
    }
}

/// A random id of the process that made the blob, and a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
pub struct BlobName {
    #[n(0)]
    pub run: u64,
    #[n(1)]
    pub serial: u64,
}

impl BlobName {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.run) << 64 | u128::from(self.serial)).to_be_bytes()
    }

    /// From how it is shown.
    fn parse(text: &str) -> Option<Self> {
        let (run, serial) = text.split_once('-')?;
        Some(Self { run: u64::from_str_radix(run, 16).ok()?, serial: u64::from_str_radix(serial, 16).ok()? })
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (run, serial) = bytes.split_first_chunk()?;
        Some(Self { run: u64::from_be_bytes(*run), serial: u64::from_be_bytes(serial.try_into().ok()?) })
    }
}

impl fmt::Display for BlobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{:x}", self.run, self.serial)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("the drive is full")]
    Full,
    #[error("blob {0} is missing")]
    Missing(BlobName),
    /// It may work again later. The text is fit for a client, so it holds no path, URL or secret.
    #[error("{0}")]
    Unavailable(String),
    #[error("blob {name}: {source}")]
    Io { name: BlobName, source: io::Error },
}

impl BlobError {
    fn from_io(name: BlobName, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            io::ErrorKind::NotFound => Self::Missing(name),
            _ => Self::Io { name, source },
        }
    }
}
