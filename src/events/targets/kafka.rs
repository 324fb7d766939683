//! An event is acknowledged once all in-sync replicas have it. Its key is `BUCKET/KEY`, and it goes to the partition
//! that MinIO would pick, so an object's events stay in one partition across a move to stowd.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::future::join_all;
use rskafka::BackoffConfig;
use rskafka::chrono::DateTime;
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rskafka::record::Record;
use tokio::sync::OnceCell;

use super::{Connection, Message, Verdict};
use crate::ambient::{Clock, System};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::{Kafka, SaslMechanism};

/// Enough to follow a new leader or replace an idle connection. The library's default is to try for ever.
const BACKOFF: BackoffConfig = BackoffConfig {
    init_backoff: Duration::from_millis(50),
    max_backoff: Duration::from_millis(50),
    base: 2.0,
    deadline: Some(Duration::from_millis(125)),
};

pub struct Producer {
    client: Client,
    topic: String,
    /// Each is opened when it is first needed, so that one without a leader does not stop the connection.
    partitions: Vec<OnceCell<PartitionClient>>,
}

pub async fn connect(block: &Kafka, settings: &TargetSettings) -> Result<Producer> {
    let mut builder = ClientBuilder::new(permitted_brokers(block).await?).client_id("stowd").backoff_config(BACKOFF);
    if block.tls.enable {
        builder = builder.tls_config(Arc::new(super::tls(settings)?));
    }
    if block.sasl.enable {
        let login = Credentials::new(block.sasl.username.clone(), block.sasl.password.expose().to_owned());
        builder = builder.sasl_config(match block.sasl.mechanism {
            SaslMechanism::Plain => SaslConfig::Plain(login),
            SaslMechanism::Sha256 => SaslConfig::ScramSha256(login),
            SaslMechanism::Sha512 => SaslConfig::ScramSha512(login),
        });
    }
    let client = builder.build().await.map_err(anyhow::Error::msg)?;
    let mut count = count_partitions(&client, &block.topic).await?;
    if count.is_none() {
        // Asking for a topic by name creates it, where the cluster allows that.
        client.partition_client(&block.topic, 0, UnknownTopicHandling::Retry).await.map_err(anyhow::Error::msg)?;
        count = count_partitions(&client, &block.topic).await?;
    }
    let partitions = (0..count.context("it has no such topic")?).map(|_| OnceCell::new()).collect();
    Ok(Producer { client, topic: block.topic.clone(), partitions })
}

/// One broker is enough to find the others.
async fn permitted_brokers(block: &Kafka) -> Result<Vec<String>> {
    let lookups = block.brokers.iter().flatten().map(|broker| async move {
        super::look_up(broker).await?;
        Ok(broker.clone())
    });
    let (found, missing): (Vec<Result<String>>, _) = join_all(lookups).await.into_iter().partition(Result::is_ok);
    if found.is_empty() { missing } else { found }.into_iter().collect()
}

async fn count_partitions(client: &Client, name: &str) -> Result<Option<usize>> {
    let topics = client.list_topics().await.map_err(anyhow::Error::msg)?;
    Ok(topics.iter().find(|topic| topic.name == name).map(|topic| topic.partitions.len()).filter(|&count| count > 0))
}

/// The default of sarama, MinIO's client: 32-bit FNV-1a, read as a signed number.
fn partition_of(key: &str, count: usize) -> usize {
    let hash = key.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash.cast_signed().unsigned_abs() as usize % count
}

impl Producer {
    async fn produce(&self, partition: usize, messages: &[Message], places: &[usize]) -> Verdict {
        let Ok(id) = i32::try_from(partition) else { return Verdict::Failed("it has too many partitions".into()) };
        let records = places.iter().map(|&place| &messages[place]).map(|message| Record {
            key: Some(message.path.clone().into_bytes()),
            value: Some(message.payload.to_vec()),
            headers: BTreeMap::new(),
            // Not the event's time: retention counts from this, and would soon remove a backlog that came late.
            timestamp: DateTime::from_timestamp_millis(System.now().as_millisecond()).unwrap_or_default(),
        });
        let records = records.collect();
        let open = || self.client.partition_client(&self.topic, id, UnknownTopicHandling::Error);
        let produced = match self.partitions[partition].get_or_try_init(open).await {
            Ok(client) => client.produce(records, Compression::NoCompression).await,
            Err(error) => Err(error),
        };
        match produced {
            Ok(_) => Verdict::Acknowledged,
            Err(Error::ServerError {
                protocol_error: ProtocolError::MessageTooLarge | ProtocolError::RecordListTooLarge,
                ..
            }) => Verdict::Rejected("it is larger than the topic allows".into()),
            Err(error) => Verdict::Failed(error.to_string()),
        }
    }

    async fn fill(&self, partition: usize, messages: &[Message], places: &[usize]) -> Vec<(usize, Verdict)> {
        let of_batch = self.produce(partition, messages, places).await;
        let mut verdicts = Vec::new();
        for &place in places {
            verdicts.push(match of_batch {
                // The limit is on the batch, so each of its messages may still fit.
                Verdict::Rejected(_) if places.len() > 1 => (place, self.produce(partition, messages, &[place]).await),
                _ => (place, of_batch.clone()),
            });
        }
        verdicts
    }
}

#[async_trait]
impl Connection for Producer {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let mut batches = BTreeMap::<usize, Vec<usize>>::new();
        for (place, message) in messages.iter().enumerate() {
            batches.entry(partition_of(&message.path, self.partitions.len())).or_default().push(place);
        }
        let sends: Vec<_> = batches.iter().map(|(&partition, places)| self.fill(partition, messages, places)).collect();
        let verdicts: BTreeMap<_, _> = join_all(sends).await.into_iter().flatten().collect();
        Ok(verdicts.into_values().collect())
    }
}
