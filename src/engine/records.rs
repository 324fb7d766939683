//! Everything that the engine stores. `meta::Record` has the rules for changing these, and golden files pin them.

mod bodies;
mod changes;

use minicbor::{Decode, Encode};

pub use self::bodies::{Blob, Body, BodyId, Extent, InlineBody, Manifest, ManifestPage, PageStart, PartDigest};
pub use self::changes::{Change, Cursor, Detail, Event, Notice, ObjectChange, Origin};
use super::replica::records::Trail;
use super::settings::{
    Acl, CorsRule, DefaultEncryption, Home, Lifecycle, LockConfig, NotificationRule, Ownership, PublicAccessBlock,
    Quota, Replication, StorageClass, Website,
};
use super::{
    AccountId, Algorithm, Attributes, BucketId, BucketName, Checksum, ChecksumType, ETag, Header, Stamp, Tags, Time,
    UploadId, VersionId,
};
use crate::meta::{Record, records};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct BucketRecord {
    #[n(0)]
    pub id: BucketId,
    #[n(1)]
    pub owner: AccountId,
    #[n(2)]
    pub created: Time,
    /// `None` if neither the request nor the site named one.
    #[n(3)]
    pub region: Option<String>,
    #[n(4)]
    pub versioning: Versioning,
    #[n(5)]
    pub tags: Tags,
    /// `None` for the private one.
    #[n(6)]
    pub acl: Option<Acl>,
    /// As it was given.
    #[n(7)]
    pub policy: Option<String>,
    #[n(8)]
    pub ownership: Option<Ownership>,
    #[n(9)]
    pub public_access_block: Option<PublicAccessBlock>,
    #[n(10)]
    pub lock: Option<LockConfig>,
    #[n(11)]
    pub encryption: Option<DefaultEncryption>,
    #[n(12)]
    pub lifecycle: Option<Lifecycle>,
    #[n(13)]
    pub cors: Option<Vec<CorsRule>>,
    #[n(14)]
    pub website: Option<Website>,
    /// Never empty.
    #[n(15)]
    pub notifications: Option<Vec<NotificationRule>>,
    #[n(16)]
    pub replication: Option<Replication>,
    /// `None` outside a group of sites.
    #[n(17)]
    pub home: Option<Home>,
    /// Never without a limit.
    #[n(18)]
    pub quota: Option<Quota>,
}

impl BucketRecord {
    /// Whether its public-access block keeps this ACL from being set.
    pub fn blocks(&self, acl: &Acl) -> bool {
        self.public_access_block.is_some_and(|block| block.block_public_acls) && acl.is_public()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Versioning {
    #[default]
    #[n(0)]
    Never,
    #[n(1)]
    Enabled,
    #[n(2)]
    Suspended,
}

/// One version of a key: an object, or a delete marker.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Version {
    #[n(0)]
    pub summary: Summary,
    #[n(1)]
    pub body: Body,
    #[n(2)]
    pub attributes: Attributes,
    /// When the tags were last changed, if they were after the version was made.
    #[n(3)]
    pub tags_stamp: Option<Stamp>,
    /// The upload that made it, so that a repeated completion is recognised.
    #[n(4)]
    pub upload: Option<UploadId>,
    #[n(5)]
    pub acl_stamp: Option<Stamp>,
    #[n(6)]
    pub retention_stamp: Option<Stamp>,
    #[n(7)]
    pub hold_stamp: Option<Stamp>,
    #[n(8)]
    pub trail: Option<Box<Trail>>,
    #[n(9)]
    pub adopted: Option<Adopted>,
}

/// Marks a version that was imported, or replicated by MinIO.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Adopted {
    /// The ETag that its bytes would have got here, if its source gave it another.
    #[n(0)]
    pub own_etag: Option<ETag>,
}

/// What the source of an adopted version says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Provenance {
    #[n(0)]
    pub id: VersionId,
    #[n(1)]
    pub modified: Time,
    /// Its place among the versions of its key, in microseconds since 1970.
    #[n(2)]
    pub tick: u64,
    #[n(3)]
    pub etag: Option<ETag>,
    /// Otherwise it is imported.
    #[n(4)]
    pub is_replica: bool,
}

impl Version {
    /// One that has not been changed since it was made.
    pub fn new(summary: Summary, body: Body, attributes: Attributes, upload: Option<UploadId>) -> Self {
        Self {
            summary,
            body,
            attributes,
            upload,
            tags_stamp: None,
            acl_stamp: None,
            retention_stamp: None,
            hold_stamp: None,
            trail: None,
            adopted: None,
        }
    }

    /// The ETag that can be checked against its bytes and its parts.
    pub fn own_etag(&self) -> Option<ETag> {
        self.adopted.and_then(|adopted| adopted.own_etag).or(self.summary.etag)
    }
}

/// The first field of a [`Version`], read without the rest.
#[derive(Encode)]
pub struct ListedVersion(#[n(0)] pub Summary);

/// The derived one would step through all the other fields.
impl<'b, C> Decode<'b, C> for ListedVersion {
    fn decode(decoder: &mut minicbor::Decoder<'b>, context: &mut C) -> Result<Self, minicbor::decode::Error> {
        decoder.array()?;
        Summary::decode(decoder, context).map(Self)
    }
}

/// What a listing shows of a version.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Summary {
    #[n(0)]
    pub id: VersionId,
    #[n(1)]
    pub stamp: Stamp,
    #[n(2)]
    pub modified: Time,
    #[n(3)]
    pub owner: AccountId,
    #[n(4)]
    pub size: u64,
    /// `None` for a delete marker.
    #[n(5)]
    pub etag: Option<ETag>,
    #[n(6)]
    pub checksum: Option<Checksum>,
    #[n(7)]
    pub class: StorageClass,
    /// When its last restore ends, or ended.
    #[n(8)]
    pub restored_until: Option<Time>,
}

impl Summary {
    /// Of no version that exists.
    pub fn placeholder(modified: Time) -> Self {
        let (id, stamp, owner, class) =
            (VersionId::Null, Stamp { tick: 0, site: 0 }, AccountId::FIRST, StorageClass::Standard);
        Self { id, stamp, modified, owner, size: 0, etag: None, checksum: None, class, restored_until: None }
    }

    pub fn is_marker(&self) -> bool {
        self.etag.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct UploadRecord {
    #[n(0)]
    pub id: UploadId,
    #[n(1)]
    pub owner: AccountId,
    #[n(2)]
    pub initiated: Time,
    #[n(3)]
    pub attributes: Attributes,
    #[n(4)]
    pub checksum: Option<(Algorithm, ChecksumType)>,
    /// The account that started it, if that is not its owner.
    #[n(5)]
    pub initiator: Option<AccountId>,
    /// The headers of its first request that policies can test on its later ones.
    #[n(6)]
    pub conditions: Option<Vec<Header>>,
    #[n(7)]
    pub class: StorageClass,
    #[n(8)]
    pub provenance: Option<Provenance>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub blob: Blob,
    #[n(1)]
    pub digest: PartDigest,
    #[n(2)]
    pub modified: Time,
    /// The checksum that the client sent, if it is in another algorithm than the digest's.
    #[n(3)]
    pub sent_checksum: Option<Checksum>,
}

/// A key that lifecycle rules are due to be applied to, or the last that a walk through its bucket has reached.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Visit {
    #[n(0)]
    pub bucket: BucketId,
    #[n(1)]
    pub name: BucketName,
    #[n(2)]
    pub key: String,
}

records!(BucketRecord => 1, Version => 1, UploadRecord => 1, Part => 1, Visit => 1);
records!(ListedVersion => <Version as Record>::VERSION);
