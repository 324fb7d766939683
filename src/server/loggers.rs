//! Delivers the log and the audit log to their HTTP loggers, with one POST for each entry.

mod traces;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::config::Feed;
use crate::limits::{LOGGER_FLUSH, WEBHOOK_CONNECTIONS};
use crate::outbound::{self, Client, OutboundError, REJECTIONS, Url};
use crate::telemetry::{Entry, Outbox};

const RETRY: Duration = Duration::from_secs(1);
const FLUSH_CHECK: Duration = Duration::from_millis(10);

pub struct Loggers {
    outboxes: Vec<Arc<Outbox>>,
    _posters: JoinSet<()>,
}

struct Poster {
    outbox: Arc<Outbox>,
    client: Client,
    url: Url,
    headers: HeaderMap,
    server: String,
}

impl Loggers {
    pub fn start(outboxes: &[Arc<Outbox>], server: &str) -> Result<Self> {
        let mut posters = JoinSet::new();
        for outbox in outboxes {
            let settings = &outbox.settings;
            let url = outbound::target(&settings.endpoint).with_context(|| format!("cannot use {}", settings.name))?;
            let headers = settings.headers.iter().map(|(name, value)| {
                name.parse::<HeaderName>()
                    .ok()
                    .zip(outbound::secret_header(value.expose()))
                    .with_context(|| format!("cannot send the header {name} to {}", settings.name))
            });
            let (headers, client) = (headers.collect::<Result<_>>()?, Client::new(None)?);
            let poster = Poster { outbox: outbox.clone(), client, url, headers, server: server.into() };
            let mut entries = outbox.entries.lock().take().context("a logger was started twice")?;
            if let Feed::Traces { service, .. } = &settings.feed {
                posters.spawn(traces::export(poster, service.clone(), entries));
                continue;
            }
            posters.spawn(async move {
                let entries = stream::poll_fn(move |context| entries.poll_recv(context));
                entries.for_each_concurrent(WEBHOOK_CONNECTIONS, |entry| poster.deliver(entry)).await;
            });
        }
        Ok(Self { outboxes: outboxes.to_vec(), _posters: posters })
    }

    /// The metrics end with the process, so the log has the last count.
    pub async fn flush(self) {
        let emptied = async {
            while self.outboxes.iter().any(|outbox| outbox.waiting() > 0) {
                sleep(FLUSH_CHECK).await;
            }
        };
        let _ = timeout(LOGGER_FLUSH, emptied).await;
        for outbox in &self.outboxes {
            let dropped = outbox.dropped.load(Relaxed) + outbox.waiting();
            if dropped > 0 {
                tracing::warn!(logger = outbox.settings.name, dropped, "entries never reached a logger");
            }
        }
    }
}

impl Poster {
    async fn deliver(&self, entry: Entry) {
        let (body, logger) = (self.render(entry), &self.outbox.settings.name);
        let counter = loop {
            match self.client.notify(&self.url, self.headers.clone(), body.clone()).await {
                Ok(()) => {
                    self.outbox.is_down.store(false, Relaxed);
                    break &self.outbox.sent;
                }
                // It is not logged, since that would be one more entry for the same logger.
                Err(OutboundError::Status(status)) if REJECTIONS.contains(&status) => break &self.outbox.dropped,
                Err(error) if !self.outbox.is_down.swap(true, Relaxed) => {
                    tracing::warn!(logger, %error, "entries wait for their logger");
                }
                Err(_) => {}
            }
            sleep(RETRY).await;
        };
        counter.fetch_add(1, Relaxed);
    }

    fn render(&self, entry: Entry) -> Bytes {
        match entry {
            Entry::Line(line) => line,
            Entry::Request(request) => request.describe(&self.server).to_string().into(),
        }
    }
}
