//! The entries of the change log, and the cursors of its readers.

use minicbor::{Decode, Encode};

use super::{BodyId, Summary};
use crate::blobs::BlobName;
use crate::engine::{AccountId, BucketId, BucketName, Header, ObjectKey, Time, UploadId};
use crate::meta::{LogPosition, records};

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

/// How far a reader of the change log has come.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Cursor(#[n(0)] pub LogPosition);

records!(Change => 1, Cursor => 1);
