//! Builds responses.

use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{CONTENT_TYPE, ETAG};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use super::xml::Document;
use super::{RequestId, Result, integrity};
use crate::ambient::system_time;
use crate::engine::{self, Bucket, ByteStream, Checksum, ETag, Time, VersionId};

pub const BUCKET_REGION: HeaderName = HeaderName::from_static("x-amz-bucket-region");
pub const CHECKSUM_TYPE: HeaderName = HeaderName::from_static("x-amz-checksum-type");
pub const DELETE_MARKER: HeaderName = HeaderName::from_static("x-amz-delete-marker");
pub const HOST_ID: HeaderName = HeaderName::from_static("x-amz-id-2");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-amz-request-id");
pub const VERSION_ID: HeaderName = HeaderName::from_static("x-amz-version-id");

pub type Response = http::Response<ResponseBody>;

pub enum ResponseBody {
    Whole(Bytes),
    /// An error part-way ends the connection, so the client sees a body that is too short and never wrong bytes.
    Stream {
        bytes: ByteStream,
        remaining: u64,
        id: RequestId,
    },
    /// Sent in chunks, for as long as the client listens.
    Endless(ByteStream),
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = engine::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Endless(bytes) => bytes.poll_next_unpin(cx).map(|next| next.map(|result| result.map(Frame::data))),
            Self::Stream { bytes, remaining, id } => bytes.poll_next_unpin(cx).map(|next| {
                match &next {
                    Some(Ok(bytes)) => *remaining = remaining.saturating_sub(bytes.len() as u64),
                    Some(Err(cause)) => tracing::error!(request_id = %id, %cause, "download cut short"),
                    None => {}
                }
                next.map(|result| result.map(Frame::data))
            }),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream { remaining, .. } => SizeHint::with_exact(*remaining),
            Self::Endless(_) => SizeHint::default(),
        }
    }
}

pub struct Reply(Response);

impl Reply {
    pub fn ok() -> Self {
        let mut response = Response::new(ResponseBody::Whole(Bytes::new()));
        *response.headers_mut() = HeaderMap::with_capacity(12);
        Self(response)
    }

    pub fn no_content() -> Self {
        Self::ok().status(StatusCode::NO_CONTENT)
    }

    pub fn xml(document: Document) -> Self {
        Self::ok()
            .body(ResponseBody::Whole(document.finish().into()))
            .value(CONTENT_TYPE, HeaderValue::from_static("application/xml"))
    }

    pub fn status(mut self, status: StatusCode) -> Self {
        *self.0.status_mut() = status;
        self
    }

    pub fn body(mut self, body: ResponseBody) -> Self {
        *self.0.body_mut() = body;
        self
    }

    pub fn value(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.headers_mut().insert(name, value);
        self
    }

    /// For values that the server makes itself, which never hold a control character.
    pub fn header(self, name: HeaderName, value: impl Display) -> Self {
        match HeaderValue::try_from(value.to_string()) {
            Ok(value) => self.value(name, value),
            Err(_) => self,
        }
    }

    pub fn optional(self, name: HeaderName, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |reply, value| reply.header(name.clone(), value))
    }

    pub fn etag(self, etag: Option<ETag>) -> Self {
        self.optional(ETAG, etag.map(Quoted))
    }

    /// The version that was read or changed, if the bucket has versions.
    pub fn version(self, bucket: &Bucket, id: VersionId) -> Self {
        self.optional(VERSION_ID, bucket.has_history().then_some(id))
    }

    /// The version that a write has made. As on AWS, a `null` one is not announced.
    pub fn new_version(self, id: VersionId) -> Self {
        self.optional(VERSION_ID, Some(id).filter(|&id| id != VersionId::Null))
    }

    pub fn checksum(self, checksum: Option<&Checksum>) -> Self {
        checksum.into_iter().fold(self, |reply, checksum| reply.header(integrity::header(checksum.algorithm), checksum))
    }

    pub fn done(self) -> Result<Response> {
        Ok(self.0)
    }
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        Self(response)
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        reply.0
    }
}

pub struct Quoted(pub ETag);

impl Display for Quoted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

pub fn http_date(time: Time) -> httpdate::HttpDate {
    system_time(time.timestamp()).into()
}
