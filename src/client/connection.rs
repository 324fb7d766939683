//! One kept-alive connection, driven by the task that uses it. After a failure, or a reply that was not read to its
//! end, the next request gets a new socket, so no request can see the remains of another.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, stream};
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep};

use super::{Client, Error, Payload, Refusal, Request};
use crate::outbound::s3::{Signer, Stream};

type Outgoing = Either<Payload, UnsyncBoxBody<Bytes, Infallible>>;

pub struct Connection {
    client: Arc<Client>,
    signer: Option<Signer>,
    sender: Option<SendRequest<Outgoing>>,
    driver: Driver,
}

/// Moves the socket's bytes and watches the deadline while its owner waits.
struct Driver {
    socket: Option<BoxFuture<'static, hyper::Result<()>>>,
    /// Kept between requests, because putting a timer off is much cheaper than making one.
    deadline: Pin<Box<Sleep>>,
    timeout: Duration,
    /// Whether the last reply was read to its end.
    reusable: bool,
}

/// A 2xx answer, whose body is still to be read within the request's deadline.
pub struct Reply<'a> {
    head: Parts,
    body: Incoming,
    driver: &'a mut Driver,
}

impl Connection {
    pub(super) fn new(client: Arc<Client>) -> Self {
        let timeout = client.timeout;
        let driver = Driver { socket: None, deadline: Box::pin(sleep(timeout)), timeout, reusable: false };
        Self { signer: client.credentials.clone().map(Signer::new), sender: None, driver, client }
    }

    /// Connects now, so that the next request does not pay for it.
    pub async fn open(&mut self) -> Result<(), Error> {
        self.driver.restart_deadline();
        self.sender = Some(self.ready_sender().await?);
        Ok(())
    }

    /// Any answer but 2xx is [`Error::Refused`].
    pub async fn send(&mut self, request: &Request) -> Result<Reply<'_>, Error> {
        self.driver.restart_deadline();
        let mut may_correct_region = self.signer.is_some();
        loop {
            let region = self.client.region();
            let (head, body) = self.exchange(request, &region).await?.into_parts();
            if head.status.is_success() {
                return Ok(Reply::new(head, body, &mut self.driver));
            }
            let refusal = Reply::new(head, body, &mut self.driver).into_refusal().await;
            match refusal.better_region(&region) {
                Some(better) if may_correct_region => self.client.region.store(Arc::new(better.to_owned())),
                _ => return Err(Error::Refused(refusal)),
            }
            may_correct_region = false;
        }
    }

    /// Sends `request` and returns the whole answer, which may be `limit` bytes long.
    pub async fn fetch(&mut self, request: &Request, limit: usize) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        self.send(request).await?.read_into(&mut body, limit).await?;
        Ok(body)
    }

    /// Sends the body of another server's reply as that of `request`, which must state its length. Each piece has a
    /// deadline of its own, and `count` is told its size.
    pub async fn relay(
        &mut self,
        request: &Request,
        mut source: Reply<'_>,
        count: impl Fn(usize),
    ) -> Result<Reply<'_>, Error> {
        self.driver.restart_deadline();
        let (pipe, mut end) = mpsc::channel(2);
        let body = StreamBody::new(stream::poll_fn(move |context| end.poll_recv(context))).boxed_unsync();
        let outgoing = self.signed(request, &self.client.region(), |_| Either::Right(body))?;
        let sender = self.ready_sender().await?;
        self.driver.reusable = false;
        let (mut answer, mut pipe) = (pin!(self.sender.insert(sender).send_request(outgoing)), Some(pipe));
        let answer = loop {
            let step = pin!(async {
                let Some(open) = &pipe else { return future::pending().await };
                match source.piece().await? {
                    Some(piece) => {
                        count(piece.len());
                        // If the server has stopped reading, its answer says why.
                        let _ = open.send(Ok(Frame::data(piece))).await;
                    }
                    None => pipe = None,
                }
                Ok::<_, Error>(())
            });
            self.driver.restart_deadline();
            match self.driver.wait(future::select(answer.as_mut(), step)).await? {
                future::Either::Left((answer, _)) => break answer?,
                future::Either::Right((stepped, _)) => stepped?,
            }
        };
        let (head, body) = answer.into_parts();
        let reply = Reply::new(head, body, &mut self.driver);
        if reply.status().is_success() { Ok(reply) } else { Err(Error::Refused(reply.into_refusal().await)) }
    }

    fn signed(
        &mut self,
        request: &Request,
        region: &Arc<String>,
        body: impl FnOnce(Payload) -> Outgoing,
    ) -> Result<http::Request<Outgoing>, Error> {
        let mut outgoing = request.to_http(self.client.endpoint.host_header())?.map(body);
        if let Some(signer) = &mut self.signer {
            signer.sign(&mut outgoing, request.payload_sha256, region, self.client.clock.now())?;
        }
        Ok(outgoing)
    }

    async fn exchange(&mut self, request: &Request, region: &Arc<String>) -> Result<http::Response<Incoming>, Error> {
        let outgoing = self.signed(request, region, Either::Left)?;
        let sender = self.ready_sender().await?;
        self.driver.reusable = false;
        Ok(self.driver.wait(self.sender.insert(sender).send_request(outgoing)).await??)
    }

    async fn ready_sender(&mut self) -> Result<SendRequest<Outgoing>, Error> {
        if let Some(mut sender) = self.sender.take()
            && self.driver.reusable
            && self.driver.wait(sender.ready()).await?.is_ok()
        {
            return Ok(sender);
        }
        self.driver.socket = None;
        let endpoint = &self.client.endpoint;
        let stream = self.driver.wait(Box::pin(endpoint.connect())).await?;
        match stream.map_err(|source| Error::Connect { endpoint: endpoint.to_string(), source })? {
            Stream::Plain(stream) => self.driver.attach(stream).await,
            Stream::Tls(stream) => self.driver.attach(stream).await,
        }
    }
}

