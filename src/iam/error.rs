//! Why a call about identities failed, with AWS's codes. No message holds a secret.

use std::fmt::Display;

use http::StatusCode;

use crate::meta::MetaError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    /// Fit to show to the caller, unless the code is `ServiceFailure`.
    pub message: String,
}

/// A variant's name is the code that clients see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    AccessDenied,
    ChangesGone,
    ConcurrentModification,
    DeleteConflict,
    EntityAlreadyExists,
    ExpiredToken,
    ExpiredTokenException,
    IDPCommunicationError,
    IncompleteSignature,
    InvalidAction,
    InvalidClientTokenId,
    InvalidIdentityToken,
    InvalidInput,
    LimitExceeded,
    MalformedPolicyDocument,
    MissingAuthenticationToken,
    NoSuchEntity,
    NotImplemented,
    PackedPolicyTooLarge,
    ServiceFailure,
    ServiceUnavailable,
    SignatureDoesNotMatch,
    StorageFull,
    Throttling,
    ValidationError,
}

impl Code {
    pub fn saying(self, message: impl Display) -> Error {
        Error { code: self, message: message.to_string() }
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::AccessDenied
            | Self::ExpiredToken
            | Self::InvalidClientTokenId
            | Self::MissingAuthenticationToken
            | Self::SignatureDoesNotMatch => StatusCode::FORBIDDEN,
            Self::ConcurrentModification | Self::DeleteConflict | Self::EntityAlreadyExists | Self::LimitExceeded => {
                StatusCode::CONFLICT
            }
            Self::ExpiredTokenException
            | Self::IDPCommunicationError
            | Self::IncompleteSignature
            | Self::InvalidAction
            | Self::InvalidIdentityToken
            | Self::InvalidInput
            | Self::MalformedPolicyDocument
            | Self::PackedPolicyTooLarge
            | Self::Throttling
            | Self::ValidationError => StatusCode::BAD_REQUEST,
            Self::ChangesGone => StatusCode::GONE,
            Self::NoSuchEntity => StatusCode::NOT_FOUND,
            Self::NotImplemented => StatusCode::NOT_IMPLEMENTED,
            Self::ServiceFailure => StatusCode::INTERNAL_SERVER_ERROR,
            Self::ServiceUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
        }
    }
}

impl Error {
    pub fn invalid(message: impl Display) -> Self {
        Code::ValidationError.saying(message)
    }

    pub fn missing(what: impl Display, name: &str) -> Self {
        Code::NoSuchEntity.saying(format_args!("The {what} {name} cannot be found."))
    }

    pub(super) fn taken(what: impl Display, name: &str) -> Self {
        Code::EntityAlreadyExists.saying(format_args!("The {what} {name} already exists."))
    }

    pub(super) fn too_many(what: &str, limit: usize) -> Self {
        Code::LimitExceeded.saying(format_args!("Cannot exceed the limit of {limit} {what}."))
    }
}

impl From<MetaError> for Error {
    fn from(error: MetaError) -> Self {
        match error {
            MetaError::Full => Code::StorageFull.saying("The server's drive is full. Make room, and try again."),
            MetaError::Unavailable(_) => {
                Code::ServiceUnavailable.saying("The server cannot reach its database. Please try again.")
            }
            MetaError::Degraded => Code::ServiceUnavailable.saying(error),
            MetaError::Closed => Code::ServiceUnavailable.saying("The server is stopping. Please try again."),
            error => Code::ServiceFailure.saying(error),
        }
    }
}
