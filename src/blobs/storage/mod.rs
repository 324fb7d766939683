//! All the places that blobs can be in: the data folder, pools of drives, and remote pools.

mod capacity;
mod placement;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::capacity::Capacity;
pub use self::placement::{Code, Piece, Placement, Shelf};
use super::erasure::{ShardReader, ShardWriter};
use super::pool::{DriveSet, PoolLabel};

use super::{BlobError, BlobName, BlobReader, BlobWriter, Blobs, Buffer};
use crate::config::{DEFAULT_POOL, StorageSettings};

/// Where a pool's name is wanted, this names the data folder.
pub const DATA_FOLDER: &str = "";

/// Files removed in one call, few enough that a busy drive does not look hung.
const DELETES_PER_CALL: usize = 64;

pub struct Storage {
    pub settings: StorageSettings,
    /// Differs in a copy of the data folder, whose original may still be writing to the same remote pools.
    pub fingerprint: u64,
    data: Arc<dyn Blobs>,
    pools: BTreeMap<String, Pool>,
}

pub enum Pool {
    Drives(Arc<DriveSet>),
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
    Striped(ShardWriter),
}

/// A blob that is durable. Its drives cannot leave their pool until this is dropped.
#[derive(Default)]
pub struct Written {
    /// `None` in the data folder.
    pub placement: Option<Placement>,
    /// The pieces that were not written whole.
    pub lacking: Vec<Piece>,
    /// Whether it takes more room than it should, because drives were out.
    pub is_narrow: bool,
    pub(super) _leases: Vec<Arc<()>>,
}

impl Destination {
    /// Whether small bodies may stay in the index instead.
    pub fn is_default_pool(&self) -> bool {
        self.pool.as_deref().is_none_or(|pool| pool == DEFAULT_POOL)
    }
}

impl Storage {
    pub fn new(
        settings: StorageSettings,
        data: Arc<dyn Blobs>,
        pools: BTreeMap<String, Pool>,
        fingerprint: u64,
    ) -> Arc<Self> {
        Arc::new(Self { settings, fingerprint, data, pools })
    }

    pub fn destination(&self, class: &str) -> Option<Destination> {
        let name = self.settings.pool_of(class)?;
        let is_reduced = class == "REDUCED_REDUNDANCY" && self.drive_set(name).is_ok();
        Some(Destination { pool: self.pools.contains_key(name).then(|| name.to_owned()), is_reduced })
    }

    pub fn pools(&self) -> &BTreeMap<String, Pool> {
        &self.pools
    }

    /// The names of the pools, and then [`DATA_FOLDER`].
    pub fn places(&self) -> impl Iterator<Item = &str> {
        self.pools.keys().map(String::as_str).chain([DATA_FOLDER])
    }

    pub fn drive_sets(&self) -> impl Iterator<Item = &Arc<DriveSet>> {
        self.pools.keys().filter_map(|name| self.drive_set(name).ok())
    }

    pub fn drive_set(&self, name: &str) -> Result<&Arc<DriveSet>, BlobError> {
        match self.pool(name)? {
            Pool::Drives(set) => Ok(set),
            Pool::Remote { .. } => Err(changed_kind(name)),
        }
    }

    pub fn data_folder(&self) -> &dyn Blobs {
        &*self.data
    }

    /// Everywhere in the pool that a piece can be. Nowhere, if the pool is not in the config.
    pub fn shelves(&self, pool: &str) -> Vec<Shelf> {
        let drives = match self.pools.get(pool) {
            Some(Pool::Drives(set)) => set.state().roster.members.iter().map(|member| member.number).collect(),
            Some(Pool::Remote { .. }) => vec![0],
            None if pool == DATA_FOLDER => vec![0],
            None => Vec::new(),
        };
        drives.into_iter().map(|drive| Shelf { pool: pool.into(), drive }).collect()
    }

    /// Refuses early if so many bytes are known not to fit.
    pub fn check_room(&self, destination: &Destination, size: u64) -> Result<(), BlobError> {
        match destination.pool.as_deref().map(|name| self.pool(name)).transpose()? {
            None => self.data.check_room(size),
            Some(Pool::Remote { direct, .. }) => direct.check_room(size),
            Some(Pool::Drives(set)) => set.plan_blob(0, Some(size), destination.is_reduced).map(drop),
        }
    }

