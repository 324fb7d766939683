//! Turns a request's signature into an [`Identity`]. Nothing else can make one.

mod chunks;
mod error;
mod form;
mod message;
mod payload;
mod scrape_token;
mod signing_keys;
mod sigv2;
mod sigv4;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use self::chunks::ChunkVerifier;
pub use self::error::AuthError;
pub use self::message::{Message, Query};
pub use self::payload::Payload;
use self::signing_keys::SigningKeys;
use crate::access::Principal;
use crate::ambient::Clock;
use crate::config::Secret;
use crate::iam::{Iam, KeyError, Origin};
use crate::limits::CLOCK_SKEW;
pub use crate::outbound::s3::{URI_COMPONENT, URI_PATH};
use crate::sites::Visit;

const V4_QUERY: &[&str] = &["X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Signature"];
const V2_QUERY: &[&str] = &["AWSAccessKeyId", "Signature"];

#[derive(Clone, Debug)]
pub struct Identity(Arc<Principal>);

impl Identity {
    pub fn principal(&self) -> &Principal {
        &self.0
    }
}

/// Someone who has proved that they hold a key, and the key.
pub struct Keyholder {
    pub identity: Identity,
    pub access_key: String,
    pub secret: Secret,
    pub token: Option<Secret>,
}

/// What a request's signature, or its lack of one, has established.
pub struct Authenticated {
    pub identity: Identity,
    /// The region that SigV4 was signed for.
    pub region: Option<String>,
    /// The body has not been looked at yet. This says how it must be verified.
    pub payload: Payload,
    /// Whether the signature is in the query, and so covers any `x-amz-*` parameters there.
    pub is_presigned: bool,
    /// `None` for an anonymous request.
    pub signed: Option<Signed>,
}

/// How a request was signed, in the words of the condition keys.
#[derive(Clone, Copy)]
pub struct Signed {
    pub version: &'static str,
    pub place: &'static str,
    pub time: Option<Timestamp>,
}

impl Authenticated {
    pub fn anonymous(payload: Payload) -> Self {
        Self { identity: Identity(Arc::default()), region: None, payload, is_presigned: false, signed: None }
    }
}

fn place(is_presigned: bool) -> &'static str {
    if is_presigned { "REST-QUERY-STRING" } else { "REST-HEADER" }
}

pub struct Authenticator {
    iam: Arc<Iam>,
    clock: Arc<dyn Clock>,
    signing_keys: SigningKeys,
    /// Of the site that the client called, if that is another.
    origin: Option<Origin>,
}

/// Whether the query has a signature, valid or not.
pub fn is_presigned(query: &Query) -> bool {
    V4_QUERY.iter().chain(V2_QUERY).any(|name| query.has(name))
}

impl Authenticator {
    pub fn new(iam: Arc<Iam>, clock: Arc<dyn Clock>) -> Self {
        Self { iam, clock, signing_keys: SigningKeys::default(), origin: None }
    }

    /// The one to use instead, if another site has passed the request on. This site's root credential is unknown to it.
    pub fn for_visit(&self, visit: Option<&Visit>) -> Option<Box<Self>> {
        let origin = Origin { root: visit?.root(), root_access: visit?.root_access };
        Some(Box::new(Self { origin: Some(origin), ..Self::new(self.iam.clone(), self.clock.clone()) }))
    }

    pub async fn authenticate(&self, message: &Message<'_>) -> Result<Authenticated, AuthError> {
        let has = |names: &[&str]| names.iter().any(|name| message.query.has(name));
        let (v4_query, v2_query) = (has(V4_QUERY), has(V2_QUERY));
        let mut headers = message.headers.get_all(AUTHORIZATION).iter().filter(|value| !value.is_empty());
        match (headers.next(), headers.next(), v4_query, v2_query) {
            (None, _, false, false) => Ok(Authenticated::anonymous(Payload::unsigned(message)?)),
            (None, _, true, false) => sigv4::verify_query(self, message).await,
            (None, _, false, true) => sigv2::verify_query(self, message).await,
            (Some(header), None, false, false) => match header.to_str().unwrap_or_default().split_once(' ') {
                Some((sigv4::ALGORITHM, fields)) => sigv4::verify_header(self, message, fields).await,
                Some(("AWS", fields)) => sigv2::verify_header(self, message, fields).await,
                _ => Err(AuthError::UnsupportedScheme),
            },
            _ => Err(AuthError::SeveralMechanisms),
        }
    }

