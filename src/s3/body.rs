//! A request's body. It is handed on only by functions that also check its signature, length and digests.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use http_body::Body;
use http_body_util::{BodyExt, Either, Full};

use super::allowance::{Allowance, Sender, Share};
use super::chunked::Decoder;
use super::integrity::Integrity;
use super::request::Request;
use super::xml::Element;
use super::{Code, Result, S3Error};
use crate::auth::Payload;
use crate::engine::{Algorithm, Digests, Engine, Hasher, Intake, Keying, Staged, Stowage, Wanted};
use crate::limits::PUT_BYTES;

/// From a socket, or from a part of this process that acts for a user.
pub type Incoming = Either<hyper::body::Incoming, Full<Bytes>>;

pub struct RequestBody {
    incoming: Incoming,
    allowance: Arc<Allowance>,
    sender: Sender,
    share: Option<Share>,
    /// Whether the request says how its body ends. One that does not has none.
    is_delimited: bool,
    expects_needlessly: bool,
    has_ended: bool,
    /// Without `aws-chunked` framing.
    declared_size: Option<u64>,
    received: u64,
    sha256: Option<[u8; 32]>,
    decoder: Option<Box<Decoder>>,
    undecoded: Bytes,
    trailer: Option<(String, String)>,
}

impl RequestBody {
    pub fn new(incoming: Incoming, headers: &HeaderMap, allowance: &Arc<Allowance>) -> Self {
        Self {
            allowance: allowance.clone(),
            sender: Sender::Stranger,
            share: None,
            is_delimited: headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING),
            expects_needlessly: incoming.is_end_stream() && headers.contains_key(EXPECT),
            has_ended: incoming.is_end_stream(),
            declared_size: incoming.size_hint().exact(),
            incoming,
            received: 0,
            sha256: None,
            decoder: None,
            undecoded: Bytes::new(),
            trailer: None,
        }
    }

    /// Takes on the framing and the digest that the signature named.
    pub fn frame_as(&mut self, payload: Payload, request: &Request) -> Result<()> {
        match payload {
            Payload::Unsigned => {}
            Payload::Sha256(digest) => self.sha256 = Some(digest),
            Payload::Chunked { verifier, has_trailer } => {
                let missing =
                    || Code::MissingContentLength.saying("An aws-chunked body needs x-amz-decoded-content-length.");
                self.declared_size = Some(request.header_number("x-amz-decoded-content-length")?.ok_or_else(missing)?);
                self.decoder = Some(Box::new(Decoder::new(verifier, has_trailer)));
            }
        }
        Ok(())
    }

    pub fn note_sent_by_user(&mut self) {
        self.sender = Sender::User;
    }

    /// An empty body gets no `100 Continue`, and botocore then misreads the next response on the same connection.
    pub fn leaves_connection_usable(&self) -> bool {
        self.has_ended && !self.expects_needlessly
    }

    /// Receives an object or a part, with its checksum in `algorithm`.
    pub async fn stage(
        &mut self,
        engine: &Engine,
        integrity: &Integrity,
        algorithm: Algorithm,
        keying: Option<Keying>,
        stowage: Stowage,
    ) -> Result<Staged> {
        let (size, wanted) = (self.upload_size()?, self.wanted(integrity).with(algorithm));
        let _timer = crate::telemetry::Stage::Upload.time();
        let staged = engine.stage(self.stream(), Intake { size, wanted, keying, stowage }).await?;
        self.verify(&staged.digests, integrity).map(|()| staged)
    }

    /// Receives a document with this root element. `None` if there is no body.
    pub async fn xml(&mut self, root: &str, integrity: &Integrity, limit: usize) -> Result<Option<Element>> {
        let bytes = self.collect(integrity, limit).await?;
        (!bytes.is_empty()).then(|| Element::parse(&bytes, root)).transpose()
    }

    pub async fn collect(&mut self, integrity: &Integrity, limit: usize) -> Result<Vec<u8>> {
        let bytes = self.read_whole(limit).await?;
        let mut hasher = Hasher::new(self.wanted(integrity));
        hasher.update(&bytes);
        self.verify(&hasher.finish(), integrity).map(|()| bytes)
    }

    async fn read_whole(&mut self, limit: usize) -> Result<Vec<u8>> {
        let too_large =
            || Code::MaxMessageLengthExceeded.saying(format!("Your request was too big: the limit is {limit} bytes."));
        let declared = usize::try_from(self.declared_size.unwrap_or(0)).ok().filter(|&size| size <= limit);
        let declared = declared.ok_or_else(too_large)?;
        self.allowance.cover_document(&mut self.share, self.sender, declared)?;
        let mut bytes = Vec::with_capacity(declared);
        while let Some(chunk) = self.next().await? {
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            self.allowance.cover_document(&mut self.share, self.sender, bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub fn upload_size(&self) -> Result<Option<u64>> {
        match self.declared_size {
            _ if !self.is_delimited => {
                Err(Code::MissingContentLength.saying("You must provide the Content-Length HTTP header."))
            }
            Some(size) if size > PUT_BYTES => Err(too_large(size)),
            size => Ok(size),
        }
    }

    fn wanted(&self, integrity: &Integrity) -> Wanted {
        Wanted::default().with(integrity.algorithm()).with(self.sha256.map(|_| Algorithm::Sha256))
    }

    fn verify(&self, digests: &Digests, integrity: &Integrity) -> Result<()> {
        let computed = digests.get(Algorithm::Sha256).map_or(&[][..], |checksum| &checksum.digest);
        if let Some(claimed) = self.sha256.filter(|claimed| claimed != computed) {
            return Err(Code::XAmzContentSHA256Mismatch
                .saying("The provided 'x-amz-content-sha256' header does not match what was computed.")
                .detail("ClientComputedContentSHA256", hex::encode(claimed))
                .detail("S3ComputedContentSHA256", hex::encode(computed)));
        }
        integrity.verify(digests, self.trailer.as_ref())
    }

    /// The caller verifies these bytes.
    pub fn stream(&mut self) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold(self, |body| async {
            body.allowance.cover_transfer(&mut body.share, body.declared_size.unwrap_or(body.received))?;
            Ok(body.next().await?.map(|bytes| (bytes, body)))
        })
    }

    /// No signature covers a form's body, and only its fields say who sent it. So the caller verifies these bytes, and
    /// takes their share of the allowance.
    pub fn form(&mut self) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold(self, |body| async { Ok(body.next().await?.map(|bytes| (bytes, body))) })
    }

    /// The next bytes of the payload. The end is reported only if the body was whole.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let bytes = loop {
            if let Some(decoder) = &mut self.decoder
                && let Some(bytes) = decoder.decode(&mut self.undecoded)?
            {
                break Some(bytes);
            }
            self.undecoded = Bytes::new();
            match (self.receive().await?, &mut self.decoder) {
                (Some(bytes), Some(_)) => self.undecoded = bytes,
                (None, Some(decoder)) => {
                    self.trailer = decoder.finish()?;
                    break None;
                }
                (bytes, None) => break bytes,
            }
        };
        self.received += bytes.as_ref().map_or(0, Bytes::len) as u64;
        match self.declared_size {
            Some(size) if self.received > size || (bytes.is_none() && self.received < size) => Err(incomplete()),
            None if self.received > PUT_BYTES => Err(too_large(self.received)),
            _ => Ok(bytes),
        }
    }

    async fn receive(&mut self) -> Result<Option<Bytes>> {
        while !self.has_ended {
            let stalled = |_| {
                Code::RequestTimeout.saying(
                    "Your socket connection to the server was not read from or written to within the timeout period.",
                )
            };
            let frame =
                tokio::time::timeout(self.allowance.stall_timeout, self.incoming.frame()).await.map_err(stalled)?;
            let frame = frame.transpose().map_err(|_| incomplete())?;
            self.has_ended = frame.is_none() || self.incoming.is_end_stream();
            if let Some(Ok(bytes)) = frame.map(http_body::Frame::into_data) {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }
}

/// The body of a request that no S3 handler here reads, within the same bounds.
pub async fn read_whole(
    body: Incoming,
    headers: &HeaderMap,
    allowance: &Arc<Allowance>,
    limit: usize,
) -> Result<Vec<u8>> {
    RequestBody::new(body, headers, allowance).read_whole(limit).await
}

fn incomplete() -> S3Error {
    Code::IncompleteBody.saying("You did not provide the number of bytes specified by the Content-Length HTTP header.")
}

pub fn too_large(size: u64) -> S3Error {
    Code::EntityTooLarge
        .saying("Your proposed upload exceeds the maximum allowed size. Use a multipart upload.")
        .detail("ProposedSize", size)
        .detail("MaxSizeAllowed", PUT_BYTES)
}
