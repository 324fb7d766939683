//! Why a request failed.

use std::io;
use std::time::Duration;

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
