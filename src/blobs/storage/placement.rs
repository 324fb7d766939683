//! Where a blob in a pool is. These types are stored, so `meta::Record`'s rules bind them.
//!
//! A piece is never changed. A repair or a move writes new pieces under a new name, and swaps the placement.

use minicbor::{Decode, Encode};

use crate::blobs::BlobName;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Placement {
    #[n(0)]
    pub pool: String,
    /// The whole blob in a remote pool, or the data shards and then the parity shards.
    #[n(1)]
    pub pieces: Vec<Piece>,
    /// `None` in a remote pool.
    #[n(2)]
    pub code: Option<Code>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Piece {
    /// Its number in the pool, from 1. A remote pool has only 0.
    #[n(0)]
    pub drive: u32,
    #[n(1)]
    pub name: BlobName,
}

/// How a blob is cut into shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Code {
    /// The shards that a read needs.
    #[n(0)]
    pub data: u8,
    /// Bytes of each shard in a whole stripe.
    #[n(1)]
    pub block: u32,
    /// Whether it was written with the parity of `REDUCED_REDUNDANCY`.
    #[n(2)]
    pub is_reduced: bool,
}

/// One drive of a pool, or a remote pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    pub pool: String,
    pub drive: u32,
}

impl Shelf {
    pub fn data_folder() -> Self {
        Self { pool: super::DATA_FOLDER.into(), drive: 0 }
    }
}

impl std::fmt::Display for Shelf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.pool.as_str(), self.drive) {
            (super::DATA_FOLDER, _) => write!(f, "the data folder"),
            (pool, 0) => write!(f, "the pool {pool}"),
            (pool, drive) => write!(f, "drive {drive} of the pool {pool}"),
        }
    }
}

impl Placement {
    pub fn shelf(&self, piece: &Piece) -> Shelf {
        Shelf { pool: self.pool.clone(), drive: piece.drive }
    }

    /// What each piece of a blob of `size` bytes takes.
    pub fn piece_size(&self, size: u64) -> u64 {
        self.code.map_or(size, |code| code.shard_size(size))
    }
}
