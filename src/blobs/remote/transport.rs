//! Carries object_store's requests on the guarded client, and decides which failures are worth a retry.

use std::error::Error;
use std::path::Path;

use async_trait::async_trait;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};

use crate::limits::{OUTBOUND_BODY_BYTES, REMOTE_ANSWER_BYTES};
use crate::outbound::{OutboundError, Transfers};

/// Why a call failed. The text is for the log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Unreachable(#[from] OutboundError),
    #[error("it answered {status} {code}")]
    Refused { status: StatusCode, code: String },
    #[error("its answer is unusable: {0}")]
    Unusable(String),
    /// Not tried, because the store has failed and not recovered.
    #[error("it is down")]
    Down,
}

impl Failure {
    /// A missing bucket says nothing of the object: it is more likely a wrong endpoint.
    pub fn is_missing_object(&self) -> bool {
        let is_about_bucket = |code: &str| matches!(code, "NoSuchBucket" | "ContainerNotFound");
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, code } if !is_about_bucket(code))
    }

    /// Whether the store as a whole is in trouble, and not only this call.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Down => true,
            Self::Refused { status, .. } => status.is_server_error(),
            Self::Unusable(_) => false,
        }
    }

    /// Every call is idempotent. A timeout is not repeated, since it has already taken a request's patience.
    fn is_worth_a_retry(&self) -> bool {
        match self {
            Self::Unreachable(error) => matches!(error, OutboundError::Connection(_)),
            Self::Refused { status, code } => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429) || code == "RequestTimeout"
            }
            Self::Unusable(_) | Self::Down => false,
        }
    }
}

impl From<&object_store::Error> for Failure {
    fn from(error: &object_store::Error) -> Self {
        let mut causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        match (causes.find_map(|cause| cause.downcast_ref::<Self>()), error) {
            (Some(failure), _) => failure.clone(),
            (None, object_store::Error::NotFound { .. }) => {
                Self::Refused { status: StatusCode::NOT_FOUND, code: String::new() }
            }
            (None, _) => Self::Unusable(error.to_string().escape_debug().take(300).collect()),
        }
    }
}

impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        // object_store repeats any request after the first kind, and none after the second.
        let kind = if failure.is_worth_a_retry() { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        Self::new(kind, failure)
    }
}

#[derive(Clone, Debug)]
pub struct Transport(Transfers);

impl Transport {
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        Transfers::new(ca_file).map(Self)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = self.0.send(request).await.map_err(Failure::from)?.into_parts();
        if !head.status.is_success() {
            let body = Limited::new(body, OUTBOUND_BODY_BYTES).collect().await.map(|body| body.to_bytes());
            return Err(Failure::Refused { status: head.status, code: error_code(&body.unwrap_or_default()) }.into());
        }
        // Only the bytes of objects are streamed. object_store reads every other answer into memory.
        let limit = if head.status == StatusCode::PARTIAL_CONTENT { usize::MAX } else { REMOTE_ANSWER_BYTES };
        let body = Limited::new(body, limit).map_err(|error| {
            let cause = error.downcast::<OutboundError>().map_or(OutboundError::TooLarge, |cause| *cause);
            Failure::from(cause).into()
        });
        Ok(HttpResponse::from_parts(head, HttpResponseBody::new(body)))
    }
}

/// All that is kept of an error's body, whose other elements can echo the signed request.
fn error_code(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let code = text.split_once("<Code>").map_or("", |(_, rest)| rest);
    code.chars().take_while(char::is_ascii_alphanumeric).take(64).collect()
}
