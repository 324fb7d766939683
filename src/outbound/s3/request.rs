//! A request before it is signed. Its path and query are kept in SigV4's canonical form, so the bytes that are signed
//! are the bytes that are sent.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Method};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Payload;

/// All that SigV4 escapes in a query's names and values.
pub const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub const URI_PATH: &AsciiSet = &URI_COMPONENT.remove(b'/');

#[derive(Clone)]
pub struct Request {
    method: Method,
    path: String,
    query: Vec<(String, String)>,
    headers: Vec<(HeaderName, HeaderValue)>,
    payload: Payload,
    pub payload_sha256: Option<[u8; 32]>,
}

impl Request {
    /// `path` is given unescaped, such as `/bucket/a key`.
    pub fn new(method: Method, path: &str) -> Self {
        let path = escape(path, URI_PATH);
        Self { method, path, query: Vec::new(), headers: Vec::new(), payload: Payload::default(), payload_sha256: None }
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push((escape_query(name), escape_query(value)));
        self.query.sort_unstable();
        self
    }

    /// Sets a header, in place of any earlier value.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Sets a body that the signature does not cover.
    pub fn unsigned_payload(self, payload: Payload) -> Self {
        Self { payload, payload_sha256: None, ..self }
    }

    /// Sets a body that the signature covers, which reads all of it now.
    pub fn signed_payload(self, payload: Payload) -> Self {
        Self { payload_sha256: Some(payload.sha256()), payload, ..self }
    }

    /// Sets a document, with the `Content-MD5` that S3 wants for most.
    pub fn checked_payload(mut self, document: String) -> Self {
        let digest = HeaderValue::try_from(BASE64_STANDARD.encode(Md5::digest(&document)));
        self.headers.extend(digest.map(|digest| (HeaderName::from_static("content-md5"), digest)));
        self.signed_payload(document.into())
    }

    pub fn to_http(&self, host: HeaderValue) -> Result<http::Request<Payload>, http::Error> {
        let mut target = self.path.clone();
        for (index, (name, value)) in self.query.iter().enumerate() {
            target.extend([if index == 0 { "?" } else { "&" }, name, "=", value]);
        }
        let mut request = http::Request::new(self.payload.clone());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = PathAndQuery::from_maybe_shared(Bytes::from(target))?.into();
        let headers = request.headers_mut();
        headers.insert(HOST, host);
        // hyper leaves the length of an empty body out, and S3 insists on it.
        if matches!(self.method, Method::PUT | Method::POST) {
            headers.insert(CONTENT_LENGTH, self.payload.remaining().into());
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        Ok(request)
    }
}

/// As a name or a value stands in a query.
pub fn escape_query(text: &str) -> String {
    escape(text, URI_COMPONENT)
}

fn escape(text: &str, escapes: &'static AsciiSet) -> String {
    utf8_percent_encode(text, escapes).collect()
}
