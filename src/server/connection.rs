//! Serves one connection, from its handshake to its close.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use http::header::CONNECTION;
use http_body::{Body, Frame, SizeHint};
use http_body_util::Either;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::activity::{Activity, Busy, Watched};
use super::front::{Front, Peer};
use crate::limits::{CONNECTION_BUFFER_BYTES, LINGER, LINGER_SILENCE, REQUEST_HEAD_BYTES, REQUEST_HEADERS};
use crate::s3::ResponseBody;

pub async fn serve(mut socket: TcpStream, front: Arc<Front>, peer: Peer) {
    let activity = Activity::new();
    let watched = Watched { socket: &mut socket, activity: &activity };
    let work = async {
        let Some(tls) = &front.tls else { return speak_http(watched, &front, peer, &activity).await };
        match front.stopping.run_until_cancelled(tls.accept(watched)).await {
            Some(Ok(stream)) => {
                let is_older = stream.get_ref().1.protocol_version() == Some(rustls::ProtocolVersion::TLSv1_2);
                let peer = Peer { tls_version: Some(if is_older { "1.2" } else { "1.3" }), ..peer };
                return Box::pin(speak_http(stream, &front, peer, &activity)).await;
            }
            Some(Err(error)) => tracing::debug!(peer = %peer.address, %error, "TLS handshake failed"),
            None => {}
        }
        false
    };
    let may_be_sending = tokio::select! {
        biased;
        may_be_sending = work => may_be_sending,
        () = activity.expired(&front.limits) => false,
    };
    if may_be_sending {
        front.stopping.run_until_cancelled(timeout(LINGER, linger(&mut socket))).await;
    }
}

/// Returns whether the client may still be sending a request that has been answered.
async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    front: &Arc<Front>,
    peer: Peer,
    activity: &Arc<Activity>,
) -> bool {
    let is_closing = AtomicBool::new(false);
    let service = service_fn(|request: http::Request<_>| {
        let (busy, is_closing) = (activity.begin_request(), &is_closing);
        // Boxed, because hyper moves it several times, and it has kilobytes.
        Box::pin(async move {
            let response = front.handle(request.map(Either::Left), peer).await;
            is_closing.store(response.headers().contains_key(CONNECTION), Relaxed);
            Ok::<_, Infallible>(response.map(|body| Tracked { body, _busy: busy }))
        })
    });
    let mut connection = pin!(
        http1::Builder::new()
            .header_read_timeout(None)
            .max_buf_size(CONNECTION_BUFFER_BYTES)
            .max_header_size(REQUEST_HEAD_BYTES)
            .max_headers(REQUEST_HEADERS)
            // A client that has sent its whole request and shut its side down still gets its answer.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
    );
    let result = tokio::select! {
        biased;
        result = connection.as_mut() => result,
        () = front.stopping.cancelled() => {
            if activity.is_awaiting_head() {
                return false;
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = &result {
        tracing::debug!(peer = %peer.address, %error, "connection ended");
    }
    is_closing.load(Relaxed) || result.is_err_and(|error| error.is_parse())
}

/// Closing a socket with unread bytes resets it, which can destroy a response that the client has not read yet.
async fn linger(socket: &mut TcpStream) {
    let _ = socket.shutdown().await;
    // The buffer lasts for one read, since thousands of refused connections can be waiting here.
    let discard = || Ok(rustix::io::read(&*socket, &mut [0; 16 * 1024])?);
    while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, socket.async_io(Interest::READABLE, discard)).await {}
}

/// Keeps the connection busy until the whole response has been handed over.
struct Tracked {
    body: ResponseBody,
    _busy: Busy,
}

impl Body for Tracked {
    type Data = <ResponseBody as Body>::Data;
    type Error = <ResponseBody as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
