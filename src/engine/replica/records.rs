//! What is stored about replication. A link takes the place of the bucket in the keys that `engine::keys` describes.
//!
//! | Key | Row |
//! |---|---|
//! | `O` link, key, stamp, tick | A [`Debt`], oldest version first |
//! | `P` link, `o` or `f` | Counts the link's debts, or those that are set aside |
//! | `L` link, and `w` for the second | A [`LinkState`], and a [`Witness`] |
//! | `V` | The last runs of this server, if it is a target |
//! | `L` link, `r` | On a shared index, the leader's [`LinkReport`] |
//! | `W` | On a shared index, the links that are [`Awaited`] |
//! | `F` link, key, stamp | What a target of another maker calls its copy of the version |
//! | `T` bucket, key, stamp | A [`Tombstone`] |
//! | `U` bucket, key, stamp, the sender's link, upload | The upload in which a large version's pieces arrive |

use minicbor::{Decode, Encode};

use crate::blobs::frame::{Cipher, Salt};
use crate::engine::keys::{self, Table};
use crate::engine::records::{PartDigest, Version};
use crate::engine::settings::Retention;
use crate::engine::{BucketId, ObjectKey, Stamp, Time, VersionId};
use crate::meta::{Key, records};

pub const LINK_STATES: u8 = b'L';
pub const RUNS: &[u8] = b"V";
pub const AWAITED: &[u8] = b"W";

/// Stands for a bucket, a target and a bucket there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct LinkId(#[n(0)] pub u64);

impl LinkId {
    pub(in crate::engine) fn as_bucket(self) -> BucketId {
        BucketId(self.0)
    }

    pub fn state_row(self) -> Key {
        [&[LINK_STATES], &self.0.to_be_bytes()[..]].concat()
    }

    pub fn witness_row(self) -> Key {
        [&self.state_row()[..], b"w"].concat()
    }

    pub fn report_row(self) -> Key {
        [&self.state_row()[..], b"r"].concat()
    }

    pub fn copy_row(self, key: &ObjectKey, stamp: Stamp) -> Key {
        keys::stamped(Table::Copies, self.as_bucket(), key.as_str(), stamp)
    }

    /// What all its copy rows start with.
    pub fn copy_rows(self) -> Key {
        Table::Copies.prefix(self.as_bucket(), "")
    }

    pub(super) fn debt_count(self) -> Key {
        [b"P", &self.0.to_be_bytes()[..], b"o"].concat()
    }

    pub(super) fn set_aside_count(self) -> Key {
        [b"P", &self.0.to_be_bytes()[..], b"f"].concat()
    }
}

/// What a version has only if replication has touched it.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Trail {
    #[n(0)]
    pub is_replica: bool,
    /// Those that it was owed to when it was made.
    #[n(1)]
    pub links: Vec<LinkId>,
    /// Of a delete marker that a lifecycle rule made.
    #[n(2)]
    pub is_expiry: bool,
    /// The last deletion elsewhere that a lock has refused. It outlives that one and all before.
    #[n(3)]
    pub outlived: Option<Stamp>,
    /// Empty until its legal hold is changed. By site.
    #[n(4)]
    pub holds: Vec<HoldMark>,
    /// The last deletion that an import has undone. It outlives that one too, but only the importer passes it on.
    #[n(5)]
    pub revived: Option<Stamp>,
}

/// The tick of the last legal hold that a site has set, and of the last of them that a release has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct HoldMark {
    #[n(0)]
    pub site: u32,
    #[n(1)]
    pub set: u64,
    #[n(2)]
    pub released: u64,
}

/// A version's locks, with what orders them among sites.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Locks {
    #[n(0)]
    pub retention: Option<Retention>,
    #[n(1)]
    pub retention_stamp: Stamp,
    #[n(2)]
    pub holds: Vec<HoldMark>,
}

