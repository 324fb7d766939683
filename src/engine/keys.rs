//! The keys of the engine's rows. Each starts with its table's letter; numbers are big-endian.
//!
//! | Key | Row |
//! |---|---|
//! | `b` name | A bucket |
//! | `c` bucket, key | The current version, if it is an object |
//! | `m` bucket, key | The current version, if it is a delete marker |
//! | `v` bucket, key, inverted stamp | An older version, newest first |
//! | `a` bucket, key, version id | Links to an older version whose id holds no stamp |
//! | `d` body, and a page number after the first | An inline body or a page of a manifest |
//! | `s` body | Counts the versions that share a manifest, less one |
//! | `g` body | A manifest that waits for its last download to end before it is deleted |
//! | `u` bucket, key, upload | An unfinished upload |
//! | `x` upload | Links to an unfinished upload, oldest first |
//! | `p` upload, number | A part |
//! | `r` blob | A blob's name that is reserved and not yet committed. In a pool, it holds "POOL FINGERPRINT" |
//! | `n` bucket, `o` or `b` | Counts a bucket's object versions or their bytes |
//! | `y` class, `o` or `b` | The same for a storage class other than `STANDARD`, in all buckets |
//! | `H`, a letter | Counts what holds space, in all buckets. `held` lists the letters |
//! | `Y` body | An object of a speed test |
//! | `f` class, class, bucket, key as it is | A key with versions to move from the first class to the second |
//! | `e` time, bucket, key as it is | A visit by the lifecycle rules |
//! | `w` bucket | How far new lifecycle rules have been applied |
//! | `i` ... | Identities, which `iam` keeps |
//! | `h`, `j`, `l`, `o`, `q`, `t`, `z` | Pools and their upkeep, which `upkeep::rows` lists |
//! | `B`, `D`, `E`, `M`, `N` | Events, which `events::rows` lists |
//! | `F`, `L`, `O`, `P`, `T`, `U`, `V`, `W` | Replication, which `replica::records` lists |
//! | `G`, `S` | The group of sites, which `sites` and `iam::sharing` keep |
//! | `K` | Generated secrets, which `server::secrets` shares among gateways |
//! | `R` | Remote targets, which `remotes` keeps |
//! | `X` | Questions among gateways about a request, and logins, which `admin::inquiries` and `console::sessions` keep |
//! | `A` id | The hold of a backup on blobs |
//! | `k` name | The cursor of a reader of the change log |
//!
//! An object's key is stored with one added to each byte, and then a zero. UTF-8 never has 0xFF, so nothing
//! overflows, order is kept, and a key with a NUL in it cannot run into what follows.

use super::records::BodyId;
use super::settings::StorageClass;
use super::{BucketId, BucketName, Error, ObjectKey, Result, Stamp, Time, UploadId, VersionId};
use crate::blobs::BlobName;
use crate::meta::{BULK, Key};

/// The tables whose rows lie under a bucket and an object's key.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Table {
    Current = b'c',
    Markers = b'm',
    Older = b'v',
    Aliases = b'a',
    Uploads = b'u',
    Debts = b'O',
    Copies = b'F',
    Tombstones = b'T',
    Arrivals = b'U',
}

/// Where the object's key starts in the rows of a [`Table`].
pub const KEY_OFFSET: usize = 9;

pub const BUCKETS: u8 = b'b';
pub const MOVES: u8 = b'f';
pub const WALKS: u8 = b'w';

pub const BUCKET_COUNTS: u8 = b'n';
pub const CLASS_COUNTS: u8 = b'y';
pub const SHARES: u8 = b's';
pub const PROBES: u8 = b'Y';
pub const HOLDS: u8 = b'A';
pub const CURSORS: u8 = b'k';
pub const SEALING_KEYS: &[u8] = b"is";
pub const SECRETS: &[u8] = b"Ks";
pub const LOGINS: &[u8] = b"Xs";

pub const PARTS: u8 = b'p';
pub const PARKED: u8 = b'g';
pub const UPLOAD_AGES: u8 = b'x';
pub const RESERVATIONS: u8 = b'r';

impl Table {
    /// What the rows of all keys that start with `prefix` start with.
    pub fn prefix(self, bucket: BucketId, prefix: &str) -> Key {
        let mut row = Vec::with_capacity(KEY_OFFSET + prefix.len() + 18);
        row.push(self as u8);
        row.extend(bucket.0.to_be_bytes());
        row.extend(shift(prefix));
        row
    }

    /// The row of one key; in a table with several rows for a key, what they all start with.
    pub fn of(self, bucket: BucketId, key: &str) -> Key {
        self.with(bucket, key, &[])
    }

    fn with(self, bucket: BucketId, key: &str, suffix: &[u8]) -> Key {
        let mut row = self.prefix(bucket, key);
        row.push(0);
        row.extend(suffix);
        row
    }
}

pub fn shift(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().map(|byte| byte + 1)
}

/// The object's key, or the start of one, in a row of a [`Table`].
pub fn object_key(row: &[u8]) -> Result<String> {
    let shifted = row.get(KEY_OFFSET..).unwrap_or_default();
    let shifted = &shifted[..memchr::memchr(0, shifted).unwrap_or(shifted.len())];
    String::from_utf8(shifted.iter().map(|byte| byte - 1).collect()).map_err(|_| malformed())
}

pub fn bucket(name: &BucketName) -> Key {
    bucket_prefix(name.as_str())
}

