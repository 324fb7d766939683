//! Watches what a connection is waiting for, and says when it has waited too long.
//!
//! Traffic only notes the time. One timer for each connection looks at the notes, so a request sets none.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::config::Limits;

pub struct Activity(Mutex<State>);

struct State {
    phase: Phase,
    write_blocked_since: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The handshake or a request's head has begun, or is due.
    Head(Instant),
    /// A request is being served. Its body has a deadline of its own.
    Busy,
    Idle(Instant),
}

impl Activity {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { phase: Phase::Head(Instant::now()), write_blocked_since: None })))
    }

    /// The connection counts as busy until the guard is dropped.
    pub fn begin_request(self: &Arc<Self>) -> Busy {
        self.0.lock().phase = Phase::Busy;
        Busy(self.clone())
    }

    /// Whether the connection has yet to bring a whole request, or to start its next one.
    pub fn is_awaiting_head(&self) -> bool {
        matches!(self.0.lock().phase, Phase::Head(_))
    }

    /// Returns when a deadline has passed.
    pub async fn expired(&self, limits: &Limits) {
        // No deadline that is set after a look can be nearer than this.
        let shortest = limits.header_timeout.min(limits.idle_timeout).min(limits.stall_timeout);
        loop {
            let deadline = match *self.0.lock() {
                State { write_blocked_since: Some(since), .. } => since.checked_add(limits.stall_timeout),
                State { phase: Phase::Head(since), .. } => since.checked_add(limits.header_timeout),
                State { phase: Phase::Idle(since), .. } => since.checked_add(limits.idle_timeout),
                State { phase: Phase::Busy, .. } => None,
            };
            let left = deadline.map_or(shortest, |deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left.min(shortest)).await;
        }
    }

    fn note_write<T>(&self, result: Poll<T>) -> Poll<T> {
        let mut state = self.0.lock();
        if result.is_pending() {
            state.write_blocked_since.get_or_insert_with(Instant::now);
        } else if state.write_blocked_since.take().is_some() && matches!(state.phase, Phase::Idle(_)) {
            // The end of the last response is still on its way.
            state.phase = Phase::Idle(Instant::now());
        }
        result
    }
}

pub struct Busy(Arc<Activity>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.lock().phase = Phase::Idle(Instant::now());
    }
}

/// A socket that reports its traffic.
pub struct Watched<'s> {
    pub socket: &'s mut TcpStream,
    pub activity: &'s Activity,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut *self.socket).poll_read(cx, buffer);
        if result.is_ready() {
            let mut state = self.activity.0.lock();
            if matches!(state.phase, Phase::Idle(_)) {
                state.phase = Phase::Head(Instant::now());
            }
        }
        result
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.activity.note_write(Pin::new(&mut *self.socket).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.activity.note_write(Pin::new(&mut *self.socket).poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_shutdown(cx)
    }
}
