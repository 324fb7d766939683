//! SigV4 for outgoing requests, cheap enough for a load generator: the key is derived once a second, not once a
//! request, and the canonical request is built in a reused buffer. The tests hold it to aws-sigv4's own signer.

use std::sync::Arc;

use aws_credential_types::Credentials;
use aws_sigv4::sign::v4::{calculate_signature, generate_signing_key};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use http_body::Body;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::ambient::system_time;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const CONTENT_SHA256: HeaderName = HeaderName::from_static("x-amz-content-sha256");
const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const SECURITY_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");

pub struct Signer {
    credentials: Credentials,
    scope: Option<Scope>,
    canonical: Vec<u8>,
}

/// All that is the same for every request to one region within one second.
struct Scope {
    second: i64,
    region: Arc<String>,
    date: HeaderValue,
    key: Vec<u8>,
    string_to_sign_start: String,
    authorization_start: String,
}

impl Scope {
    fn new(credentials: &Credentials, region: &Arc<String>, now: Timestamp) -> Result<Self, http::Error> {
        let date = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{region}/s3/aws4_request", now.strftime("%Y%m%d"));
        Ok(Self {
            second: now.as_second(),
            region: region.clone(),
            key: generate_signing_key(credentials.secret_access_key(), system_time(now), region, "s3")
                .as_ref()
                .to_vec(),
            string_to_sign_start: format!("{ALGORITHM}\n{date}\n{scope}\n"),
            authorization_start: format!("{ALGORITHM} Credential={}/{scope}", credentials.access_key_id()),
            date: date.try_into()?,
        })
    }
}

impl Signer {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, scope: None, canonical: Vec::new() }
    }

    /// Signs every header of `request`, whose path and query must be canonical already. Without a hash, a
    /// request that names its kind of payload keeps that name.
    pub fn sign(
        &mut self,
        request: &mut http::Request<impl Body>,
        payload_sha256: Option<[u8; 32]>,
        region: &Arc<String>,
        now: Timestamp,
    ) -> Result<(), http::Error> {
        let scope = match &mut self.scope {
            Some(scope) if scope.second == now.as_second() && scope.region == *region => scope,
            stale => stale.insert(Scope::new(&self.credentials, region, now)?),
        };
        let payload_hash = match payload_sha256 {
            Some(hash) => hex::encode(hash).try_into()?,
            None if let Some(named) = request.headers().get(CONTENT_SHA256) => named.clone(),
            None if request.body().is_end_stream() => const { HeaderValue::from_static(EMPTY_SHA256) },
            None => const { HeaderValue::from_static("UNSIGNED-PAYLOAD") },
        };
        let headers = request.headers_mut();
        headers.insert(CONTENT_SHA256, payload_hash.clone());
        headers.insert(DATE, scope.date.clone());
        if let Some(token) = self.credentials.session_token() {
            headers.insert(SECURITY_TOKEN, sensitive(token.to_owned())?);
        }

        let signed_headers = write_canonical(&mut self.canonical, request, &payload_hash);
        let string_to_sign = [scope.string_to_sign_start.as_str(), &hex::encode(Sha256::digest(&self.canonical))];
        let signature = calculate_signature(&scope.key, string_to_sign.concat().as_bytes());
        let authorization =
            [scope.authorization_start.as_str(), ", SignedHeaders=", &signed_headers, ", Signature=", &signature];
        request.headers_mut().insert(AUTHORIZATION, sensitive(authorization.concat())?);
        Ok(())
    }
}

