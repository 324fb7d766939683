//! Finds out whether a target is there. One that is too busy to answer a check, but moves bytes, counts as up.

use std::sync::Arc;

use http::header::HOST;
use http::response::Parts;
use http::{Method, Request, Uri};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::connections::{Sender, no_answer};
use super::limits::{HEALTH_INTERVAL, PROMPT_ANSWER, RELOAD_INTERVAL};
use super::{Remote, RemoteBody, RemoteError};
use crate::outbound::s3::Refusal;

/// Another maker's server refuses this at little cost, which is an answer too.
const PATH: &str = "/_stowd/health/ready";

#[derive(Default)]
pub(super) struct Health {
    is_down: bool,
    last_error: Option<(Timestamp, String)>,
}

pub(super) struct Answer {
    pub head: Parts,
    /// The connection that it came on, unless the target has closed that.
    pub sender: Option<Sender>,
}

impl Remote {
    /// By the health check. True until known otherwise.
    pub fn is_up(&self) -> bool {
        !self.health.lock().is_down
    }

    /// Why the health check last failed, and when.
    pub fn last_error(&self) -> Option<(Timestamp, String)> {
        self.health.lock().last_error.clone()
    }

    /// Returns when the target is removed or replaced.
    pub(super) async fn tend(self: Arc<Self>) {
        let work = async { tokio::join!(self.keep_checking(), self.keep_reloading(), self.open_secret()) };
        self.connections.retired.run_until_cancelled(work).await;
    }

    async fn keep_checking(&self) {
        let mut sender = None;
        loop {
            let next = Instant::now() + self.settings.health_interval.unwrap_or(HEALTH_INTERVAL);
            sender = self.check(sender).await.ok().and_then(|answer| answer.sender);
            sleep_until(next).await;
        }
    }

    async fn keep_reloading(self: &Arc<Self>) {
        while self.trust.has_files() {
            sleep(RELOAD_INTERVAL).await;
            let remote = self.clone();
            match tokio::task::spawn_blocking(move || remote.trust.reload()).await {
                Ok(Some(Ok(()))) => {
                    self.connections.forget();
                    tracing::info!(remote = self.name, "loaded the changed certificates of a remote target");
                }
                Ok(Some(Err(error))) => tracing::warn!(remote = self.name, error, "keeping the old certificates"),
                Ok(None) | Err(_) => {}
            }
        }
    }

    async fn open_secret(&self) {
        while let Err(error) = self.signer().await {
            self.health.lock().last_error = Some((self.clock.now(), error.to_string()));
            sleep(HEALTH_INTERVAL).await;
        }
    }

    /// Asks the target, on `kept` if that still works, and records what follows from it.
    pub(super) async fn check(&self, kept: Option<Sender>) -> Result<Answer, RemoteError> {
        let started = Instant::now();
        let asked = timeout(PROMPT_ANSWER, async {
            if let Some(kept) = kept
                && let Ok(answer) = self.ask(kept).await
            {
                return Ok(answer);
            }
            self.ask(self.connections.open(&*self.trust.endpoint()?).await?).await
        });
        let answer = asked.await.unwrap_or_else(|_| Err(no_answer()));
        let is_silent = self.connections.silence() >= PROMPT_ANSWER;
        match &answer {
            Ok(Answer { head, .. }) if head.status.is_server_error() => self.note(Some(Refusal::new(head, b"").into())),
            Ok(_) => self.note(None),
            Err(_) if !is_silent && started.elapsed() >= PROMPT_ANSWER => {}
            Err(error) => {
                self.note(Some(error.clone()));
                if is_silent {
                    self.connections.abandon();
                }
            }
        }
        answer
    }

    async fn ask(&self, mut sender: Sender) -> Result<Answer, RemoteError> {
        let mut request = Request::new(RemoteBody::default());
        (*request.method_mut(), *request.uri_mut()) = (Method::HEAD, Uri::from_static(PATH));
        request.headers_mut().insert(HOST, self.trust.endpoint()?.host_header());
        let response = sender.send_request(request).await.map_err(|error| RemoteError::from(error).before_sending())?;
        let head = response.into_parts().0;
        Ok(Answer { head, sender: sender.ready().await.is_ok().then_some(sender) })
    }

    fn note(&self, error: Option<RemoteError>) {
        let mut health = self.health.lock();
        match (std::mem::replace(&mut health.is_down, error.is_some()), &error) {
            (false, Some(error)) => tracing::warn!(remote = self.name, %error, "a remote target is down"),
            (true, None) => tracing::info!(remote = self.name, "a remote target is back"),
            _ => {}
        }
        if let Some(error) = error {
            health.last_error = Some((self.clock.now(), error.to_string()));
        }
    }
}
