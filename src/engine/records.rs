//! Everything that the engine stores. `meta::Record` has the rules for changing these, and golden files pin them.

use minicbor::{Decode, Encode};

use super::replica::records::Trail;
use super::settings::{
    Acl, CorsRule, DefaultEncryption, Home, Lifecycle, LockConfig, NotificationRule, Ownership, PublicAccessBlock,
    Quota, Replication, StorageClass, Website,
};
use super::{
    AccountId, Algorithm, Attributes, BucketId, BucketName, Checksum, ChecksumType, ETag, Header, ObjectKey,
    PartNumber, Stamp, Tags, Time, UploadId, VersionId,
};
use crate::blobs::BlobName;
use crate::blobs::frame::compressed::{Codec, Compression, Layout};
use crate::blobs::frame::{self, Cipher, Salt};

use crate::meta::{LogPosition, Record};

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

/// Where a version's bytes are. The version's row links to the row of the id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Body {
    #[n(0)]
    Empty,
    /// An [`InlineBody`], which belongs to this version alone.
    #[n(1)]
    Inline(#[n(0)] BodyId),
    /// A [`Manifest`], which copies share.
    #[n(2)]
    Manifest(#[n(0)] BodyId),
}

/// Made like a blob's name, so that the rows of bodies are written in key order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct BodyId(#[n(0)] pub BlobName);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct InlineBody {
    #[n(0)]
    pub salt: Salt,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub frame: Vec<u8>,
    #[n(2)]
    pub cipher: Option<Cipher>,
    /// What the frame's payload is compressed with.
    #[n(3)]
    pub codec: Option<Codec>,
}

/// An object's blobs in order. Each blob belongs to one manifest.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Manifest {
    #[n(0)]
    pub first_page: ManifestPage,
    /// Where each further page starts. Those pages have rows of their own, numbered from 1.
    #[n(1)]
    pub more_pages: Vec<PageStart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PageStart {
    /// Bytes in the pages before.
    #[n(0)]
    pub offset: u64,
    /// Extents in the pages before.
    #[n(1)]
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ManifestPage(#[n(0)] pub Vec<Extent>);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Extent {
    #[n(0)]
    pub blob: Blob,
    /// `None` unless the object was uploaded in parts.
    #[n(1)]
    pub part: Option<PartDigest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Blob {
    #[n(0)]
    pub name: BlobName,
    #[n(1)]
    pub salt: Salt,
    /// Of the original bytes, before they were framed.
    #[n(2)]
    pub size: u64,
    #[n(3)]
    pub cipher: Option<Cipher>,
    #[n(4)]
    pub compression: Option<Compression>,
}

impl Blob {
    /// Of all that its store of blobs holds.
    pub fn stored_size(&self) -> u64 {
        match self.compressed() {
            Some(layout) => layout.stored_size(),
            None => self.size + frame::count(self.size) * frame::overhead(self.cipher) as u64,
        }
    }

    pub fn compressed(&self) -> Option<Layout> {
        self.compression.map(|Compression { frame_bytes, .. }| Layout { salt: self.salt, size: self.size, frame_bytes })
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PartDigest {
    #[n(0)]
    pub number: PartNumber,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub md5: [u8; 16],
    /// In the upload's algorithm, or the default one if the upload named none.
    #[n(2)]
    pub checksum: Checksum,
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

/// An entry of the change log.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Change {
    #[n(0)]
    Object(#[n(0)] ObjectChange),
    /// A version has let go of a manifest.
    #[n(1)]
    Released(#[n(0)] BodyId),
    /// A blob that no manifest or part holds is to be deleted.
    #[n(2)]
    Discarded(#[n(0)] BlobName),
    /// An upload is over, and the parts that it still has are to be deleted.
    #[n(3)]
    UploadEnded(#[n(0)] UploadId),
    /// A bucket was made, or its settings were changed.
    #[n(4)]
    BucketWritten(#[n(0)] BucketId, #[n(1)] BucketName),
    #[n(5)]
    BucketDeleted(#[n(0)] BucketId, #[n(1)] BucketName),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ObjectChange {
    #[n(0)]
    pub event: Event,
    #[n(1)]
    pub bucket: BucketId,
    #[n(2)]
    pub bucket_name: BucketName,
    #[n(3)]
    pub key: ObjectKey,
    #[n(4)]
    pub version: Summary,
    #[n(5)]
    pub time: Time,
    /// Only if a rule or a listener was there to hear of it.
    #[n(6)]
    pub detail: Option<Box<Detail>>,
    /// Set if the same batch booked debts for replication.
    #[n(7)]
    pub owes: Option<bool>,
}

/// What an event's record needs beyond the change itself.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Detail {
    #[n(0)]
    pub notices: Vec<Notice>,
    /// `None` for what the server did by itself.
    #[n(1)]
    pub origin: Option<Origin>,
    #[n(2)]
    pub headers: Vec<Header>,
    #[n(3)]
    pub bucket_owner: AccountId,
    #[n(4)]
    pub is_versioned: bool,
}

/// An event that a target is owed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Notice {
    #[n(0)]
    pub target: String,
    #[n(1)]
    pub rule: String,
    #[n(2)]
    pub name: String,
}

/// The request behind a change.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Origin {
    #[n(0)]
    pub principal: String,
    #[n(1)]
    pub address: String,
    #[n(2)]
    pub user_agent: String,
    #[n(3)]
    pub request_id: String,
    #[n(4)]
    pub endpoint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Event {
    #[n(0)]
    Put,
    #[n(1)]
    Copied,
    #[n(2)]
    Completed,
    #[n(3)]
    MarkerCreated,
    #[n(4)]
    Deleted,
    #[n(5)]
    Tagged,
    #[n(6)]
    Untagged,
    #[n(7)]
    Posted,
    #[n(8)]
    AclSet,
    #[n(9)]
    RetentionSet,
    #[n(10)]
    LegalHoldSet,
    #[n(11)]
    Rewrapped,
    #[n(12)]
    Expired,
    #[n(13)]
    ExpiryMarkerCreated,
    #[n(14)]
    Transitioned,
    #[n(15)]
    Restored,
    /// This and the next four are reads, which are never logged.
    #[n(16)]
    Got,
    #[n(17)]
    Headed,
    #[n(18)]
    RetentionGot,
    #[n(19)]
    LegalHoldGot,
    #[n(20)]
    AttributesGot,
    #[n(21)]
    Replicated,
    #[n(22)]
    ReplicationFailed,
    /// What replication knows of the version has changed, and nothing that a client can see.
    #[n(23)]
    Merged,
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

/// How far a reader of the change log has come.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Cursor(#[n(0)] pub LogPosition);

macro_rules! records {
    ($($record:ty => $version:expr),*) => {
        $(impl Record for $record {
            const VERSION: u8 = $version;
        })*
    };
}

records!(
    BucketRecord => 1, Version => 1, ListedVersion => Version::VERSION, Manifest => 1, ManifestPage => 1,
    UploadRecord => 1, Part => 1, Change => 1, Cursor => 1, Visit => 1
);

impl Record for InlineBody {
    const VERSION: u8 = 1;

    fn size_hint(&self) -> usize {
        self.frame.len() + 32
    }
}
