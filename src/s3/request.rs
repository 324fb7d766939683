//! A request's head, with its bucket, key and query decoded exactly once.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use percent_encoding::percent_decode_str;

use super::{Code, Hosts, Result, S3Error};
use crate::access::Circumstances;
use crate::auth::{self, Message, Query};
use crate::engine::VersionId;
use crate::remotes::{RemoteBody, RemoteError};
use crate::sites::{Errand, Group, Visit};

/// The parameters of a presigned URL that belong to its signature.
const SIGNATURE_PARAMETERS: &[&str] = &[
    "x-amz-algorithm",
    "x-amz-content-sha256",
    "x-amz-credential",
    "x-amz-date",
    "x-amz-expires",
    "x-amz-security-token",
    "x-amz-signature",
    "x-amz-signedheaders",
];

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub query: Query,
    pub bucket: Option<String>,
    pub key: Option<String>,
    pub is_presigned: bool,
    pub circumstances: Circumstances,
    /// Whether the host is a bucket's website.
    pub is_website: bool,
    is_bucket_in_host: bool,
    /// If another site has passed it on.
    pub visit: Option<Arc<Visit>>,
    pub premise: Premise,
    /// In a group, the head as it came.
    sent: Option<Arc<http::request::Parts>>,
}

/// Why a site of a group has kept a request. Its bucket may change before it is handled.
#[derive(Clone, Copy)]
pub enum Premise {
    None,
    NoBucket,
    ServedHere,
}

/// Undoes percent-encoding. A `%` that starts no escape stands for itself, and so does `+`.
pub fn decode_path(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| Code::InvalidURI.saying("Couldn't parse the specified URI: it is not UTF-8."))?.into_owned())
}

/// The host that the request is for, with its port.
pub fn host<'h>(uri: &'h Uri, headers: &'h HeaderMap) -> &'h str {
    let header = headers.get(HOST).and_then(|host| host.to_str().ok());
    header.or_else(|| uri.authority().map(|authority| authority.as_str())).unwrap_or_default()
}

/// Makes one header of each that is repeated. A signature cannot tell `a,b` from `a` and then `b`, so nothing else may.
fn join_repeated(headers: &mut HeaderMap) -> Result<()> {
    if headers.len() == headers.keys_len() {
        return Ok(());
    }
    let is_repeated = |name: &&HeaderName| *name != AUTHORIZATION && headers.get_all(*name).iter().nth(1).is_some();
    for name in headers.keys().filter(is_repeated).cloned().collect::<Vec<_>>() {
        let joined = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
        headers.insert(name, HeaderValue::try_from(joined).map_err(S3Error::internal)?);
    }
    Ok(())
}

impl Hosts {
    /// Whether the whole path of this request is an object's key.
    pub fn names_bucket<B>(&self, request: &http::Request<B>) -> bool {
        match request.extensions().get::<Arc<Visit>>() {
            Some(visit) => visit.host_bucket.is_some(),
            None => self.bucket(host(request.uri(), request.headers())).is_some(),
        }
    }
}

impl Request {
    pub fn parse(head: http::request::Parts, hosts: &Hosts, circumstances: Circumstances) -> Result<Self> {
        let http::request::Parts { method, uri, mut headers, mut extensions, .. } = head;
        join_repeated(&mut headers)?;
        let query = Query::parse(uri.query().unwrap_or_default());
        let query = query
            .ok_or_else(|| Code::InvalidURI.saying("Couldn't parse the specified URI: its query is not UTF-8."))?;
        let path =
            uri.path().strip_prefix('/').ok_or_else(|| Code::InvalidURI.saying("The path must start with a slash."))?;

        let visit = extensions.remove::<Arc<Visit>>();
        let in_host = visit.as_ref().map_or_else(|| hosts.bucket(host(&uri, &headers)), |it| it.host_bucket.clone());
        let (in_host, is_website) = in_host.unzip();
        let is_website = is_website == Some(true);
        let is_bucket_in_host = in_host.is_some();
        let (bucket, key) = match (in_host, path.split_once('/').unwrap_or((path, ""))) {
            (Some(bucket), _) => (Some(bucket), path),
            (None, ("", "")) => (None, ""),
            (None, (bucket, key)) => (Some(decode_path(bucket)?), key),
        };
        let key = (!key.is_empty()).then(|| decode_path(key)).transpose()?;
        Ok(Self {
            method,
            uri,
            headers,
            query,
            bucket,
            key,
            is_presigned: false,
            circumstances,
            is_website,
            is_bucket_in_host,
            visit,
            premise: Premise::None,
            sent: None,
        })
    }

