//! One target, and the calls to it. A call has no deadline as a whole: it ends when it stalls, or when the health check
//! finds the target gone.

use std::sync::Arc;

use arc_swap::ArcSwap;
use aws_credential_types::Credentials;
use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::connections::{Connections, Sender};
use super::health::Health;
use super::stored::{Sealed, StoredTarget};
use super::throttle::Throttle;
use super::trust::Trust;
use super::{Call, RemoteBody, RemoteError};
use crate::ambient::Clock;
use crate::config::{RemoteTargetSettings, Secret};
use crate::outbound::s3::{DEFAULT_REGION, Refusal, Signer};

pub struct Remote {
    pub name: String,
    pub endpoint: String,
    /// As configured. It may be empty.
    pub region: String,
    pub(super) settings: RemoteTargetSettings,
    pub(super) trust: Trust,
    pub(super) connections: Connections,
    pub(super) health: Mutex<Health>,
    pub(super) clock: Arc<dyn Clock>,
    /// Replaced when the target names another, so that only the first call pays for a wrong guess.
    pub(super) signing_region: ArcSwap<String>,
    /// The secret key of a target that was added by command.
    sealed: Option<Sealed>,
    keys: OnceCell<(Secret, Mutex<Signer>)>,
    throttle: Option<Arc<Throttle>>,
}

impl Remote {
    pub(super) fn new(
        name: &str,
        settings: RemoteTargetSettings,
        sealed: Option<Sealed>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let signing_region = if settings.region.is_empty() { DEFAULT_REGION } else { &settings.region };
        Self {
            name: name.to_owned(),
            endpoint: settings.endpoint.clone(),
            region: settings.region.clone(),
            trust: Trust::new(&settings),
            connections: Connections::new(),
            health: Mutex::default(),
            signing_region: ArcSwap::from_pointee(signing_region.to_owned()),
            keys: OnceCell::new(),
            throttle: settings.bandwidth.map(Throttle::new),
            settings,
            sealed,
            clock,
        }
    }

    pub fn access_key(&self) -> &str {
        &self.settings.access_key
    }

    /// While the key service cannot open a stored key, this is a random one that matches nothing.
    pub fn secret_key(&self) -> &Secret {
        self.keys.get().map_or(&self.settings.secret_key, |(secret, _)| secret)
    }

    pub fn is_from_config(&self) -> bool {
        self.sealed.is_none()
    }

    pub(super) fn stored(&self) -> Option<&StoredTarget> {
        self.sealed.as_ref().map(|Sealed(stored, _)| stored)
    }

    pub fn health_interval(&self) -> Option<std::time::Duration> {
        self.settings.health_interval
    }

    /// Bytes a second.
    pub fn bandwidth(&self) -> Option<u64> {
        self.settings.bandwidth
    }

    /// Signs and sends. Any answer but 2xx is [`RemoteError::Refused`].
    pub async fn send(&self, mut call: Call) -> Result<Response<RemoteBody>, RemoteError> {
        let (signer, host) = (self.signer().await?, self.trust.endpoint()?.host_header());
        let (mut may_correct_region, can_be_repeated) = (call.can_be_sent_again(), call.can_be_repeated());
        loop {
            let region = self.signing_region.load_full();
            let mut signed = || {
                let mut request = call.take_http(host.clone(), self.throttle.as_ref())?;
                signer.lock().sign(&mut request, call.request.payload_sha256, &region, self.clock.now())?;
                Ok::<_, http::Error>(request)
            };
            let request = signed().map_err(|error| RemoteError::Source(format!("it is not valid HTTP: {error}")))?;
            let response = self.exchange(request, || can_be_repeated.then(|| signed().ok()).flatten()).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            // The status says more than a failure to read the explanation would.
            let refusal = Refusal::new(&head, &collect(body, Refusal::MAX_BYTES).await.unwrap_or_default());
            let better =
                refusal.better_region(&region).map(|better| self.signing_region.store(better.to_owned().into()));
            if better.is_none() || !std::mem::take(&mut may_correct_region) {
                return Err(refusal.into());
            }
        }
    }

    /// As `send`, with the whole answer, which may be `limit` bytes long.
    pub async fn fetch(&self, call: Call, limit: usize) -> Result<Response<Bytes>, RemoteError> {
        let (head, body) = self.send(call).await?.into_parts();
        Ok(Response::from_parts(head, collect(body, limit).await?))
    }

    /// Sends the request exactly as it is, and returns the answer whatever its status.
    pub async fn forward(&self, request: Request<RemoteBody>) -> Result<Response<RemoteBody>, RemoteError> {
        let (head, body) = request.into_parts();
        let spare = (head.method.is_safe() && body.is_end_stream()).then(|| head.clone());
        let again = || spare.map(|head| Request::from_parts(head, RemoteBody::default()));
        self.exchange(Request::from_parts(head, body), again).await
    }

    pub(super) async fn signer(&self) -> Result<&Mutex<Signer>, RemoteError> {
        let keys = self.keys.get_or_try_init(|| async {
            let secret = match &self.sealed {
                Some(sealed) => sealed.open().await.map_err(RemoteError::Unreachable)?,
                None => self.settings.secret_key.clone(),
            };
            let credentials = Credentials::new(self.access_key(), secret.expose(), None, None, "remote target");
            Ok::<_, RemoteError>((secret, Mutex::new(Signer::new(credentials))))
        });
        Ok(&keys.await?.1)
    }

    /// `again` gives a copy of the request, if the target may safely get it twice.
    async fn exchange(
        &self,
        mut request: Request<RemoteBody>,
        again: impl FnOnce() -> Option<Request<RemoteBody>>,
    ) -> Result<Response<RemoteBody>, RemoteError> {
        let mut first_failure = None;
        if self.is_up()
            && let Some(mut sender) = self.connections.reuse()
        {
            let mut failure = match sender.try_send_request(request).await {
                Ok(response) => return Ok(self.answered(sender, response)),
                Err(failure) => failure,
            };
            request = match (failure.take_message(), RemoteError::from(failure.into_error())) {
                (Some(unsent), _) => unsent,
                // The target may have closed the kept connection just as the request went out.
                (None, error @ RemoteError::Interrupted(_)) if self.is_up() => {
                    first_failure = Some(error.clone());
                    again().ok_or(error)?
                }
                (None, error) => return Err(error),
            };
        }
        let mut sender = self.connect().await.map_err(|error| first_failure.unwrap_or(error))?;
        let response = sender.send_request(request).await?;
        Ok(self.answered(sender, response))
    }

    /// A target that is down must answer a check on the new connection first. Otherwise a call that went into a void
    /// just before the target's return would wait there with nothing to end it.
    async fn connect(&self) -> Result<Sender, RemoteError> {
        if !self.is_up()
            && let Some(proven) = self.check(None).await?.sender
        {
            return Ok(proven);
        }
        self.connections.open(&*self.trust.endpoint()?).await
    }

    fn answered(&self, sender: Sender, response: Response<hyper::body::Incoming>) -> Response<RemoteBody> {
        self.connections.keep(sender);
        response.map(|body| body.map_err(RemoteError::from).boxed_unsync())
    }
}

async fn collect(body: RemoteBody, limit: usize) -> Result<Bytes, RemoteError> {
    let collected = Limited::new(body, limit).collect().await.map_err(|error| match error.downcast::<RemoteError>() {
        Ok(error) => *error,
        Err(_) => RemoteError::Interrupted(format!("its answer is longer than {limit} bytes")),
    });
    Ok(collected?.to_bytes())
}
