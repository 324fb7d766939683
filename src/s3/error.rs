//! S3's error codes, and how each kind of failure is told to the client.

use std::borrow::Cow;
use std::fmt::Display;

use http::header::{ALLOW, LAST_MODIFIED, RETRY_AFTER};
use http::{HeaderName, Method, StatusCode};

use super::request::Request;
use super::response::{self, DELETE_MARKER, Reply, VERSION_ID};
use super::xml::Document;
use super::{RequestId, Response};
use crate::auth::AuthError;
use crate::engine::Error;
use crate::kms::KmsError;
use crate::limits::{CLOCK_SKEW, KEY_BYTES, MIN_PART_BYTES};
use crate::telemetry::{self, Refusal};

macro_rules! codes {
    ($($status:ident: $($code:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($($code,)*)*
        }

        impl Code {
            #[expect(unreachable_patterns, reason = "one code's name is not an identifier")]
            pub fn name(self) -> &'static str {
                match self {
                    Self::KmsKeyNotFound => "KMS.NotFoundException",
                    $($(Self::$code => stringify!($code),)*)*
                }
            }

            pub fn status(self) -> StatusCode {
                match self {
                    $($(Self::$code)|* => StatusCode::$status,)*
                }
            }
        }
    };
}

codes! {
    MOVED_PERMANENTLY: PermanentRedirect;
    BAD_REQUEST:
        AccessControlListNotSupported BadRequest ExpiredToken InvalidBucketAclWithObjectOwnership
        InvalidEncryptionAlgorithmError InvalidPolicyDocument InvalidRetentionPeriod KmsKeyNotFound MalformedACLError
        MalformedPolicy MalformedPOSTRequest MaxPostPreDataLengthExceededError UnresolvableGrantByEmailAddress
        AuthorizationHeaderMalformed AuthorizationQueryParametersError BadDigest EntityTooLarge EntityTooSmall
        IllegalVersioningConfigurationException IncompleteBody InvalidArgument InvalidBucketName InvalidDigest
        InvalidLocationConstraint InvalidPart InvalidPartOrder InvalidRequest InvalidStorageClass InvalidTag InvalidToken
        InvalidURI KeyTooLongError MalformedTrailerError MalformedXML MaxMessageLengthExceeded MetadataTooLarge
        MissingRequestBodyError ReplicationPermissionCheck
        RequestHeaderSectionTooLarge RequestTimeout XAmzContentSHA256Mismatch;
    FORBIDDEN:
        AccessDenied AccessForbidden InvalidAccessKeyId InvalidObjectState QuotaExceeded RequestTimeTooSkewed
        SignatureDoesNotMatch;
    NOT_FOUND:
        NoSuchBucket NoSuchBucketPolicy NoSuchCORSConfiguration NoSuchKey NoSuchLifecycleConfiguration
        NoSuchPublicAccessBlockConfiguration NoSuchTagSet NoSuchUpload NoSuchVersion NoSuchWebsiteConfiguration
        ObjectLockConfigurationNotFoundError OwnershipControlsNotFoundError ReplicationConfigurationNotFoundError
        ServerSideEncryptionConfigurationNotFoundError NoSuchObjectLockConfiguration;
    METHOD_NOT_ALLOWED: MethodNotAllowed;
    CONFLICT: BucketAlreadyExists BucketAlreadyOwnedByYou BucketNotEmpty InvalidBucketState;
    LENGTH_REQUIRED: MissingContentLength;
    PRECONDITION_FAILED: PreconditionFailed;
    RANGE_NOT_SATISFIABLE: InvalidPartNumber InvalidRange;
    INTERNAL_SERVER_ERROR: InternalError;
    NOT_IMPLEMENTED: NotImplemented;
    SERVICE_UNAVAILABLE: ServiceUnavailable SlowDown;
    INSUFFICIENT_STORAGE: InsufficientStorage;
}

impl Code {
    pub fn saying(self, message: impl Into<Cow<'static, str>>) -> S3Error {
        S3Error(Box::new(Fault {
            code: self,
            message: message.into(),
            details: Vec::new(),
            headers: Vec::new(),
            cause: None,
            reason: None,
        }))
    }
}

#[derive(Debug)]
pub struct S3Error(Box<Fault>);

#[derive(Debug)]
struct Fault {
    code: Code,
    message: Cow<'static, str>,
    details: Vec<(&'static str, String)>,
    headers: Vec<(HeaderName, String)>,
    /// Of a failure, for the log only.
    cause: Option<String>,
    /// Of a refusal, for the log only.
    reason: Option<String>,
}

impl S3Error {
    pub(super) const MALFORMED_XML: &str = "The XML you provided was not well-formed or did not validate: ";

