//! A client's body on its way to another site. Until its first byte is asked for, it can go to a different one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::remotes::RemoteError;
use crate::s3::Incoming;

#[derive(Clone)]
pub struct Loan(Arc<Mutex<State>>);

struct State {
    incoming: Incoming,
    is_touched: bool,
    has_ended: bool,
}

impl Loan {
    pub fn new(incoming: Incoming) -> Self {
        Self(Arc::new(Mutex::new(State { has_ended: incoming.is_end_stream(), incoming, is_touched: false })))
    }

    pub fn is_touched(&self) -> bool {
        self.0.lock().is_touched
    }
}

impl Body for Loan {
    type Data = Bytes;
    type Error = RemoteError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, RemoteError>>> {
        let mut state = self.0.lock();
        state.is_touched |= !state.has_ended;
        let frame = ready!(Pin::new(&mut state.incoming).poll_frame(cx));
        state.has_ended = frame.is_none() || state.incoming.is_end_stream();
        Poll::Ready(frame.map(|frame| frame.map_err(|error| RemoteError::Source(error.to_string()))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().has_ended
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().incoming.size_hint()
    }
}
