//! Why a request's credentials were refused, in the words that AWS uses where clients match on them.

use jiff::Timestamp;

#[derive(Debug, thiserror::Error)]
pub enum AuthError {
    #[error("Unsupported Authorization Type: use AWS4-HMAC-SHA256, or AWS for Signature Version 2.")]
    UnsupportedScheme,
    #[error(
        "Only one auth mechanism allowed; only the X-Amz-Algorithm query parameter, Signature query string parameter \
         or the Authorization header should be specified"
    )]
    SeveralMechanisms,
    #[error("The authorization header is malformed; {0}")]
    MalformedHeader(String),
    #[error("The authorization header is invalid. Expected AWS AccessKeyId:signature")]
    MalformedV2Header,
    #[error("The presigned query is malformed; {0}")]
    MalformedQuery(String),
    #[error("Query-string authentication requires the Signature, Expires and AWSAccessKeyId parameters")]
    MalformedV2Query,
    #[error("AWS authentication requires a valid Date or x-amz-date header")]
    NoDate,
    #[error("Missing required header for this request: x-amz-content-sha256")]
    NoPayloadHash,
    #[error(
        "x-amz-content-sha256 must be UNSIGNED-PAYLOAD, STREAMING-UNSIGNED-PAYLOAD-TRAILER, a valid sha256 value or, \
         with SigV4 in the Authorization header, STREAMING-AWS4-HMAC-SHA256-PAYLOAD or \
         STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER."
    )]
    UnknownPayloadMode,
    #[error("The AWS Access Key Id you provided does not exist in our records.")]
    UnknownAccessKey(String),
    #[error("The provided token is malformed or otherwise invalid.")]
    InvalidToken,
    #[error("The provided token has expired.")]
    ExpiredToken,
    #[error("The form's signature is malformed; {0}")]
    MalformedForm(String),
    /// The cause is for the log.
    #[error("Identities cannot be read: {0}")]
    Unavailable(String),
    #[error("The difference between the request time and the current time is too large.")]
    Skewed { request_time: Timestamp, server_time: Timestamp },
    #[error("Request has expired")]
    Expired { expires: Timestamp, server_time: Timestamp },
    #[error("Request is not valid yet")]
    NotValidYet,
    #[error("There were headers present in the request which were not signed")]
    UnsignedHeader(String),
    #[error(
        "The request signature we calculated does not match the signature you provided. Check your key and signing \
         method."
    )]
    Mismatch { string_to_sign: String, canonical_request: Option<String> },
}
