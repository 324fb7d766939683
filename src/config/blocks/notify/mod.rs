//! The `notify` block: ten kinds of target for bucket events. Rules apply to enabled targets only.

/// Declares a kind of target, with the keys that all kinds share. With serde's `flatten` in its place, the decoder
/// would not learn the key names, which it needs to match them in any case.
macro_rules! target {
    ($(#[$attribute:meta])* $name:ident { $($fields:tt)* } secrets: $($key:literal => $($field:ident).+),*) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            pub enable: bool,
            $($fields)*
            /// Whose form of record is sent.
            pub record: super::Dialect,
            /// A PEM file, or a folder of them, to trust instead of the system's roots.
            pub ca_file: String,
            /// A PEM certificate to show to the target.
            pub client_cert: String,
            /// Its PEM key.
            pub client_key: String,
            /// Accepted and not needed: events wait in the change log.
            pub queue_dir: String,
            /// Accepted and not needed: "events.backlogLimit" is the bound.
            pub queue_limit: u64,
        }

        impl super::Target for $name {
            fn shared(&self) -> Option<super::Shared<'_>> {
                let Self { record, ca_file, client_cert, client_key, .. } = self;
                self.enable.then_some(super::Shared { record: *record, ca_file, client_cert, client_key })
            }

            fn secrets(&mut self) -> Vec<(&'static str, &mut SecretSource)> {
                vec![$(($key, &mut self.$($field).+)),*]
            }
        }
    };
}

pub mod logins;
pub mod queues;
pub mod tables;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;
use crate::config::values::Interval;

/// Targets for bucket events, by kind and then by id.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Notify {
    pub amqp: BTreeMap<String, queues::Amqp>,
    pub elasticsearch: BTreeMap<String, tables::Elasticsearch>,
    pub kafka: BTreeMap<String, queues::Kafka>,
    pub mqtt: BTreeMap<String, queues::Mqtt>,
    pub mysql: BTreeMap<String, tables::Mysql>,
    pub nats: BTreeMap<String, queues::Nats>,
    pub nsq: BTreeMap<String, queues::Nsq>,
    pub postgresql: BTreeMap<String, tables::Postgresql>,
    pub redis: BTreeMap<String, tables::Redis>,
    pub webhook: BTreeMap<String, queues::Webhook>,
}

/// "minio", the default, is what MinIO sends. "aws" is what Amazon S3 sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Minio,
    Aws,
}

/// The change log, from which targets and the change feed are served.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Events {
    /// How far back the change feed reaches. The default is "24h".
    pub retention: Interval,
    /// The most changes that are kept, for the feed or for a target that is behind.
    pub backlog_limit: u64,
}

impl Default for Events {
    fn default() -> Self {
        Self { retention: Interval(Duration::from_hours(24)), backlog_limit: 50_000_000 }
    }
}

impl Rules for Events {
    fn check(&self, at: &At) {
        at.key("backlogLimit").within(self.backlog_limit, 100..=1_000_000_000_000);
    }
}

pub(in crate::config) trait Target: Rules {
    /// `None` unless the target is enabled.
    fn shared(&self) -> Option<Shared<'_>>;

    /// With their keys.
    fn secrets(&mut self) -> Vec<(&'static str, &mut SecretSource)>;
}

pub(in crate::config) struct Shared<'a> {
    pub record: Dialect,
    pub ca_file: &'a str,
    pub client_cert: &'a str,
    pub client_key: &'a str,
}

fn check_all<T: Target>(targets: &BTreeMap<String, T>, at: &At) {
    targets.iter().for_each(|(id, target)| check_target(id, target, &at.key(id)));
}

pub(in crate::config) fn check_target(id: &str, target: &impl Target, at: &At) {
    let Some(shared) = target.shared() else { return };
    let fits_arn = !id.is_empty() && !id.contains(|letter: char| letter == ':' || letter.is_control());
    at.expect(fits_arn, "an id that is not empty and has no colon, since it is a field of an ARN");
    at.expect(
        shared.client_cert.is_empty() == shared.client_key.is_empty(),
        r#"both "clientCert" and "clientKey", or neither"#,
    );
    target.check(at);
}

impl Rules for Notify {
    fn check(&self, at: &At) {
        check_all(&self.amqp, &at.key("amqp"));
        check_all(&self.elasticsearch, &at.key("elasticsearch"));
        check_all(&self.kafka, &at.key("kafka"));
        check_all(&self.mqtt, &at.key("mqtt"));
        check_all(&self.mysql, &at.key("mysql"));
        check_all(&self.nats, &at.key("nats"));
        check_all(&self.nsq, &at.key("nsq"));
        check_all(&self.postgresql, &at.key("postgresql"));
        check_all(&self.redis, &at.key("redis"));
        check_all(&self.webhook, &at.key("webhook"));
    }
}