    /// For one that may have to be passed on.
    pub fn parse_keeping_head(head: &http::request::Parts, hosts: &Hosts, at: Circumstances) -> Result<Self> {
        Ok(Self { sent: Some(Arc::new(head.clone())), ..Self::parse(head.clone(), hosts, at)? })
    }

    /// As it will be once its signature has been verified, which tells what it asks for.
    pub fn as_routed(&self) -> Cow<'_, Self> {
        let mut request = Cow::Borrowed(self);
        if auth::is_presigned(&self.query) {
            // The site that serves it reports this failure.
            let _ = request.to_mut().adopt_query_headers();
        }
        request
    }

    pub fn errand(&self) -> Errand {
        self.visit.as_ref().map_or(Errand::Serve, |visit| visit.errand)
    }

    /// Sends it to another site as it came.
    pub async fn pass(
        &self,
        group: &Group,
        site: &str,
        errand: Errand,
        body: RemoteBody,
    ) -> Result<http::Response<RemoteBody>, RemoteError> {
        let head = self.sent.as_ref().ok_or_else(|| RemoteError::Unreachable("the request was not kept".into()))?;
        let Circumstances { source, is_secure, tls_version, .. } = self.circumstances;
        let first = || group.start_visit(head, source, is_secure, tls_version);
        let mut visit = self.visit.as_deref().map_or_else(first, Visit::clone);
        visit.host_bucket = self.bucket.clone().filter(|_| self.is_bucket_in_host).map(|name| (name, self.is_website));
        visit.errand = errand;
        group.pass(site, head, visit, body).await
    }

    pub fn message(&self) -> Message<'_> {
        let host_bucket = self.bucket.as_deref().filter(|_| self.is_bucket_in_host);
        Message { method: &self.method, path: self.uri.path(), query: &self.query, headers: &self.headers, host_bucket }
    }

    /// Presigners move `x-amz-*` headers into the query. Once that is verified, they count as headers again.
    pub fn adopt_query_headers(&mut self) -> Result<()> {
        self.is_presigned = true;
        let mut adopted = HeaderMap::new();
        for (name, value) in self.query.iter() {
            let name = name.to_ascii_lowercase();
            // The JavaScript SDK presigns an upload with the CRC32 of the body that it does not have yet.
            let is_placeholder = name == "x-amz-checksum-crc32" && value == "AAAAAA==";
            if name.starts_with("x-amz-") && !SIGNATURE_PARAMETERS.contains(&name.as_str()) && !is_placeholder {
                let invalid = || S3Error::invalid_argument(&name, "It cannot be the name and value of a header.");
                let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| invalid())?;
                let header = HeaderName::from_str(&name).map_err(|_| invalid())?;
                if !self.headers.contains_key(&header) {
                    adopted.try_append(header, value).map_err(|_| invalid())?;
                }
            }
        }
        join_repeated(&mut adopted)?;
        self.headers.extend(adopted);
        Ok(())
    }

    /// The request's own URL, without the query.
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.scheme(), self.host(), self.uri.path())
    }

    pub fn scheme(&self) -> &'static str {
        if self.circumstances.is_secure { "https" } else { "http" }
    }

    pub fn host(&self) -> &str {
        host(&self.uri, &self.headers)
    }

    /// An empty header is the same as none.
    pub fn header(&self, name: &str) -> Result<Option<&str>> {
        let Some(value) = self.headers.get(name).filter(|value| !value.is_empty()) else { return Ok(None) };
        str::from_utf8(value.as_bytes())
            .map(Some)
            .map_err(|_| S3Error::invalid_argument(name, "Its value is not UTF-8."))
    }

    /// A header that is a whole number.
    pub fn header_number<N: FromStr>(&self, name: &str) -> Result<Option<N>> {
        self.header(name)?.map(|text| number(name, text)).transpose()
    }

    /// A parameter that is a whole number.
    pub fn query_number<N: FromStr>(&self, name: &str) -> Result<Option<N>> {
        self.query.get(name).filter(|text| !text.is_empty()).map(|text| number(name, text)).transpose()
    }

    /// A parameter's value, or the empty string.
    pub fn query_text(&self, name: &str) -> &str {
        self.query.get(name).unwrap_or_default()
    }

    pub fn version_id(&self) -> Result<Option<VersionId>> {
        Ok(self.query.get("versionId").map(VersionId::parse).transpose()?)
    }
}

fn number<N: FromStr>(name: &str, text: &str) -> Result<N> {
    text.parse().map_err(|_| S3Error::invalid_argument(name, "It is not an integer, or not within range."))
}