pub fn bucket_prefix(prefix: &str) -> Key {
    [&[BUCKETS], prefix.as_bytes()].concat()
}

pub fn bucket_name(row: &[u8]) -> Result<BucketName> {
    BucketName::new(row.get(1..).and_then(|name| str::from_utf8(name).ok()).ok_or_else(malformed)?)
}

pub fn older(bucket: BucketId, key: &str, stamp: Stamp) -> Key {
    Table::Older.with(bucket, key, &[&(!stamp.tick).to_be_bytes()[..], &(!stamp.site).to_be_bytes()].concat())
}

/// The row of one version, in a table that has the oldest first.
pub fn stamped(table: Table, bucket: BucketId, key: &str, stamp: Stamp) -> Key {
    table.with(bucket, key, &[&stamp.tick.to_be_bytes()[..], &stamp.site.to_be_bytes()].concat())
}

/// The bucket in a row of a [`Table`].
pub fn bucket_in(row: &[u8]) -> Result<BucketId> {
    let id = row.get(1..).and_then(<[u8]>::first_chunk).ok_or_else(malformed)?;
    Ok(BucketId(u64::from_be_bytes(*id)))
}

pub fn alias(bucket: BucketId, key: &str, id: VersionId) -> Key {
    match id {
        VersionId::Null => Table::Aliases.of(bucket, key),
        VersionId::Uuid(bytes) => Table::Aliases.with(bucket, key, &bytes),
    }
}

pub fn body(id: BodyId) -> Key {
    named(BULK, id.0)
}

pub fn manifest_page(id: BodyId, page: usize) -> Key {
    [body(id), (page as u64).to_be_bytes().to_vec()].concat()
}

/// In the key of a body, or of a page of one.
pub fn body_in(row: &[u8]) -> Option<BodyId> {
    BlobName::from_bytes(row.get(1..)?.first_chunk::<16>()?).map(BodyId)
}

pub fn shares(id: BodyId) -> Key {
    named(SHARES, id.0)
}

pub fn parked(id: BodyId) -> Key {
    named(PARKED, id.0)
}

pub fn probe(id: BodyId) -> Key {
    named(PROBES, id.0)
}

pub fn reservation(name: BlobName) -> Key {
    named(RESERVATIONS, name)
}

fn named(table: u8, name: BlobName) -> Key {
    [&[table], &name.to_bytes()[..]].concat()
}

/// The name in the key of a reservation, a parked manifest or a probe.
pub fn name_in(row: &[u8]) -> Result<BlobName> {
    row.get(1..).and_then(BlobName::from_bytes).ok_or_else(malformed)
}

pub fn upload(bucket: BucketId, key: &ObjectKey, id: UploadId) -> Key {
    upload_marker(bucket, key.as_str(), id)
}

pub fn upload_marker(bucket: BucketId, key: &str, id: UploadId) -> Key {
    Table::Uploads.with(bucket, key, &id.0)
}

/// The id at the end of the key of an upload or of its age.
pub fn upload_id_in(row: &[u8]) -> Result<UploadId> {
    row.last_chunk().copied().map(UploadId).ok_or_else(malformed)
}

pub fn upload_age(id: UploadId) -> Key {
    [&[UPLOAD_AGES], &id.0[..]].concat()
}

pub fn parts(id: UploadId) -> Key {
    [&[PARTS], &id.0[..]].concat()
}

pub fn part(id: UploadId, number: u16) -> Key {
    [parts(id), number.to_be_bytes().to_vec()].concat()
}

pub fn object_count(bucket: BucketId) -> Key {
    [&[BUCKET_COUNTS], &bucket.0.to_be_bytes()[..], b"o"].concat()
}

pub fn byte_count(bucket: BucketId) -> Key {
    [&[BUCKET_COUNTS], &bucket.0.to_be_bytes()[..], b"b"].concat()
}

pub fn class_object_count(class: StorageClass) -> Key {
    vec![CLASS_COUNTS, class as u8, b'o']
}

pub fn class_byte_count(class: StorageClass) -> Key {
    vec![CLASS_COUNTS, class as u8, b'b']
}

pub fn moves(from: StorageClass, to: StorageClass) -> Key {
    vec![MOVES, from as u8, to as u8]
}

pub fn queued_move(from: StorageClass, to: StorageClass, bucket: BucketId, key: &str) -> Key {
    [&moves(from, to)[..], &bucket.0.to_be_bytes(), key.as_bytes()].concat()
}

/// The two classes in the key of a queued move.
pub fn classes_in(row: &[u8]) -> Result<(StorageClass, StorageClass)> {
    let class = |at: usize| row.get(at).copied().and_then(StorageClass::from_number);
    class(1).zip(class(2)).ok_or_else(malformed)
}

/// Where the visits at `time` and later start.
pub fn visits_from(time: Time) -> Key {
    [b"e", &time.0.max(0).to_be_bytes()[..]].concat()
}

pub fn visit(time: Time, bucket: BucketId, key: &str) -> Key {
    [&visits_from(time)[..], &bucket.0.to_be_bytes(), key.as_bytes()].concat()
}

pub fn walk(bucket: BucketId) -> Key {
    [&[WALKS], &bucket.0.to_be_bytes()[..]].concat()
}

pub fn cursor(reader: &str) -> Key {
    [&[CURSORS], reader.as_bytes()].concat()
}

fn malformed() -> Error {
    Error::Internal("the index has a row with a malformed key".into())
}
