//! The connections to one target. All of them can be given up at once, which fails the calls on them.

use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::error::root_cause;
use super::limits::{IDLE, KEPT_CONNECTIONS, PROMPT_ANSWER};
use super::socket::Socket;
use super::{RemoteBody, RemoteError};
use crate::outbound::s3::{Endpoint, Stream};

pub(super) type Sender = SendRequest<RemoteBody>;

pub(super) struct Connections {
    /// Each with the time of its last answer, whose body may still be on its way.
    kept: Mutex<Vec<(Sender, Instant)>>,
    heard: Arc<Mutex<Instant>>,
    /// A child of `retired`.
    abandon: Mutex<CancellationToken>,
    /// Cancelled once the target has been removed or replaced. Its calls then fail, and are made again to the new one.
    pub retired: CancellationToken,
}

impl Connections {
    pub fn new() -> Self {
        let retired = CancellationToken::new();
        let (heard, abandon) = (Arc::new(Mutex::new(Instant::now())), Mutex::new(retired.child_token()));
        Self { kept: Mutex::default(), heard, abandon, retired }
    }

    /// A kept connection that is free. The target may have closed it a moment ago.
    pub fn reuse(&self) -> Option<Sender> {
        let mut kept = self.kept.lock();
        kept.retain(|(sender, used)| !sender.is_closed() && used.elapsed() < IDLE);
        let free = kept.iter().rposition(|(sender, _)| sender.is_ready())?;
        Some(kept.remove(free).0)
    }

    pub fn keep(&self, sender: Sender) {
        let mut kept = self.kept.lock();
        if kept.len() < KEPT_CONNECTIONS {
            kept.push((sender, Instant::now()));
        }
    }

    pub async fn open(&self, endpoint: &Endpoint) -> Result<Sender, RemoteError> {
        if self.retired.is_cancelled() {
            return Err(RemoteError::Unreachable("it has just been replaced or removed".into()));
        }
        let stream = timeout(PROMPT_ANSWER, endpoint.connect()).await.map_err(|_| no_answer())?;
        let sender = match stream.map_err(|error| RemoteError::Unreachable(root_cause(&error)))? {
            Stream::Plain(stream) => self.attach(stream).await,
            Stream::Tls(stream) => self.attach(stream).await,
        };
        sender.map_err(|error| RemoteError::from(error).before_sending())
    }

    async fn attach(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> hyper::Result<Sender> {
        let socket = Socket::new(stream, self.heard.clone(), self.abandon.lock().clone());
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        // Its own result is dropped: hyper also gives any failure to the request that it concerns.
        tokio::spawn(connection);
        Ok(sender)
    }

    /// The time since the target last sent or took a byte.
    pub fn silence(&self) -> Duration {
        self.heard.lock().elapsed()
    }

    /// Calls under way go on, but no later one uses their connections.
    pub fn forget(&self) {
        self.kept.lock().clear();
    }

    pub fn abandon(&self) {
        self.forget();
        std::mem::replace(&mut *self.abandon.lock(), self.retired.child_token()).cancel();
    }
}

pub(super) fn no_answer() -> RemoteError {
    RemoteError::Unreachable(format!("it did not answer within {PROMPT_ANSWER:?}"))
}
