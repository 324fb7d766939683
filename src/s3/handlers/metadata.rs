//! The headers that are stored with an object and sent back with it.

use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue};

use crate::engine::Header;
use crate::limits::{STORED_HEADER_BYTES, USER_METADATA_BYTES};
use crate::s3::request::Request;
use crate::s3::response::Reply;
use crate::s3::{Code, Result, S3Error};

const USER_PREFIX: &str = "x-amz-meta-";
pub const REDIRECT: &str = "x-amz-website-redirect-location";
/// Each can be replaced in one response by a parameter `response-NAME`.
const STANDARD_HEADERS: [&str; 6] =
    ["cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"];

pub fn from_request(request: &Request) -> Result<Vec<Header>> {
    let (mut headers, mut user_bytes, mut all_bytes) = (Vec::new(), 0, 0);
    for (name, value) in &request.headers {
        let name = name.as_str();
        let user_name = name.strip_prefix(USER_PREFIX);
        if user_name.is_none() && name != REDIRECT && !STANDARD_HEADERS.contains(&name) {
            continue;
        }
        let mut value = value.as_bytes().to_vec();
        if name == REDIRECT
            && !(value.is_empty() || [&b"/"[..], b"http://", b"https://"].iter().any(|start| value.starts_with(start)))
        {
            return Err(S3Error::invalid_argument(REDIRECT, "It must start with /, http:// or https://."));
        } else if name == "content-encoding" {
            value = without_transport_token(&value);
        }
        user_bytes += user_name.map_or(0, |name| name.len() + value.len());
        all_bytes += user_name.unwrap_or(name).len() + value.len();
        if user_name.is_some() || !value.is_empty() {
            headers.push(Header { name: name.into(), value });
        }
    }
    if user_bytes > USER_METADATA_BYTES {
        let error = Code::MetadataTooLarge.saying("Your metadata headers exceed the maximum allowed metadata size");
        return Err(error.detail("Size", user_bytes).detail("MaxSizeAllowed", USER_METADATA_BYTES));
    } else if all_bytes > STORED_HEADER_BYTES {
        let error =
            Code::RequestHeaderSectionTooLarge.saying("Your request header section exceeds the maximum allowed size.");
        return Err(error.detail("MaxSizeAllowed", STORED_HEADER_BYTES));
    }
    Ok(headers)
}

/// Whether a request could have given these.
pub fn could_be_stored(headers: &[Header]) -> bool {
    let is_known = |name: &str| name.starts_with(USER_PREFIX) || name == REDIRECT || STANDARD_HEADERS.contains(&name);
    let is_valid = |Header { name, value }: &Header| {
        is_known(name) && HeaderName::from_lowercase(name.as_bytes()).is_ok() && HeaderValue::from_bytes(value).is_ok()
    };
    let size = |Header { name, value }: &Header| name.strip_prefix(USER_PREFIX).unwrap_or(name).len() + value.len();
    headers.iter().all(is_valid) && headers.iter().map(size).sum::<usize>() <= STORED_HEADER_BYTES
}

/// `aws-chunked` describes the request, not the object.
fn without_transport_token(encodings: &[u8]) -> Vec<u8> {
    let kept =
        encodings.split(|&byte| byte == b',').filter(|token| !token.trim_ascii().eq_ignore_ascii_case(b"aws-chunked"));
    kept.collect::<Vec<_>>().join(&b',').trim_ascii().to_vec()
}

/// Adds the stored headers that `keep` accepts.
pub fn add_stored(mut reply: Reply, headers: &[Header], keep: impl Fn(&str) -> bool) -> Result<Reply> {
    for Header { name, value } in headers.iter().filter(|header| keep(&header.name)) {
        let name = HeaderName::from_bytes(name.as_bytes()).map_err(S3Error::internal)?;
        reply = reply.value(name, HeaderValue::from_bytes(value).map_err(S3Error::internal)?);
    }
    Ok(reply)
}

/// Adds all stored headers, and over them those that the query asks for.
pub fn add_to_download(reply: Reply, headers: &[Header], request: &Request) -> Result<Reply> {
    let reply = reply.value(CONTENT_TYPE, HeaderValue::from_static("binary/octet-stream"));
    let mut reply = add_stored(reply, headers, |_| true)?;
    for (parameter, value) in request.query.iter().filter(|(_, value)| !value.is_empty()) {
        if let Some(name) = STANDARD_HEADERS.into_iter().find(|&name| parameter.strip_prefix("response-") == Some(name))
        {
            let value = HeaderValue::from_bytes(value.as_bytes());
            let value =
                value.map_err(|_| S3Error::invalid_argument(parameter, "A header cannot hold a control character."))?;
            reply = reply.value(HeaderName::from_static(name), value);
        }
    }
    Ok(reply)
}
