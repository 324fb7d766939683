//! A socket that fails when it has stalled or its target has been given up, and that notes each sign of life.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::limits::STALL;

pub(super) struct Socket<S> {
    stream: S,
    /// When the target last showed, on any of its connections, that it is there.
    heard: Arc<Mutex<Instant>>,
    moved: Instant,
    /// Put off only when it fires, which is much cheaper than at every read and write.
    deadline: Pin<Box<Sleep>>,
    abandoned: Pin<Box<WaitForCancellationFutureOwned>>,
    is_full: bool,
}

impl<S> Socket<S> {
    pub fn new(stream: S, heard: Arc<Mutex<Instant>>, abandon: CancellationToken) -> Self {
        let (deadline, abandoned) = (Box::pin(sleep(STALL)), Box::pin(abandon.cancelled_owned()));
        Self { stream, heard, moved: Instant::now(), deadline, abandoned, is_full: false }
    }

    fn keep_waiting<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let give_up = |why: String| Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, why)));
        if self.abandoned.poll_unpin(context).is_ready() {
            return give_up("the target has stopped answering".into());
        }
        loop {
            ready!(self.deadline.poll_unpin(context));
            if self.moved.elapsed() >= STALL {
                return give_up(format!("nothing has moved for {STALL:?}"));
            }
            self.deadline.as_mut().reset(self.moved + STALL);
        }
    }

    fn wrote(&mut self, result: Poll<io::Result<usize>>, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        match result {
            Poll::Pending => {
                self.is_full = true;
                return self.keep_waiting(context);
            }
            Poll::Ready(Ok(_)) => {
                self.moved = Instant::now();
                // The kernel takes bytes whether or not anyone listens, but makes room only when they have arrived.
                if std::mem::take(&mut self.is_full) {
                    *self.heard.lock() = self.moved;
                }
            }
            Poll::Ready(Err(_)) => {}
        }
        result
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let Poll::Ready(result) = Pin::new(&mut self.stream).poll_read(context, into) else {
            return self.keep_waiting(context);
        };
        if into.filled().len() > before {
            self.moved = Instant::now();
            *self.heard.lock() = self.moved;
        }
        Poll::Ready(result)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.wrote(result, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.wrote(result, context)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_flush(context);
        self.is_full |= result.is_pending();
        if result.is_pending() { self.keep_waiting(context) } else { result }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_shutdown(context);
        if result.is_pending() { self.keep_waiting(context) } else { result }
    }
}
