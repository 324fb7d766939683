//! Signature Version 2, which boto3 still presigns with by default.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha1::Sha1;

use super::{AuthError, Authenticated, Authenticator, Message, Payload, Signed, parse_time, place};

/// The parameters that the signature covers, in order. Every one that selects an operation is here, even those that
/// some signers leave out, so that a URL for one operation can never be turned into another.
const SIGNED_PARAMETERS: &[&str] = &[
    "accelerate",
    "acl",
    "analytics",
    "attributes",
    "cors",
    "delete",
    "encryption",
    "events",
    "inventory",
    "legal-hold",
    "lifecycle",
    "location",
    "logging",
    "metrics",
    "notification",
    "object-lock",
    "ownershipControls",
    "partNumber",
    "policy",
    "policyStatus",
    "publicAccessBlock",
    "replication",
    "replication-metrics",
    "requestPayment",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
    "restore",
    "retention",
    "select",
    "select-type",
    "storageClass",
    "stowd-replica",
    "tagging",
    "torrent",
    "uploadId",
    "uploads",
    "versionId",
    "versioning",
    "versions",
    "website",
];

pub async fn verify_header(
    authenticator: &Authenticator,
    message: &Message<'_>,
    fields: &str,
) -> Result<Authenticated, AuthError> {
    let (access_key, signature) = fields.rsplit_once(':').ok_or(AuthError::MalformedV2Header)?;
    let (amz_date, date) = (message.header("x-amz-date"), message.header("date"));
    authenticator.check_skew(amz_date.or(date).and_then(parse_time).ok_or(AuthError::NoDate)?)?;
    // With x-amz-date the specification leaves the date's line empty, and botocore fills it in.
    let dates = [amz_date.map(|_| ""), date];
    verify(authenticator, message, access_key, signature, &dates, false).await
}

pub async fn verify_query(authenticator: &Authenticator, message: &Message<'_>) -> Result<Authenticated, AuthError> {
    let field = |name| message.query.get(name).ok_or(AuthError::MalformedV2Query);
    let (access_key, signature, expires) = (field("AWSAccessKeyId")?, field("Signature")?, field("Expires")?);
    let time = expires.parse().ok().and_then(|second| Timestamp::from_second(second).ok());
    authenticator.check_expiry(time.ok_or(AuthError::MalformedV2Query)?)?;
    // A plus sign that the client left unescaped was read as a space.
    verify(authenticator, message, access_key, &signature.replace(' ', "+"), &[Some(expires)], true).await
}

async fn verify(
    authenticator: &Authenticator,
    message: &Message<'_>,
    access_key: &str,
    signature: &str,
    dates: &[Option<&str>],
    is_presigned: bool,
) -> Result<Authenticated, AuthError> {
    // Values are signed unescaped, so one that holds `&versionId=` would sign like two parameters.
    let hides_parameter = |value: &str| {
        value.split('&').skip(1).any(|rest| SIGNED_PARAMETERS.contains(&rest.split('=').next().unwrap_or(rest)))
    };
    if message.query.iter().any(|(name, value)| SIGNED_PARAMETERS.contains(&name) && hides_parameter(value)) {
        return Err(AuthError::MalformedQuery("a value holds another parameter, which only SigV4 can sign.".into()));
    }
    let (identity, secret) = authenticator.look_up(access_key, message.token()).await?;
    let key = Hmac::<Sha1>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
    let signature = BASE64.decode(signature).unwrap_or_default();

    let path = format!("{}{}", message.host_bucket.map_or(String::new(), |bucket| format!("/{bucket}")), message.path);
    // botocore signs a bucket's path with a slash at its end, and sends it without.
    let with_slash = (path.len() > 1 && path.rfind('/') == Some(0)).then(|| format!("{path}/"));
    let paths = || [Some(&path), with_slash.as_ref()].into_iter().flatten();
    let candidates: Vec<Vec<u8>> = dates
        .iter()
        .flatten()
        .flat_map(|date| paths().map(|path| string_to_sign(message, date, path, is_presigned)))
        .collect();
    if !candidates.iter().any(|text| key.clone().chain_update(text).verify_slice(&signature).is_ok()) {
        let string_to_sign = candidates.first().map(|text| String::from_utf8_lossy(text).into()).unwrap_or_default();
        return Err(AuthError::Mismatch { string_to_sign, canonical_request: None });
    }
    let signed = Some(Signed { version: "AWS", place: place(is_presigned), time: None });
    Ok(Authenticated { identity, region: None, payload: Payload::unsigned(message)?, is_presigned, signed })
}

fn string_to_sign(message: &Message<'_>, date: &str, path: &str, is_presigned: bool) -> Vec<u8> {
    let header = |name| message.headers.get(name).map_or(&b""[..], |value| value.as_bytes());
    let mut text =
        [message.method.as_str().as_bytes(), header("content-md5"), header("content-type"), date.as_bytes(), b""]
            .join(&b'\n');

    let mut amz: BTreeMap<String, Vec<&[u8]>> = BTreeMap::new();
    for (name, value) in message.headers.iter().filter(|(name, _)| name.as_str().starts_with("x-amz-")) {
        amz.entry(name.as_str().into()).or_default().push(value.as_bytes());
    }
    // A presigned URL carries its x-amz-* headers in the query. One that is also sent as a header counts once.
    for (name, value) in message.query.iter().filter(|_| is_presigned) {
        let name = name.to_ascii_lowercase();
        if name.starts_with("x-amz-") && !message.headers.contains_key(&name) {
            amz.entry(name).or_default().push(value.trim().as_bytes());
        }
    }
    for (name, values) in amz {
        text.extend([name.as_bytes(), b":", &values.join(&b','), b"\n"].concat());
    }

    text.extend(path.as_bytes());
    let mut parameters: Vec<_> = message.query.as_sent().filter(|(name, _)| SIGNED_PARAMETERS.contains(name)).collect();
    parameters.sort_by_key(|&(name, _)| name);
    for (index, (name, value)) in parameters.into_iter().enumerate() {
        text.push(if index == 0 { b'?' } else { b'&' });
        text.extend(name.as_bytes());
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            text.extend([b"=", value.as_bytes()].concat());
        }
    }
    text
}