    /// For the IAM, STS and admin APIs, which take only SigV4 in the header, for `service` and over the whole body.
    /// `None` if the call is not signed.
    pub async fn authenticate_call(
        &self,
        message: &Message<'_>,
        service: &str,
        body: &[u8],
    ) -> Result<Option<Keyholder>, AuthError> {
        let mut headers = message.headers.get_all(AUTHORIZATION).iter();
        let Some(header) = headers.next() else { return Ok(None) };
        if headers.next().is_some() || message.query.has("X-Amz-Signature") {
            return Err(AuthError::SeveralMechanisms);
        }
        match header.to_str().unwrap_or_default().split_once(' ') {
            Some((sigv4::ALGORITHM, fields)) => {
                sigv4::verify_call(self, message, fields, service, body).await.map(Some)
            }
            _ => Err(AuthError::MalformedHeader(format!("this API takes only {}.", sigv4::ALGORITHM))),
        }
    }

    /// For the metrics alone, since Prometheus cannot sign a scrape. `encoded` is a lasting key and its secret, as
    /// HTTP's Basic scheme has them. Whatever is wrong with them, the answer is `None`.
    pub async fn authenticate_basic(&self, encoded: &str) -> Result<Option<Identity>, AuthError> {
        let pair = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let Some((access_key, given)) = pair.as_deref().and_then(|pair| pair.split_once(':')) else { return Ok(None) };
        Ok(self.authenticate_secret(access_key, given).await?.map(|holder| holder.identity))
    }

    /// For a lasting key. Whatever is wrong with it or its secret, the answer is `None`.
    pub async fn authenticate_secret(&self, access_key: &str, given: &str) -> Result<Option<Keyholder>, AuthError> {
        self.authenticate_digest(access_key, None, b"", &Sha256::digest(given)).await
    }

    /// For one who knew the secret when they made `digest` of `salt` and it. Digests are compared, so that the time
    /// taken does not tell the secret's length either.
    pub async fn authenticate_digest(
        &self,
        access_key: &str,
        token: Option<&str>,
        salt: &[u8],
        digest: &[u8],
    ) -> Result<Option<Keyholder>, AuthError> {
        match self.keyholder(access_key, token).await {
            Ok(holder) => Ok(bool::from(salted_digest(salt, &holder.secret).ct_eq(digest)).then_some(holder)),
            Err(error @ AuthError::Unavailable(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn keyholder(&self, access_key: &str, token: Option<&str>) -> Result<Keyholder, AuthError> {
        let (identity, secret) = self.look_up(access_key, token).await?;
        let token = token.filter(|token| !token.is_empty()).map(|token| Secret::new(token.into()));
        Ok(Keyholder { identity, access_key: access_key.into(), secret, token })
    }

    /// The identity that an access key stands for, and the secret that its signatures must have been made with.
    async fn look_up(&self, access_key: &str, token: Option<&str>) -> Result<(Identity, Secret), AuthError> {
        let token = token.filter(|token| !token.is_empty());
        let key = match &self.origin {
            Some(origin) => Box::pin(self.iam.look_up_under(origin, access_key, token)).await,
            None => self.iam.look_up(access_key, token).await,
        };
        match key {
            Ok(key) => Ok((Identity(key.principal), key.secret)),
            Err(KeyError::Unknown) => Err(AuthError::UnknownAccessKey(access_key.into())),
            Err(KeyError::InvalidToken) => Err(AuthError::InvalidToken),
            Err(KeyError::ExpiredToken) => Err(AuthError::ExpiredToken),
            Err(KeyError::Unavailable(cause)) => Err(AuthError::Unavailable(cause)),
        }
    }

    fn check_skew(&self, request_time: Timestamp) -> Result<(), AuthError> {
        let server_time = self.clock.now();
        if server_time.duration_since(request_time).unsigned_abs() > CLOCK_SKEW {
            return Err(AuthError::Skewed { request_time, server_time });
        }
        Ok(())
    }

    fn check_expiry(&self, expires: Timestamp) -> Result<(), AuthError> {
        let server_time = self.clock.now();
        if server_time >= expires { Err(AuthError::Expired { expires, server_time }) } else { Ok(()) }
    }
}

pub fn salted_digest(salt: &[u8], secret: &Secret) -> Vec<u8> {
    Sha256::new().chain_update(salt).chain_update(secret.expose()).finalize().to_vec()
}

/// Reads `20260102T030405Z`, or a date as in HTTP's and mail's headers.
fn parse_time(text: &str) -> Option<Timestamp> {
    static MAIL: jiff::fmt::rfc2822::DateTimeParser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    let time =
        if text.len() == 16 && text.ends_with('Z') { text.parse().ok() } else { MAIL.parse_timestamp(text).ok() };
    time.filter(|&time| time >= Timestamp::UNIX_EPOCH)
}
