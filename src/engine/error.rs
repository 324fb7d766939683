//! Why an operation did not happen. Each message is fit to show to the client, but for `Internal`'s cause.

use super::settings::{Retention, StorageClass};
use super::{PartNumber, VersionId};
use crate::blobs::BlobError;
use crate::kms::KmsError;
use crate::limits::{KEY_BYTES, MIN_PART_BYTES, PARTS};
use crate::meta::MetaError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("The specified bucket is not valid: {0}.")]
    InvalidBucketName(&'static str),
    #[error("The specified bucket does not exist")]
    NoSuchBucket,
    #[error("A bucket with this name already exists.")]
    BucketExists,
    #[error("The bucket you tried to delete is not empty. Delete its objects, versions and delete markers first.")]
    BucketNotEmpty,
    #[error("Your key is too long: the limit is {KEY_BYTES} bytes.")]
    KeyTooLong(usize),
    #[error("An object key cannot be empty.")]
    EmptyKey,
    #[error("The specified key does not exist.")]
    NoSuchKey { marker: Option<VersionId> },
    #[error("The specified version does not exist.")]
    NoSuchVersion,
    #[error("Invalid version id specified")]
    InvalidVersionId,
    #[error("The specified version is a delete marker.")]
    IsDeleteMarker { version: VersionId, modified: super::Time },
    #[error("At least one of the pre-conditions you specified did not hold")]
    PreconditionFailed(&'static str),
    #[error("The server is in write-once mode, so nothing that is stored can be replaced or deleted.")]
    WriteOnce,
    #[error("Access Denied because object protected by object lock: it is retained until {}.", .0.until.timestamp())]
    Retained(Retention),
    #[error("Access Denied because object protected by object lock: it is on legal hold.")]
    OnLegalHold,
    #[error("{0}")]
    InvalidBucketState(&'static str),
    #[error("Restore is not allowed for the object's current storage class")]
    NotArchived(StorageClass),
    #[error(transparent)]
    Kms(#[from] KmsError),
    #[error("{0}")]
    InvalidTag(String),
    #[error("The specified upload does not exist. Its id may be wrong, or it may have been aborted or completed.")]
    NoSuchUpload,
    #[error("Part number must be an integer between 1 and {PARTS}, inclusive")]
    InvalidPartNumber,
    #[error("Part {0} was not uploaded, or its entity tag or checksum is not the one given.")]
    InvalidPart(PartNumber),
    #[error("The list of parts was not in ascending order. Parts must be ordered by part number.")]
    InvalidPartOrder,
    #[error("Part {part} has {size} bytes, but every part except the last needs at least {MIN_PART_BYTES}.")]
    PartTooSmall { part: PartNumber, size: u64 },
    #[error("{0}")]
    InvalidRequest(String),
    #[error("The {0} you specified did not match the calculated checksum.")]
    BadDigest(&'static str),
    #[error("The server's drive is full. Reads and deletes still work: delete objects or add space, and try again.")]
    Full,
    #[error("The bucket has a quota of {most} {unit}. It holds {held}, and this would add {added}.")]
    QuotaExceeded { unit: &'static str, most: u64, held: i64, added: i64 },
    #[error("Other requests keep changing the same resource. Please try again.")]
    Contended,
    #[error("The server is stopping or restarting, or cannot reach its database. Please try again.")]
    Unavailable,
    #[error("The storage class {0} is not available on this server.")]
    InvalidStorageClass(String),
    #[error("{0}")]
    StoreUnavailable(String),
    #[error("The change may or may not have been stored. Please try again.")]
    OutcomeUnknown,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub(super) fn cannot_compress(cause: std::io::Error) -> Self {
        Self::Internal(format!("cannot compress a frame: {cause}"))
    }
}

impl From<MetaError> for Error {
    fn from(error: MetaError) -> Self {
        match error {
            MetaError::Full => Self::Full,
            MetaError::Closed | MetaError::Unavailable(_) => Self::Unavailable,
            MetaError::Degraded => Self::StoreUnavailable(error.to_string()),
            error => Self::Internal(error.to_string()),
        }
    }
}

impl From<BlobError> for Error {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Full => Self::Full,
            BlobError::Unavailable(why) => Self::StoreUnavailable(why),
            error => Self::Internal(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}