    pub fn internal(cause: impl Display) -> Self {
        let message = "We encountered an internal error. The server's log has its cause, under this request's id.";
        Code::InternalError.saying(message).logging(cause)
    }

    fn logging(mut self, cause: impl Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    pub fn access_denied() -> Self {
        Code::AccessDenied.saying("Access Denied")
    }

    pub fn invalid_argument(name: &str, why: impl Display) -> Self {
        Code::InvalidArgument.saying(format!("Invalid {name}. {why}")).detail("ArgumentName", name)
    }

    pub fn not_implemented(what: impl Display) -> Self {
        Code::NotImplemented.saying(format!("{what} is not implemented."))
    }

    pub fn malformed_xml(why: impl Display) -> Self {
        Code::MalformedXML.saying(format!("{}{why}.", Self::MALFORMED_XML))
    }

    pub fn because(mut self, reason: impl Display) -> Self {
        self.0.reason = Some(reason.to_string());
        self
    }

    pub fn reason(&self) -> Option<&str> {
        self.0.reason.as_deref()
    }

    /// Adds an element to the error's document.
    pub fn detail(mut self, name: &'static str, value: impl Display) -> Self {
        self.0.details.push((name, value.to_string()));
        self
    }

    pub fn header(mut self, name: HeaderName, value: impl Display) -> Self {
        self.0.headers.push((name, value.to_string()));
        self
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn cause(&self) -> Option<&str> {
        self.0.cause.as_deref()
    }

    /// Names the request's bucket, key or upload where AWS does, unless the error names something already.
    pub(super) fn about(self, request: &Request) -> Self {
        let subject = match self.code() {
            _ if !self.0.details.is_empty() => None,
            Code::NoSuchKey | Code::NoSuchVersion => request.key.as_deref().map(|key| ("Key", key)),
            Code::NoSuchUpload => request.query.get("uploadId").map(|id| ("UploadId", id)),
            code if code == Code::InvalidBucketName || matches!(code.status().as_u16(), 404 | 409) => {
                request.bucket.as_deref().map(|bucket| ("BucketName", bucket))
            }
            _ => None,
        };
        subject.into_iter().fold(self, |error, (name, value)| error.detail(name, value))
    }

    pub(super) fn into_response(self, method: &Method, path: &str, id: RequestId) -> Response {
        let Fault { code, message, details, headers, cause, reason } = *self.0;
        let refusal = Refusal::new(code.name(), &message, cause.or(reason));
        telemetry::note(|request| request.refusal = Some(refusal));
        let mut xml = Document::without_namespace("Error");
        xml.text("Code", code.name()).text("Message", &message);
        for (name, value) in details {
            xml.text(name, value);
        }
        xml.text("Resource", path).text("RequestId", id).text("HostId", id);
        let reply = if method == Method::HEAD { Reply::ok() } else { Reply::xml(xml) };
        headers.into_iter().fold(reply.status(code.status()), |reply, (name, value)| reply.header(name, value)).into()
    }
}

impl Display for S3Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code().name(), self.message())
    }
}

impl std::error::Error for S3Error {}

impl From<AuthError> for S3Error {
    fn from(error: AuthError) -> Self {
        let say = |code: Code| code.saying(error.to_string());
        match &error {
            AuthError::UnsupportedScheme
            | AuthError::SeveralMechanisms
            | AuthError::MalformedV2Header
            | AuthError::UnknownPayloadMode => say(Code::InvalidArgument),
            AuthError::MalformedHeader(_) => say(Code::AuthorizationHeaderMalformed),
            AuthError::MalformedQuery(_) => say(Code::AuthorizationQueryParametersError),
            AuthError::MalformedV2Query | AuthError::NoDate | AuthError::NotValidYet => say(Code::AccessDenied),
            AuthError::NoPayloadHash => say(Code::InvalidRequest),
            AuthError::UnknownAccessKey(key) => say(Code::InvalidAccessKeyId).detail("AWSAccessKeyId", key),
            AuthError::InvalidToken => say(Code::InvalidToken),
            AuthError::ExpiredToken => say(Code::ExpiredToken),
            AuthError::MalformedForm(_) => say(Code::InvalidArgument),
            AuthError::Unavailable(_) => {
                let message = "The server cannot look up credentials now. Please try again.";
                Code::ServiceUnavailable.saying(message).header(RETRY_AFTER, 1).logging(&error)
            }
            AuthError::Skewed { request_time, server_time } => say(Code::RequestTimeTooSkewed)
                .detail("RequestTime", request_time)
                .detail("ServerTime", format_args!("{server_time:.0}"))
                .detail("MaxAllowedSkewMilliseconds", CLOCK_SKEW.as_millis()),
            AuthError::Expired { expires, server_time } => say(Code::AccessDenied)
                .detail("Expires", expires)
                .detail("ServerTime", format_args!("{server_time:.0}")),
            AuthError::UnsignedHeader(name) => say(Code::AccessDenied).detail("HeadersNotSigned", name),
            AuthError::Mismatch { string_to_sign, canonical_request } => {
                let error = say(Code::SignatureDoesNotMatch).detail("StringToSign", string_to_sign);
                canonical_request.iter().fold(error, |error, request| error.detail("CanonicalRequest", request))
            }
        }
    }
}

