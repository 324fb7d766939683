//! A connection to each side, and the retries of what may pass.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};

pub use crate::admin::deputy::header as text;
use crate::client::{Client, Connection, Error, Refusal, Request};

/// A page of a listing, a bucket's setting, or all identities.
const ANSWER_BYTES: usize = 256 << 20;
/// Together they outlast a restart of either server.
pub const PAUSES: [Duration; 6] = {
    let ms = Duration::from_millis;
    [ms(50), ms(250), ms(1000), ms(2000), ms(4000), ms(8000)]
};

pub struct Lane {
    pub source: Side,
    pub target: Side,
}

pub struct Side(pub Connection);

impl Lane {
    pub fn new(source: &Arc<Client>, target: &Arc<Client>) -> Self {
        Self { source: Side(source.connection()), target: Side(target.connection()) }
    }
}

impl Side {
    pub async fn fetch(&mut self, request: Request) -> Result<(HeaderMap, Vec<u8>), Error> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let answer = async {
                let (mut reply, mut body) = (self.0.send(&request).await?, Vec::new());
                reply.read_into(&mut body, ANSWER_BYTES).await?;
                Ok::<_, Error>((reply.headers().clone(), body))
            };
            match (answer.await, pauses.next()) {
                (Err(error), Some(pause)) if error.may_pass() => tokio::time::sleep(pause).await,
                (answer, _) => return answer,
            }
        }
    }

    /// `None` for a 404.
    pub async fn find(&mut self, request: Request) -> Result<Option<(HeaderMap, Vec<u8>)>, Error> {
        match self.fetch(request).await {
            Err(Error::Refused(Refusal { status: StatusCode::NOT_FOUND, .. })) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

pub fn of_bucket(method: Method, bucket: &str, subresource: &str) -> Request {
    Request::new(method, &format!("/{bucket}")).query(subresource, "")
}

pub fn refusal(error: &anyhow::Error) -> Option<&Refusal> {
    error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(Error::Refused(refusal)) => Some(refusal),
        _ => None,
    })
}

/// Whether a server is out of reach, so that going on would only fail for every other object too.
pub fn is_outage(error: &anyhow::Error) -> bool {
    let is_full = refusal(error).is_some_and(|refusal| refusal.status == StatusCode::INSUFFICIENT_STORAGE);
    is_full || error.chain().any(|cause| matches!(cause.downcast_ref(), Some(Error::Connect { .. })))
}
