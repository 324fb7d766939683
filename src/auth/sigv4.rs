//! Signature Version 4, in the `Authorization` header or in a presigned query.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::{percent_decode_str, percent_encode, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::signing_keys::SigningKey;
use super::{
    AuthError, Authenticated, Authenticator, ChunkVerifier, Identity, Keyholder, Message, Payload, Signed,
    URI_COMPONENT, URI_PATH, parse_time, payload, place,
};
use crate::limits::{CLOCK_SKEW, PRESIGNED_LIFETIME};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// What the client says that it signed.
pub(super) struct Claim<'c> {
    credential: &'c str,
    pub access_key: &'c str,
    scope: &'c str,
    pub region: &'c str,
    service: &'c str,
    time: Timestamp,
    /// As in the string to sign.
    time_text: Cow<'c, str>,
    signed_headers: &'c str,
    signature: &'c str,
}

impl<'c> Claim<'c> {
    fn signed(&self, is_presigned: bool) -> Option<Signed> {
        Some(Signed { version: ALGORITHM, place: place(is_presigned), time: Some(self.time) })
    }

    fn in_header(message: &'c Message<'_>, fields: &'c str, service: &str) -> Result<Self, AuthError> {
        let field = |name: &str| {
            let value = fields.split(',').find_map(|field| field.trim().strip_prefix(name)?.strip_prefix('='));
            value.ok_or_else(|| AuthError::MalformedHeader(format!("it has no {name}.")))
        };
        let (credential, signed_headers, signature) =
            (field("Credential")?, field("SignedHeaders")?, field("Signature")?);
        let time_text = message.header("x-amz-date").or_else(|| message.header("date")).ok_or(AuthError::NoDate)?;
        let time = (parse_time(time_text).ok_or(AuthError::NoDate)?, time_text);
        Self::new(credential, signed_headers, signature, time, service).map_err(AuthError::MalformedHeader)
    }