/// Replaces `out` with the canonical request, and returns the list of signed headers.
fn write_canonical<B>(out: &mut Vec<u8>, request: &http::Request<B>, payload_hash: &HeaderValue) -> String {
    out.clear();
    for line in [request.method().as_str(), request.uri().path(), request.uri().query().unwrap_or_default()] {
        out.extend_from_slice(line.as_bytes());
        out.push(b'\n');
    }
    let mut headers: Vec<_> = request.headers().iter().map(|(name, value)| (name.as_str(), value)).collect();
    headers.sort_unstable_by_key(|header| header.0);
    for (name, value) in &headers {
        out.extend_from_slice(name.as_bytes());
        out.push(b':');
        let words = value.as_bytes().trim_ascii().split(|byte| *byte == b' ').filter(|word| !word.is_empty());
        for (index, word) in words.enumerate() {
            if index > 0 {
                out.push(b' ');
            }
            out.extend_from_slice(word);
        }
        out.push(b'\n');
    }
    let names = headers.iter().map(|header| header.0).collect::<Vec<_>>().join(";");
    for part in [b"\n", names.as_bytes(), b"\n", payload_hash.as_bytes()] {
        out.extend_from_slice(part);
    }
    names
}

fn sensitive(text: String) -> Result<HeaderValue, http::Error> {
    let mut value = HeaderValue::try_from(text)?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use aws_sigv4::http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        UriPathNormalizationMode, sign,
    };
    use aws_sigv4::sign::v4::SigningParams;
    use http::Method;

    use super::*;
    use crate::outbound::s3::{Payload, Request};

    const NOW: &str = "2031-03-04T23:59:59.5Z";

    fn signer(token: Option<&str>) -> Signer {
        Signer::new(Credentials::new("id", "secret", token.map(str::to_owned), None, "test"))
    }

    fn assert_agrees(signer: &mut Signer, request: &Request, body: SignableBody, region: &str, now: &str) {
        let now: Timestamp = now.parse().unwrap();
        let build = || request.to_http(HeaderValue::from_static("localhost:9000")).unwrap();
        let (mut ours, mut theirs) = (build(), build());
        signer.sign(&mut ours, request.payload_sha256, &Arc::new(region.to_owned()), now).unwrap();

        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let identity = signer.credentials.clone().into();
        let params = SigningParams::builder().identity(&identity).region(region).name("s3").time(system_time(now));
        let params = params.settings(settings).build().unwrap().into();
        let headers = theirs.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        let url = format!("http://localhost:9000{}", theirs.uri());
        let signable = SignableRequest::new(theirs.method().as_str(), url, headers, body).unwrap();
        sign(signable, &params).unwrap().into_parts().0.apply_to_request_http1x(&mut theirs);

        assert_eq!(ours.headers(), theirs.headers(), "{}", ours.uri());
    }

    #[test]
    fn awkward_paths_queries_and_headers_are_signed_as_the_sdk_signs_them() {
        let request = Request::new(Method::GET, "/bucket/a b+é//../~%?")
            .query("prefix", "a b/+&=é")
            .query("key-marker", "x")
            .query("key", "y")
            .query("versions", "")
            .header(HeaderName::from_static("x-amz-meta-note"), HeaderValue::from_static(" two   words "));
        assert_agrees(&mut signer(None), &request, SignableBody::Bytes(b""), "us-east-1", NOW);
    }

    #[test]
    fn payloads_and_session_tokens_are_signed_as_the_sdk_signs_them() {
        let (put, body) = (|| Request::new(Method::PUT, "/bucket/key"), || Payload::from("body".to_owned()));
        let signer = &mut signer(Some("token"));
        assert_agrees(signer, &put().signed_payload(body()), SignableBody::Bytes(b"body"), "us-east-1", NOW);
        assert_agrees(signer, &put().unsigned_payload(body()), SignableBody::UnsignedPayload, "us-east-1", NOW);
    }

    #[test]
    fn cached_key_is_replaced_at_midnight_and_for_another_region() {
        let (signer, request) = (&mut signer(None), Request::new(Method::HEAD, "/bucket"));
        for (region, now) in [("us-east-1", NOW), ("eu-west-3", NOW), ("eu-west-3", "2031-03-05T00:00:00Z")] {
            assert_agrees(signer, &request, SignableBody::Bytes(b""), region, now);
        }
    }
}
