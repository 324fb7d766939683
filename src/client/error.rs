//! Why a request failed.

use std::io;
use std::time::Duration;

use http::StatusCode;

use super::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {endpoint}")]
    Connect { endpoint: String, source: io::Error },
    #[error("the request is not valid HTTP")]
    Request(#[from] http::Error),
    #[error("the connection failed")]
    Transport(#[from] hyper::Error),
    #[error("no complete answer within {0:?}")]
    Timeout(Duration),
    #[error("the answer is longer than {0} bytes")]
    TooLong(usize),
    #[error("{0}")]
    Refused(Refusal),
}

impl Error {
    /// Whether the same request may work later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.status.is_server_error() && refusal.status != StatusCode::NOT_IMPLEMENTED,
            other => matches!(other, Self::Connect { .. } | Self::Transport(_) | Self::Timeout(_)),
        }
    }
}