    /// An error says what is wrong with the credential.
    pub fn new(
        credential: &'c str,
        signed_headers: &'c str,
        signature: &'c str,
        time: (Timestamp, &'c str),
        expected_service: &str,
    ) -> Result<Self, String> {
        // From the right, because an access key may have a slash in it.
        let mut fields = credential.rsplitn(5, '/');
        let [Some("aws4_request"), Some(service), Some(region), Some(day), Some(access_key)] =
            [(); 5].map(|()| fields.next())
        else {
            return Err(
                "the Credential is mal-formed; expecting \"<YOUR-AKID>/YYYYMMDD/REGION/SERVICE/aws4_request\".".into(),
            );
        };
        let (time, time_text) = match time {
            (time, text) if text.ends_with('Z') => (time, Cow::from(text)),
            (time, _) => (time, time.strftime("%Y%m%dT%H%M%SZ").to_string().into()),
        };
        if time_text.get(..8) != Some(day) {
            return Err(format!(
                "Invalid credential date \"{day}\". This date is not the same as X-Amz-Date: \"{time_text}\"."
            ));
        } else if service != expected_service {
            return Err(format!("incorrect service \"{service}\". This endpoint belongs to \"{expected_service}\"."));
        }
        let scope = credential.get(access_key.len() + 1..).unwrap_or_default();
        Ok(Self { credential, access_key, scope, region, service, time, time_text, signed_headers, signature })
    }
}

pub async fn verify_header(
    authenticator: &Authenticator,
    message: &Message<'_>,
    fields: &str,
) -> Result<Authenticated, AuthError> {
    let claim = Claim::in_header(message, fields, "s3")?;
    let mode = message.header(payload::HEADER).ok_or(AuthError::NoPayloadHash)?;
    authenticator.check_skew(claim.time)?;

    let (identity, key) = verify(authenticator, message, &claim, mode).await?;
    let payload =
        Payload::parse(mode, || Some(ChunkVerifier::new(key, &claim.time_text, claim.scope, claim.signature)))?;
    Ok(Authenticated {
        identity,
        region: Some(claim.region.into()),
        payload,
        is_presigned: false,
        signed: claim.signed(false),
    })
}

/// The signature must cover the body's own hash, whatever `x-amz-content-sha256` says.
pub async fn verify_call(
    authenticator: &Authenticator,
    message: &Message<'_>,
    fields: &str,
    service: &str,
    body: &[u8],
) -> Result<Keyholder, AuthError> {
    let claim = Claim::in_header(message, fields, service)?;
    authenticator.check_skew(claim.time)?;
    // Read first: should the key pass to someone else in between, the signature then fails.
    let holder = authenticator.keyholder(claim.access_key, message.token()).await?;
    let (identity, _) = verify(authenticator, message, &claim, &hex::encode(Sha256::digest(body))).await?;
    Ok(Keyholder { identity, ..holder })
}

pub async fn verify_query(authenticator: &Authenticator, message: &Message<'_>) -> Result<Authenticated, AuthError> {
    let malformed = |why: &str| AuthError::MalformedQuery(why.into());
    let field = |name: &str| message.query.get(name).ok_or_else(|| malformed(&format!("it has no {name}.")));
    if field("X-Amz-Algorithm")? != ALGORITHM {
        return Err(malformed("X-Amz-Algorithm only supports \"AWS4-HMAC-SHA256\"."));
    }
    let time_text = field("X-Amz-Date")?;
    let time = parse_time(time_text).ok_or_else(|| malformed("X-Amz-Date must have the form YYYYMMDDTHHMMSSZ."))?;
    let claim = Claim::new(
        field("X-Amz-Credential")?,
        field("X-Amz-SignedHeaders")?,
        field("X-Amz-Signature")?,
        (time, time_text),
        "s3",
    );
    let claim = claim.map_err(AuthError::MalformedQuery)?;
    let lifetime =
        field("X-Amz-Expires")?.parse().ok().map(Duration::from_secs).filter(|&time| time <= PRESIGNED_LIFETIME);
    let lifetime =
        lifetime.ok_or_else(|| malformed("X-Amz-Expires must be from 0 to 604800 seconds, which is a week."))?;
    if time.duration_since(authenticator.clock.now()).try_into().is_ok_and(|ahead: Duration| ahead > CLOCK_SKEW) {
        return Err(AuthError::NotValidYet);
    }
    authenticator.check_expiry(time.checked_add(lifetime).unwrap_or(time))?;

    let signed_header = message.header(payload::HEADER).filter(|_| is_listed(claim.signed_headers, payload::HEADER));
    let mode = signed_header.or_else(|| message.query.get("X-Amz-Content-Sha256"));
    let (identity, _) = verify(authenticator, message, &claim, mode.unwrap_or(payload::UNSIGNED)).await?;
    let payload = match mode {
        Some(mode) if mode != payload::UNSIGNED => Payload::parse(mode, || None)?,
        _ => Payload::unsigned(message)?,
    };
    Ok(Authenticated {
        identity,
        region: Some(claim.region.into()),
        payload,
        is_presigned: true,
        signed: claim.signed(true),
    })
}

fn is_listed(signed_headers: &str, name: &str) -> bool {
    signed_headers.split(';').any(|signed| signed == name)
}

async fn verify(
    authenticator: &Authenticator,
    message: &Message<'_>,
    claim: &Claim<'_>,
    payload_mode: &str,
) -> Result<(Identity, SigningKey), AuthError> {
    let (identity, secret) = authenticator.look_up(claim.access_key, message.token()).await?;
    let secret = &secret;
    // The payload's mode is the last line of what is signed, so it need not be listed as well.
    let names = message.headers.keys().map(|name| name.as_str());
    let mut needed = names.filter(|name| name.starts_with("x-amz-") && *name != payload::HEADER).chain(["host"]);
    if let Some(name) = needed.find(|name| !is_listed(claim.signed_headers, name)) {
        return Err(AuthError::UnsignedHeader(name.into()));
    }

    let kept = authenticator.signing_keys.get(claim.credential, secret);
    let is_new = kept.is_none();
    let key = kept.unwrap_or_else(|| SigningKey::derive(secret, claim.time, claim.region, claim.service));
    let attempt = |path: &str, sorts_values: bool| {
        let request = canonical_request(message, path, sorts_values, claim.signed_headers, payload_mode);
        let string_to_sign =
            [ALGORITHM, &claim.time_text, claim.scope, &hex::encode(Sha256::digest(&request))].join("\n");
        if key.has_signed(&string_to_sign, claim.signature.as_bytes()) {
            return Ok(());
        }
        Err(AuthError::Mismatch { string_to_sign, canonical_request: Some(String::from_utf8_lossy(&request).into()) })
    };
    // Some clients sign the path as they send it, and some as the specification spells it. Both name one key.
    let decoded: Cow<[u8]> = percent_decode_str(message.path).into();
    let path: Cow<str> = percent_encode(&decoded, URI_PATH).into();
    attempt(&path, true).or_else(|mismatch| {
        let is_as_sent = || path != message.path && attempt(message.path, true).is_ok();
        // `mc watch` repeats this parameter, and signs its values in the order in which it sends them.
        let is_unsorted = || message.query.has("events") && attempt(&path, false).is_ok();
        if is_as_sent() || is_unsorted() { Ok(()) } else { Err(mismatch) }
    })?;

    if is_new {
        authenticator.signing_keys.keep(claim.credential, secret, &key);
    }
    Ok((identity, key))
}

fn canonical_request(
    message: &Message<'_>,
    path: &str,
    sorts_values: bool,
    signed_headers: &str,
    payload_mode: &str,
) -> Vec<u8> {
    let mut request = Vec::with_capacity(512);
    let mut push = |parts: &[&str]| parts.iter().for_each(|part| request.extend_from_slice(part.as_bytes()));
    push(&[message.method.as_str(), "\n", path, "\n"]);

    let encode = |text| Cow::from(utf8_percent_encode(text, URI_COMPONENT));
    let signed = message.query.iter().filter(|&(name, _)| name != "X-Amz-Signature");
    let mut query: Vec<_> = signed.map(|(name, value)| (encode(name), encode(value))).collect();
    query.sort_by(|a, b| if sorts_values { a.cmp(b) } else { a.0.cmp(&b.0) });
    for (index, (name, value)) in query.iter().enumerate() {
        push(&[if index > 0 { "&" } else { "" }, name, "=", value]);
    }
    push(&["\n"]);

    for name in signed_headers.split(';') {
        request.extend_from_slice(name.as_bytes());
        request.push(b':');
        for (index, value) in message.headers.get_all(name).iter().enumerate() {
            request.extend((index > 0).then_some(b','));
            let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            for (index, word) in words.enumerate() {
                request.extend((index > 0).then_some(b' '));
                request.extend_from_slice(word);
            }
        }
        request.push(b'\n');
    }
    ["\n", signed_headers, "\n", payload_mode].iter().for_each(|part| request.extend_from_slice(part.as_bytes()));
    request
}
