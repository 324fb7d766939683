//! The systems that events go to. Each is one small [`Connection`]; order, retries and deadlines are the courier's.

mod amqp;
mod elasticsearch;
mod kafka;
mod mqtt;
mod mysql;
mod nats;
mod nsq;
mod postgresql;
mod redis;
mod tables;
mod webhook;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use rustls::ClientConfig;
use serde_json::{Value, json};

use crate::config::{TargetKind, TargetSettings};
use crate::outbound;

/// It is dropped after any failure, and when a call is overdue. Nothing of it may go on working after that.
///
/// An error is shown to operators, so it holds no password, token or URL that may have one.
#[async_trait]
pub trait Connection: Send {
    /// Sends the messages at once or as a batch; no two are about the same object. Gives one verdict for each, in
    /// order. An error means that all are to be sent again.
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The target itself has said that it has the message.
    Acknowledged,
    /// The target will never take this message, though it may take others.
    Rejected(String),
    /// It is to be sent again.
    Failed(String),
}

#[derive(Clone)]
pub struct Message {
    /// Such as `s3:ObjectCreated:Put`.
    pub name: String,
    pub bucket: String,
    /// `BUCKET/KEY`, with nothing escaped. It can hold any character, NUL too.
    pub path: String,
    pub time: Timestamp,
    /// Whether the `namespace` format removes the object's entry instead of overwriting it.
    pub removes: bool,
    pub record: Value,
    /// What a broker gets: the JSON envelope around the record.
    pub payload: Bytes,
}

impl Message {
    /// What a database stores.
    pub fn document(&self) -> Value {
        json!({"Records": [self.record]})
    }
}

/// Trusts the target's `caFile` or else the system's roots, and shows its client certificate. The files are read
/// anew for each connection.
fn tls(settings: &TargetSettings) -> Result<ClientConfig> {
    let roots = outbound::trusted_roots(settings.ca_file.as_deref())?;
    match &settings.client_identity {
        Some((cert, key)) => outbound::tls_config_as(roots, cert, key),
        None => outbound::tls_config(roots),
    }
}

/// The host of a `HOST:PORT`, and those of its addresses that may be connected to.
async fn look_up(address: &str) -> Result<(&str, Vec<SocketAddr>)> {
    let (host, port) = address.rsplit_once(':').context("its address has no port")?;
    let host = host.trim_matches(['[', ']']);
    Ok((host, outbound::resolve(host, port.parse()?).await?))
}

pub async fn connect(settings: &TargetSettings) -> Result<Box<dyn Connection>> {
    Ok(match &settings.kind {
        TargetKind::Amqp(block) => Box::new(amqp::connect(block, settings).await?),
        TargetKind::Elasticsearch(block) => Box::new(elasticsearch::connect(block, settings)?),
        TargetKind::Kafka(block) => Box::new(kafka::connect(block, settings).await?),
        TargetKind::Mqtt(block) => Box::new(mqtt::connect(block, settings).await?),
        TargetKind::Mysql(block) => Box::new(mysql::connect(block, settings).await?),
        TargetKind::Nats(block) => Box::new(nats::connect(block, settings).await?),
        TargetKind::Nsq(block) => Box::new(nsq::connect(block, settings).await?),
        TargetKind::Postgresql(block) => Box::new(postgresql::connect(block, settings).await?),
        TargetKind::Redis(block) => Box::new(redis::connect(block, settings).await?),
        TargetKind::Webhook(block) => Box::new(webhook::connect(block, settings)?),
    })
}