/// A version that is gone for good, so that no site brings it back.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Tombstone {
    #[n(0)]
    pub id: VersionId,
    #[n(1)]
    pub version: Stamp,
    /// Of the deletion.
    #[n(2)]
    pub stamp: Stamp,
    #[n(3)]
    pub time: Time,
    #[n(4)]
    pub reach: Reach,
    /// As the deletion saw them, since a release may not have travelled before it.
    #[n(5)]
    pub locks: Locks,
    #[n(6)]
    pub bypassed_governance: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Reach {
    /// It is replicated, or came from another site.
    #[n(0)]
    Shared,
    /// No rule replicates it, so a repair may undo it.
    #[n(1)]
    Local,
    /// By this site's own lifecycle rule.
    #[n(2)]
    Expired,
}

/// A version whose state a target is owed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Debt {
    #[n(0)]
    pub id: VersionId,
    #[n(1)]
    pub stamp: Stamp,
    #[n(2)]
    pub since: Time,
    #[n(3)]
    pub cause: Cause,
    /// Why it is set aside.
    #[n(4)]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Cause {
    #[n(0)]
    Made,
    /// Its tags, ACL or locks.
    #[n(1)]
    Changed,
    #[n(2)]
    Deleted,
    /// A walk through the bucket met it. The target may have it already.
    #[n(3)]
    Surveyed,
    /// An operator asked for it, so it undoes a deletion that was made at the target alone.
    #[n(4)]
    Repaired,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct LinkState {
    /// Everything that was acknowledged before this time is at the target.
    #[n(0)]
    pub watermark: Option<Time>,
    /// When the rules that the last walk followed were saved.
    #[n(1)]
    pub rules: Option<Time>,
    /// The last key that an unfinished walk through the bucket has reached.
    #[n(2)]
    pub walk: Option<String>,
    /// Whether the walk is for a target that has lost replicas, and not only for new rules.
    #[n(3)]
    pub is_resync: bool,
}

/// What only a link's shipper knows.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct LinkReport {
    /// `None` until the first probe.
    #[n(0)]
    pub is_up: Option<bool>,
    #[n(1)]
    pub watermark: Option<Time>,
    #[n(2)]
    pub last_error: Option<(Time, String)>,
    /// When the rules that the watermark speaks of were saved.
    #[n(3)]
    pub rules: Option<Time>,
}

/// The links whose watermarks somebody has last waited for, at a gateway that does not lead.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Awaited(#[n(0)] pub Vec<LinkId>);

/// What a target was when it last took or confirmed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Witness {
    #[n(0)]
    Foreign,
    #[n(1)]
    Stowd(#[n(0)] Mark),
}

/// A bucket at a point in its store's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Mark {
    /// Of the change log.
    #[n(0)]
    pub epoch: u64,
    #[n(1)]
    pub bucket: BucketId,
    /// Random for each process or, on a shared index, for each leader's term.
    #[n(2)]
    pub run: u64,
    /// The length of the change log.
    #[n(3)]
    pub changes: u64,
}

impl Mark {
    pub fn is_of_same_bucket(self, other: Self) -> bool {
        (self.epoch, self.bucket) == (other.epoch, other.bucket)
    }
}

/// One blob of a version on its way: the original bytes, or if they are encrypted the frames as they are stored.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Piece {
    /// Of the original bytes.
    #[n(0)]
    pub size: u64,
    #[n(1)]
    pub seal: Option<(Salt, Cipher)>,
    /// `None` unless the object was uploaded in parts.
    #[n(2)]
    pub part: Option<PartDigest>,
    /// Its part's or its object's ETag, which is the MD5 of the bytes unless they are encrypted.
    #[cbor(n(3), with = "minicbor::bytes")]
    pub md5: [u8; 16],
}

impl Version {
    pub fn is_replica(&self) -> bool {
        self.trail.as_ref().is_some_and(|trail| trail.is_replica)
    }

    pub(super) fn outlived(&self) -> Option<Stamp> {
        self.trail.as_ref().and_then(|trail| trail.outlived.max(trail.revived))
    }

    pub(super) fn was_kept_by_lock(&self) -> bool {
        self.trail.as_ref().is_some_and(|trail| trail.outlived.is_some())
    }

    pub(super) fn was_made_for(&self, link: LinkId) -> bool {
        self.trail.as_ref().is_some_and(|trail| trail.links.contains(&link))
    }
}

records!(Tombstone => 1, Debt => 1, Witness => 1, LinkState => 1, LinkReport => 1, Awaited => 1);
