//! The keys and records of pools and their upkeep. A shelf is a pool's name, a zero byte and a drive's number. The
//! data folder is the pool with the empty name.
//!
//! | Key | Row |
//! |---|---|
//! | `l` blob | A [`Location`] |
//! | `h` shelf | Counts the bytes of the pieces that locations name there |
//! | `t` shelf, time, piece | A piece to be deleted from that time on |
//! | `q` pool, a zero byte, blob | A [`Repair`] |
//! | `o` pool | A pool of drives that has been laid out, or the address of a remote pool |
//! | `j` name | A [`Pass`] |
//! | `z` the key of a version's row | The [`Damage`] that the last scrub found there |

use minicbor::{Decode, Encode};

use crate::blobs::BlobName;
use crate::blobs::storage::{Piece, Placement, Shelf};
use crate::engine::records::Blob;
use crate::engine::{Time, VersionId};
use crate::meta::{Key, records};

pub(in crate::engine) const LOCATIONS: u8 = b'l';
pub(in crate::engine) const STORED: u8 = b'h';
pub(in crate::engine) const TRASH: u8 = b't';
pub(super) const DAMAGE: u8 = b'z';

/// The time of a piece's deletion until it has been judged by the holds of backups.
pub const AT_ONCE: Time = Time(0);
/// The time of a piece's deletion if no backup has it.
pub const UNHELD: Time = Time(1);

/// Where a blob is. One in the data folder has none.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Location {
    #[n(0)]
    pub blob: Blob,
    #[n(1)]
    pub placement: Placement,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Repair {
    #[n(0)]
    pub bad: Vec<Piece>,
    /// Whether the blob is to get a wider stripe once all drives are in.
    #[n(1)]
    pub restripe: bool,
}

/// How far a heal, a scrub or a drain has come.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Pass {
    /// `None` before the first pass, when the row only says since when one is awaited.
    #[n(0)]
    pub started: Option<Time>,
    #[n(1)]
    pub ended: Option<Time>,
    /// The last row that is done. It is empty before the first, and after the last.
    #[cbor(n(2), with = "minicbor::bytes")]
    pub cursor: Vec<u8>,
    /// For a heal, whether it restripes. For a scrub, whether it reads remote pools too.
    #[n(3)]
    pub is_extended: bool,
    #[n(4)]
    pub checked: u64,
    #[n(5)]
    pub bytes: u64,
    /// For a drain, the blobs that it has moved.
    #[n(6)]
    pub repaired: u64,
    #[n(7)]
    pub failed: u64,
    #[n(8)]
    pub was_stopped: bool,
    #[n(9)]
    pub drain: Option<Drain>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Drain {
    /// The data folder has the empty name.
    #[n(0)]
    pub from: String,
    #[n(1)]
    pub to: String,
    /// Whether this round has found something to move, so that another must follow.
    #[n(2)]
    pub was_busy: bool,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Damage {
    #[n(0)]
    pub bucket: String,
    #[n(1)]
    pub key: String,
    #[n(2)]
    pub version: VersionId,
    #[n(3)]
    pub cause: String,
}

records!(Location => 1, Repair => 1, Pass => 1, Damage => 1);

pub fn location(blob: BlobName) -> Key {
    [&[LOCATIONS], &blob.to_bytes()[..]].concat()
}

fn in_pool(table: u8, pool: &str) -> Key {
    [&[table], pool.as_bytes(), &[0]].concat()
}

fn on_shelf(table: u8, shelf: &Shelf) -> Key {
    [in_pool(table, &shelf.pool), shelf.drive.to_be_bytes().to_vec()].concat()
}

pub fn stored(shelf: &Shelf) -> Key {
    on_shelf(STORED, shelf)
}

pub(super) fn shelf_in(row: &[u8]) -> Option<Shelf> {
    let (pool, drive) = row.get(1..)?.split_last_chunk()?;
    Some(Shelf { pool: str::from_utf8(pool.strip_suffix(&[0])?).ok()?.into(), drive: u32::from_be_bytes(*drive) })
}

pub(in crate::engine) fn trash_on(shelf: &Shelf) -> Key {
    on_shelf(TRASH, shelf)
}

pub(in crate::engine) fn trash_from(shelf: &Shelf, time: Time) -> Key {
    [trash_on(shelf), time.0.max(0).to_be_bytes().to_vec()].concat()
}

pub fn trash(shelf: &Shelf, time: Time, piece: BlobName) -> Key {
    [trash_from(shelf, time), piece.to_bytes().to_vec()].concat()
}

/// When the piece that this key names is to be deleted.
pub(in crate::engine) fn due(trash: &[u8]) -> Time {
    trash.last_chunk::<24>().and_then(|end| end.first_chunk()).map_or(AT_ONCE, |time| Time(i64::from_be_bytes(*time)))
}

/// No hold is asked again about a deletion that has a time, so this moves such a one to `until`, if that is later.
pub(in crate::engine) fn put_off(mut trash: Key, until: Time) -> Key {
    if AT_ONCE < due(&trash) && due(&trash) < until {
        let end = trash.len() - 16;
        trash[end - 8..end].copy_from_slice(&until.0.to_be_bytes());
    }
    trash
}

/// In the key of a piece to be deleted, a repair or a reservation.
pub(in crate::engine) fn last_name_in(row: &[u8]) -> Option<BlobName> {
    BlobName::from_bytes(row.last_chunk::<16>()?)
}

pub(super) fn repairs(pool: &str) -> Key {
    in_pool(b'q', pool)
}

pub fn repair(pool: &str, blob: BlobName) -> Key {
    [repairs(pool), blob.to_bytes().to_vec()].concat()
}

pub fn pool(name: &str) -> Key {
    [b"o", name.as_bytes()].concat()
}

pub fn pass(name: &str) -> Key {
    [b"j", name.as_bytes()].concat()
}