    pub async fn create(
        &self,
        destination: &Destination,
        name: BlobName,
        size: Option<u64>,
    ) -> Result<Writer, BlobError> {
        let Some(pool) = &destination.pool else { return Ok(Writer::Whole(self.data.create(name).await?, None)) };
        match self.pool(pool)? {
            Pool::Remote { direct, .. } => {
                let placement = Placement { pool: pool.clone(), pieces: vec![Piece { drive: 0, name }], code: None };
                Ok(Writer::Whole(direct.create(name).await?, Some(placement)))
            }
            Pool::Drives(set) => {
                let plan = set.plan_blob(name.serial, size, destination.is_reduced)?;
                ShardWriter::create(set.clone(), name, plan).await.map(Writer::Striped)
            }
        }
    }

    pub async fn open(
        &self,
        placement: &Placement,
        size: u64,
        access: Access,
    ) -> Result<Box<dyn BlobReader>, BlobError> {
        match (self.pool(&placement.pool)?, placement.code, &placement.pieces[..]) {
            (Pool::Remote { cached, .. }, None, [whole]) if access == Access::Cached => {
                cached.open(whole.name, size).await
            }
            (Pool::Remote { direct, .. }, None, [whole]) => direct.open(whole.name, size).await,
            (Pool::Drives(set), Some(code), pieces) => {
                Ok(Box::new(ShardReader::new(set.clone(), code, pieces, size, access == Access::Thorough)))
            }
            _ => Err(changed_kind(&placement.pool)),
        }
    }

    /// Of every piece on the shelf, whole or in part.
    pub async fn names(&self, shelf: &Shelf) -> Result<Vec<BlobName>, BlobError> {
        if shelf.pool == DATA_FOLDER {
            return self.data.names().await;
        }
        match self.pool(&shelf.pool)? {
            Pool::Remote { direct, .. } => direct.names().await,
            Pool::Drives(set) => set.online(shelf.drive).ok_or_else(|| out(shelf))?.files.clone().names().await,
        }
    }

    /// Removes pieces durably. A name that does not exist is no error.
    pub async fn delete(&self, shelf: &Shelf, names: Vec<BlobName>) -> Result<(), BlobError> {
        if shelf.pool == DATA_FOLDER {
            return self.data.delete(names).await;
        }
        let set = match self.pool(&shelf.pool)? {
            Pool::Remote { cached, .. } => return cached.delete(names).await,
            Pool::Drives(set) => set,
        };
        let drive = set.online(shelf.drive).ok_or_else(|| out(shelf))?;
        for names in names.chunks(DELETES_PER_CALL) {
            let (folder, root, id, names) = (drive.files.clone(), drive.path.clone(), drive.id, names.to_vec());
            // On the mount point of a drive that has gone, every name would seem to be deleted.
            let deleted = drive.write(move || folder.delete(&names).and_then(|()| PoolLabel::confirm(&root, id)));
            deleted.await.map_err(|_| out(shelf))?;
        }
        Ok(())
    }

    fn pool(&self, name: &str) -> Result<&Pool, BlobError> {
        self.pools.get(name).ok_or_else(|| BlobError::Unavailable(format!("The pool {name} is not in the config.")))
    }
}

fn out(shelf: &Shelf) -> BlobError {
    BlobError::Unavailable(format!("Drive {} of the pool {} is out.", shelf.drive, shelf.pool))
}

fn changed_kind(pool: &str) -> BlobError {
    BlobError::Unavailable(format!("The pool {pool} is of another kind than when the object was written."))
}

impl Writer {
    pub async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        match self {
            Self::Whole(writer, _) => writer.append(bytes).await,
            Self::Striped(writer) => writer.append(bytes).await,
        }
    }

    pub async fn finish(self) -> Result<Written, BlobError> {
        match self {
            Self::Whole(writer, placement) => {
                writer.finish().await.map(|()| Written { placement, ..Written::default() })
            }
            Self::Striped(writer) => writer.finish().await,
        }
    }
}
