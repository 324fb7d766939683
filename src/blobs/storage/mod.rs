//! All the places that blobs can be in: the data folder, pools of drives, and remote pools.

mod placement;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::placement::{Code, Piece, Placement, Shelf};
use super::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};
use crate::config::{DEFAULT_POOL, StorageSettings};

pub struct Storage {
    pub settings: StorageSettings,
    data: Arc<dyn Blobs>,
    pools: BTreeMap<String, Pool>,
}

pub enum Pool {
    Remote { direct: Arc<dyn Blobs>, cached: Arc<dyn Blobs> },
}

/// Where the blobs of a storage class go. Classes with equal destinations can share bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// `None` for the data folder.
    pub pool: Option<String>,
    /// Only ever set for a pool of drives.
    pub is_reduced: bool,
}

/// What a blob is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Cached,
    Direct,
    /// Past the cache, and with every shard checked.
    Thorough,
}

pub enum Writer {
    Whole(Box<dyn BlobWriter>, Option<Placement>),
}

/// A blob that is durable.
pub struct Written {
    /// `None` in the data folder.
    pub placement: Option<Placement>,
}

impl Code {
    pub fn shard_size(self, size: u64) -> u64 {
        size
    }
}

impl Destination {
    /// Whether small bodies may stay in the index instead.
    pub fn is_default_pool(&self) -> bool {
        self.pool.as_deref().is_none_or(|pool| pool == DEFAULT_POOL)
    }
}

impl Storage {
    pub fn new(settings: StorageSettings, data: Arc<dyn Blobs>, pools: BTreeMap<String, Pool>) -> Arc<Self> {
        Arc::new(Self { settings, data, pools })
    }

    /// The name of the pool that holds a class, if the server has the class.
    pub fn pool_of(&self, class: &str) -> Option<&str> {
        let built_in = matches!(class, "STANDARD" | "REDUCED_REDUNDANCY").then_some(DEFAULT_POOL);
        self.settings.classes.get(class).map(String::as_str).or(built_in)
    }

    pub fn destination(&self, class: &str) -> Option<Destination> {
        let name = self.pool_of(class)?;
        Some(Destination { pool: self.pools.contains_key(name).then(|| name.to_owned()), is_reduced: false })
    }

    pub fn has_pools(&self) -> bool {
        !self.pools.is_empty()
    }

    pub fn data_folder(&self) -> &dyn Blobs {
        &*self.data
    }

    pub fn check_room(&self, destination: &Destination, size: u64) -> Result<(), BlobError> {
        match destination.pool.as_deref().map(|name| self.pool(name)).transpose()? {
            None => self.data.check_room(size),
            Some(Pool::Remote { direct, .. }) => direct.check_room(size),
        }
    }

    pub async fn create(
        &self,
        destination: &Destination,
        name: BlobName,
        _size: Option<u64>,
    ) -> Result<Writer, BlobError> {
        let Some(pool) = &destination.pool else { return Ok(Writer::Whole(self.data.create(name).await?, None)) };
        match self.pool(pool)? {
            Pool::Remote { direct, .. } => {
                let placement = Placement { pool: pool.clone(), pieces: vec![Piece { drive: 0, name }], code: None };
                Ok(Writer::Whole(direct.create(name).await?, Some(placement)))
            }
        }
    }

    pub async fn open(
        &self,
        placement: &Placement,
        size: u64,
        access: Access,
    ) -> Result<Box<dyn BlobReader>, BlobError> {
        match self.pool(&placement.pool)? {
            Pool::Remote { direct, cached } => {
                let blobs = if access == Access::Cached { cached } else { direct };
                blobs.open(placement.pieces[0].name, size).await
            }
        }
    }

    fn pool(&self, name: &str) -> Result<&Pool, BlobError> {
        self.pools.get(name).ok_or_else(|| BlobError::Unavailable(format!("The pool {name} is not in the config.")))
    }
}

impl Writer {
    pub async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        match self {
            Self::Whole(writer, _) => writer.append(bytes).await,
        }
    }

    pub async fn finish(self) -> Result<Written, BlobError> {
        match self {
            Self::Whole(writer, placement) => writer.finish().await.map(|()| Written { placement }),
        }
    }
}
