//! With `jetstream`, an event is acknowledged when a stream has stored it, and carries an id by which the stream drops
//! a repeat. In core NATS, it is acknowledged when the server has read it without complaint; only those who are
//! subscribed at that moment get it.

use std::error::Error;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Auth, AuthError, Client, ConnectOptions, Event, Subject};
use async_trait::async_trait;
use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Nats;

/// The library's `flush` only empties its own buffer, and it has no call that waits for a PONG. A subscription to this
/// malformed subject takes its place: the server refuses it whatever the user's permissions, stays connected, and the
/// refusal reaches us by the same queue as any complaint about an earlier message, and so after it.
const FENCE: &str = "stowd.>.fence";
const LOST: &str = "the connection was lost";

pub struct Publisher {
    client: Client,
    stream: Option<jetstream::Context>,
    subject: Subject,
    complaints: mpsc::Receiver<String>,
}

pub async fn connect(block: &Nats, settings: &TargetSettings) -> Result<Publisher> {
    super::look_up(&block.address).await?;
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut login = Auth::new();
    login.username = given(&block.username);
    login.password = given(block.password.expose());
    login.token = given(block.token.expose());
    // Reconnecting cannot be turned off, and would send what is buffered out of turn. So there is only one login.
    let used = AtomicBool::new(false);
    let log_in = move |_| match used.swap(true, Ordering::Relaxed) {
        false => ready(Ok(login.clone())),
        true => ready(Err(AuthError::new("the connection is not to be used again"))),
    };
    // The first complaint ends the connection, so those that do not fit are not missed.
    let (complain, complaints) = mpsc::channel(8);
    let mut options = ConnectOptions::with_auth_callback(log_in)
        .name("stowd")
        .max_reconnects(1)
        .ignore_discovered_servers()
        .require_tls(block.secure)
        .tls_client_config(super::tls(settings)?)
        .event_callback(move |event| {
            match event {
                Event::ServerError(error) => _ = complain.try_send(error.to_string()),
                Event::Disconnected | Event::Closed => _ = complain.try_send(LOST.to_owned()),
                _ => {}
            }
            ready(())
        });
    if block.ping_interval > 0 {
        options = options.ping_interval(Duration::from_secs(block.ping_interval.unsigned_abs().min(3600)));
    }
    let client = options.connect(block.address.as_str()).await.map_err(anyhow::Error::msg)?;
    let stream = block.jetstream.then(|| jetstream::new(client.clone()));
    Ok(Publisher { client, stream, subject: block.subject.as_str().into(), complaints })
}

async fn store(stream: &jetstream::Context, subject: &Subject, message: &Message) -> Verdict {
    // With the subject, since two targets may feed one stream.
    let id = hex::encode(Sha256::new().chain_update(subject.as_bytes()).chain_update(&message.payload).finalize());
    let publish = PublishMessage::build().payload(message.payload.clone()).message_id(id);
    match async { stream.send_publish(subject.clone(), publish).await?.await }.await {
        Ok(_) => Verdict::Acknowledged,
        Err(error) if is_about_size(&error) => Verdict::Rejected(error.to_string()),
        Err(error) => Verdict::Failed(error.to_string()),
    }
}

fn is_about_size(error: &PublishError) -> bool {
    let answer = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::MaxPayloadExceeded
        || answer.is_some_and(|answer| answer.error_code() == ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
}

impl Publisher {
    async fn publish(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        for message in messages {
            if message.payload.len() > self.client.max_payload() {
                verdicts.push(Verdict::Rejected("it is larger than the server's max_payload".into()));
            } else {
                self.client.publish(self.subject.clone(), message.payload.clone()).await?;
                verdicts.push(Verdict::Acknowledged);
            }
        }
        let _fence = self.client.subscribe(FENCE).await?;
        let first = self.complaints.recv().await.unwrap_or_else(|| LOST.to_owned());
        let is_fence = first.contains(FENCE) || first.to_ascii_lowercase().contains("invalid subject");
        if is_fence { Ok(verdicts) } else { Err(anyhow!(first)) }
    }
}

#[async_trait]
impl Connection for Publisher {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        if let Ok(complaint) = self.complaints.try_recv() {
            bail!(complaint);
        }
        let Some(stream) = &self.stream else { return self.publish(messages).await };
        let stores: Vec<_> = messages.iter().map(|message| store(stream, &self.subject, message)).collect();
        tokio::select! {
            verdicts = join_all(stores) => Ok(verdicts),
            complaint = self.complaints.recv() => Err(anyhow!(complaint.unwrap_or_else(|| LOST.to_owned()))),
        }
    }
}
