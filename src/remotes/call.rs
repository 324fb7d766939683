//! A request to a target before it is signed, and its body, paced by the target's bandwidth limit if it counts.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue, Method};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::throttle::Throttle;
use super::{RemoteBody, RemoteError};
use crate::outbound::s3::Request;

pub(super) type Chunks = BoxStream<'static, Result<Bytes, RemoteError>>;

pub struct Call {
    pub(super) request: Request,
    stream: Option<(u64, Chunks)>,
    is_streamed: bool,
    is_throttled: bool,
    is_idempotent: bool,
}

impl Call {
    /// `path` is given unescaped, such as `/bucket/a key`.
    pub fn new(method: Method, path: &str) -> Self {
        let request = Request::new(method, path);
        Self { request, stream: None, is_streamed: false, is_throttled: false, is_idempotent: true }
    }

    pub fn query(self, name: &str, value: &str) -> Self {
        Self { request: self.request.query(name, value), ..self }
    }

    /// Sets a header, in place of any earlier value.
    pub fn header(self, name: HeaderName, value: HeaderValue) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    /// Sets a body that the signature covers.
    pub fn bytes(self, body: Bytes) -> Self {
        Self { request: self.request.signed_payload(body.into()), ..self }
    }

    /// Sets a body that the signature does not cover, and that can be sent only once.
    pub fn stream(self, length: u64, body: BoxStream<'static, Result<Bytes, RemoteError>>) -> Self {
        Self { stream: Some((length, body)), is_streamed: true, ..self.header(CONTENT_LENGTH, length.into()) }
    }

    /// Counts the body against the target's bandwidth limit.
    pub fn throttled(self) -> Self {
        Self { is_throttled: true, ..self }
    }

    /// For a call that would have its effect twice: it is not repeated once the target may have acted on it.
    pub fn at_most_once(self) -> Self {
        Self { is_idempotent: false, ..self }
    }

    pub(super) fn can_be_sent_again(&self) -> bool {
        !self.is_streamed
    }

    pub(super) fn can_be_repeated(&self) -> bool {
        self.is_idempotent && !self.is_streamed
    }

    pub(super) fn take_http(
        &mut self,
        host: HeaderValue,
        throttle: Option<&Arc<Throttle>>,
    ) -> Result<http::Request<RemoteBody>, http::Error> {
        Ok(self.request.to_http(host)?.map(|mut payload| {
            let (remaining, chunks) = self
                .stream
                .take()
                .unwrap_or_else(|| (payload.remaining(), stream::iter(payload.next_slice(usize::MAX).map(Ok)).boxed()));
            let chunks = match throttle {
                Some(throttle) if self.is_throttled => throttle.clone().pace(chunks),
                _ => chunks,
            };
            Exact { chunks, remaining }.boxed_unsync()
        }))
    }
}

/// A body that fails unless it has the length that was declared.
struct Exact {
    chunks: Chunks,
    remaining: u64,
}

impl Body for Exact {
    type Data = Bytes;
    type Error = RemoteError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, RemoteError>>> {
        Poll::Ready(match ready!(self.chunks.poll_next_unpin(context)) {
            Some(Ok(chunk)) if chunk.len() as u64 <= self.remaining => {
                self.remaining -= chunk.len() as u64;
                Some(Ok(Frame::data(chunk)))
            }
            Some(Err(error)) => Some(Err(error)),
            None if self.remaining == 0 => None,
            _ => Some(Err(RemoteError::Source("it does not have the length that was declared".into()))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}