impl From<Error> for S3Error {
    fn from(error: Error) -> Self {
        let say = |code: Code| code.saying(error.to_string());
        match &error {
            Error::InvalidBucketName(_) => say(Code::InvalidBucketName),
            Error::NoSuchBucket => say(Code::NoSuchBucket),
            Error::BucketExists => say(Code::BucketAlreadyExists),
            Error::BucketNotEmpty => say(Code::BucketNotEmpty),
            Error::KeyTooLong(size) => {
                say(Code::KeyTooLongError).detail("Size", size).detail("MaxSizeAllowed", KEY_BYTES)
            }
            Error::EmptyKey | Error::InvalidVersionId | Error::InvalidPartNumber => say(Code::InvalidArgument),
            Error::NoSuchKey { marker: None } => say(Code::NoSuchKey).header(DELETE_MARKER, false),
            Error::NoSuchKey { marker: Some(id) } => {
                say(Code::NoSuchKey).header(DELETE_MARKER, true).header(VERSION_ID, id)
            }
            Error::NoSuchVersion => say(Code::NoSuchVersion),
            Error::IsDeleteMarker { version, modified } => say(Code::MethodNotAllowed)
                .detail("ResourceType", "DeleteMarker")
                .header(ALLOW, "DELETE")
                .header(DELETE_MARKER, true)
                .header(VERSION_ID, version)
                .header(LAST_MODIFIED, response::http_date(*modified)),
            Error::PreconditionFailed(condition) => say(Code::PreconditionFailed).detail("Condition", condition),
            Error::WriteOnce => say(Code::MethodNotAllowed),
            Error::Retained(_) | Error::OnLegalHold => say(Code::AccessDenied),
            Error::InvalidBucketState(_) => say(Code::InvalidBucketState),
            Error::Kms(KmsError::UnknownKey(_)) => say(Code::KmsKeyNotFound),
            Error::Kms(KmsError::Unavailable(_)) => {
                say(Code::ServiceUnavailable).header(RETRY_AFTER, 1).logging(&error)
            }
            Error::Kms(KmsError::WrongKey(_)) => say(Code::InternalError).logging(&error),
            Error::NotArchived(class) => say(Code::InvalidObjectState).detail("StorageClass", class),
            Error::InvalidTag(_) => say(Code::InvalidTag),
            Error::NoSuchUpload => say(Code::NoSuchUpload),
            Error::InvalidPart(part) => say(Code::InvalidPart).detail("PartNumber", part),
            Error::InvalidPartOrder => say(Code::InvalidPartOrder),
            Error::PartTooSmall { part, size } => say(Code::EntityTooSmall)
                .detail("ProposedSize", size)
                .detail("MinSizeAllowed", MIN_PART_BYTES)
                .detail("PartNumber", part),
            Error::InvalidRequest(_) => say(Code::InvalidRequest),
            Error::BadDigest(_) => say(Code::BadDigest),
            Error::QuotaExceeded { .. } => say(Code::QuotaExceeded),
            Error::Full => say(Code::InsufficientStorage),
            Error::Contended => say(Code::SlowDown).header(RETRY_AFTER, 1),
            Error::Unavailable | Error::OutcomeUnknown => say(Code::ServiceUnavailable).header(RETRY_AFTER, 1),
            Error::StoreUnavailable(_) => say(Code::ServiceUnavailable).header(RETRY_AFTER, 1).logging(&error),
            Error::InvalidStorageClass(class) => say(Code::InvalidStorageClass).detail("StorageClassRequested", class),
            Error::Internal(cause) => Self::internal(cause),
        }
    }
}
