//! The enabled notification targets with their secrets read, and the bounds of the change log.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::blocks::notify::queues::{Amqp, Kafka, Mqtt, Nats, Nsq, Webhook};
use super::blocks::notify::tables::{Elasticsearch, Mysql, Postgresql, Redis};
use super::blocks::notify::{Dialect, Target};
use super::error::ConfigError;
use super::minio::notify;
use super::overlay::Overlay;
use super::secret::SecretSource;

#[derive(Clone, Debug)]
pub struct EventSettings {
    /// By `ID:KIND`, which is how their ARNs end.
    pub targets: BTreeMap<String, TargetSettings>,
    pub retention: Duration,
    pub backlog_limit: u64,
}

impl EventSettings {
    /// The name of the enabled target that an ARN stands for. An empty region, on either side, fits any.
    pub fn target_of(&self, arn: &str, own_region: &str) -> Option<String> {
        let ["arn", "stowd" | "minio", "sqs", region, id, kind] = arn.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_here = region.is_empty() || own_region.is_empty() || region == own_region;
        Some(format!("{id}:{kind}")).filter(|name| is_here && self.targets.contains_key(name))
    }
}

#[derive(Clone, Debug)]
pub struct TargetSettings {
    pub kind: TargetKind,
    pub dialect: Dialect,
    pub ca_file: Option<PathBuf>,
    /// A certificate and its key.
    pub client_identity: Option<(PathBuf, PathBuf)>,
}

/// Every secret in these is a literal, for [`SecretSource::expose`].
#[derive(Clone, Debug)]
pub enum TargetKind {
    Amqp(Amqp),
    Elasticsearch(Elasticsearch),
    Kafka(Kafka),
    Mqtt(Mqtt),
    Mysql(Mysql),
    Nats(Nats),
    Nsq(Nsq),
    Postgresql(Postgresql),
    Redis(Redis),
    Webhook(Webhook),
}

struct Resolver<'a> {
    overlay: Overlay<'a>,
    targets: BTreeMap<String, TargetSettings>,
}

impl Resolver<'_> {
    fn add<T: Target + Clone + DeserializeOwned>(
        &mut self,
        kind: &str,
        blocks: &BTreeMap<String, T>,
        wrap: fn(T) -> TargetKind,
    ) -> Result<(), ConfigError> {
        let Overlay { file, env } = self.overlay;
        for id in blocks.keys().cloned().chain(notify::ids(env, kind)).collect::<BTreeSet<_>>() {
            let written: T = notify::target(self.overlay, kind, &id)?;
            let Some(shared) = written.shared() else { continue };
            let mut block = written.clone();
            for (key, source) in block.secrets() {
                let secret = source.read(file.folder(), env);
                let secret =
                    secret.map_err(|message| self.overlay.error(&format!("notify.{kind}.{id}.{key}"), &message))?;
                *source = SecretSource::Literal(secret);
            }
            let path = |written| self.overlay.path(written);
            let (ca_file, client_identity) =
                (path(shared.ca_file), path(shared.client_cert).zip(path(shared.client_key)));
            let settings = TargetSettings { kind: wrap(block), dialect: shared.record, ca_file, client_identity };
            self.targets.insert(format!("{id}:{kind}"), settings);
        }
        Ok(())
    }
}

pub fn resolve(overlay: Overlay) -> Result<EventSettings, ConfigError> {
    let (notify, events) = (&overlay.file.config.notify, &overlay.file.config.events);
    let mut resolver = Resolver { overlay, targets: BTreeMap::new() };
    resolver.add("amqp", &notify.amqp, TargetKind::Amqp)?;
    resolver.add("elasticsearch", &notify.elasticsearch, TargetKind::Elasticsearch)?;
    resolver.add("kafka", &notify.kafka, TargetKind::Kafka)?;
    resolver.add("mqtt", &notify.mqtt, TargetKind::Mqtt)?;
    resolver.add("mysql", &notify.mysql, TargetKind::Mysql)?;
    resolver.add("nats", &notify.nats, TargetKind::Nats)?;
    resolver.add("nsq", &notify.nsq, TargetKind::Nsq)?;
    resolver.add("postgresql", &notify.postgresql, TargetKind::Postgresql)?;
    resolver.add("redis", &notify.redis, TargetKind::Redis)?;
    resolver.add("webhook", &notify.webhook, TargetKind::Webhook)?;
    Ok(EventSettings { targets: resolver.targets, retention: events.retention.0, backlog_limit: events.backlog_limit })
}