impl Driver {
    fn restart_deadline(&mut self) {
        self.deadline.as_mut().reset(Instant::now() + self.timeout);
    }

    async fn attach<S>(&mut self, stream: S) -> Result<SendRequest<Outgoing>, Error>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let (sender, socket) = handshake(TokioIo::new(stream)).await?;
        self.socket = Some(socket.boxed());
        self.reusable = true;
        Ok(sender)
    }

    async fn wait<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Error> {
        let mut future = pin!(future);
        poll_fn(|context| {
            // The socket's own result is dropped: hyper also gives any failure to the request that it concerns.
            if self.socket.as_mut().is_some_and(|socket| socket.poll_unpin(context).is_ready()) {
                self.socket = None;
            }
            match future.as_mut().poll(context) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => self.deadline.poll_unpin(context).map(|()| Err(Error::Timeout(self.timeout))),
            }
        })
        .await
    }
}

impl<'a> Reply<'a> {
    fn new(head: Parts, body: Incoming, driver: &'a mut Driver) -> Self {
        driver.reusable = body.is_end_stream();
        Self { head, body, driver }
    }

    pub fn status(&self) -> StatusCode {
        self.head.status
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The next piece of the body. A body that ends before its declared length is an error.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while !self.body.is_end_stream()
            && let Some(frame) = self.driver.wait(self.body.frame()).await?
        {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        self.driver.reusable = true;
        Ok(None)
    }

    /// Like `chunk`, with a deadline of its own, for a body of any length.
    pub async fn piece(&mut self) -> Result<Option<Bytes>, Error> {
        self.driver.restart_deadline();
        self.chunk().await
    }

    /// Replaces the contents of `buffer` with the body, which may be `limit` bytes long.
    pub async fn read_into(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        buffer.clear();
        while let Some(chunk) = self.chunk().await? {
            if buffer.len() + chunk.len() > limit {
                return Err(Error::TooLong(limit));
            }
            buffer.extend_from_slice(&chunk);
        }
        Ok(())
    }

    async fn into_refusal(mut self) -> Refusal {
        let mut body = Vec::new();
        // The status says more than a failure to read the explanation would.
        let _ = self.read_into(&mut body, Refusal::MAX_BYTES).await;
        Refusal::new(&self.head, &body)
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::client::mock::{Mock, answer};

    fn get() -> Request {
        Request::new(Method::GET, "/bucket/key")
    }

    #[tokio::test]
    async fn requests_share_a_socket_even_after_a_refusal() {
        let mock = Mock::start([answer("200 OK", "one"), answer("404 Not Found", "no"), answer("200 OK", "two")]).await;
        let mut connection = mock.client.connection();
        assert_eq!(connection.fetch(&get(), 9).await.unwrap(), b"one");
        assert!(matches!(connection.fetch(&get(), 9).await, Err(Error::Refused(refusal)) if refusal.status == 404));
        assert_eq!(connection.fetch(&get(), 9).await.unwrap(), b"two");
        assert_eq!(mock.sockets(), 1);
    }

    #[tokio::test]
    async fn closed_or_half_read_socket_is_replaced() {
        let closing = answer("200 OK\r\nconnection: close", "one");
        let mock = Mock::start([closing, answer("200 OK", "too long"), answer("200 OK", "two")]).await;
        let mut connection = mock.client.connection();
        assert_eq!(connection.fetch(&get(), 3).await.unwrap(), b"one");
        assert!(matches!(connection.fetch(&get(), 3).await, Err(Error::TooLong(3))));
        assert_eq!(connection.fetch(&get(), 3).await.unwrap(), b"two");
        assert_eq!(mock.sockets(), 3);
    }

    #[tokio::test]
    async fn wrong_region_is_corrected_from_the_body_or_the_header_and_remembered() {
        let in_body = answer("400 Bad Request", "<Error><Region>eu-west-3</Region></Error>");
        for hint in [in_body, answer("400 Bad Request\r\nx-amz-bucket-region: eu-west-3", "")] {
            let mock = Mock::start([hint, answer("200 OK", ""), answer("200 OK", "")]).await;
            mock.client.connection().fetch(&get(), 0).await.unwrap();
            mock.client.connection().fetch(&get(), 0).await.unwrap();
            let corrected: Vec<_> = mock.requests().iter().map(|request| request.contains("/eu-west-3/s3/")).collect();
            assert_eq!(corrected, [false, true, true]);
        }
    }

    #[tokio::test]
    async fn region_is_corrected_only_once_for_a_request() {
        let hint = |region| answer(&format!("400 Bad Request\r\nx-amz-bucket-region: {region}"), "");
        let mock = Mock::start([hint("a"), hint("b"), answer("200 OK", "")]).await;
        assert!(matches!(mock.client.connection().fetch(&get(), 0).await, Err(Error::Refused(_))));
    }

    #[tokio::test]
    async fn redirect_is_not_followed() {
        let mock = Mock::start([answer("307 Temporary Redirect\r\nlocation: /other", ""), answer("200 OK", "")]).await;
        let error = mock.client.connection().fetch(&get(), 0).await.unwrap_err();
        assert!(error.to_string().contains("redirects are not followed"), "{error}");
    }

    #[tokio::test]
    async fn refusal_shows_the_code_and_message_and_nothing_else() {
        let body = "<Error><Code>Bad</Code><Message>a\nb</Message><CanonicalRequest>token</CanonicalRequest></Error>";
        let mock = Mock::start([answer("403 Forbidden", body)]).await;
        let error = mock.client.connection().fetch(&get(), 0).await.unwrap_err();
        assert_eq!(error.to_string(), "the server answered 403 Forbidden: Bad: a b");
    }

    #[tokio::test]
    async fn stalled_head_or_body_meets_the_deadline() {
        for stalled in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"] {
            let mock = Mock::with_timeout([stalled.to_owned()], Duration::from_millis(100)).await;
            assert!(matches!(mock.client.connection().fetch(&get(), 9).await, Err(Error::Timeout(_))));
        }
    }
}
