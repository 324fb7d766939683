//! The `notify` block: ten kinds of target for bucket events. Rules apply to enabled targets only.

/// Declares a kind of target, with the keys that all kinds share. With serde's `flatten` in its place, the decoder
/// would not learn the key names, which it needs to match them in any case.
macro_rules! target {
    ($(#[$attribute:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        #[derive(Debug, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            pub enable: bool,
            $($fields)*
            /// An absolute folder for events that wait.
            pub queue_dir: String,
            /// The most events that wait, up to 10000.
            pub queue_limit: u64,
        }

        impl super::Target for $name {
            fn queue(&self) -> Option<(&str, u64)> {
                self.enable.then_some((&self.queue_dir, self.queue_limit))
            }
        }
    };
}

pub mod queues;
pub mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};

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

trait Target: Rules {
    /// `queueDir` and `queueLimit`, if the target is enabled.
    fn queue(&self) -> Option<(&str, u64)>;
}

struct Enabled<'a> {
    id: &'a str,
    queue: (&'a str, u64),
    rules: &'a dyn Rules,
}

fn enabled<T: Target>(targets: &BTreeMap<String, T>) -> Vec<Enabled<'_>> {
    targets.iter().filter_map(|(id, target)| Some(Enabled { id, queue: target.queue()?, rules: target })).collect()
}

impl Notify {
    fn enabled(&self) -> [(&'static str, Vec<Enabled<'_>>); 10] {
        [
            ("amqp", enabled(&self.amqp)),
            ("elasticsearch", enabled(&self.elasticsearch)),
            ("kafka", enabled(&self.kafka)),
            ("mqtt", enabled(&self.mqtt)),
            ("mysql", enabled(&self.mysql)),
            ("nats", enabled(&self.nats)),
            ("nsq", enabled(&self.nsq)),
            ("postgresql", enabled(&self.postgresql)),
            ("redis", enabled(&self.redis)),
            ("webhook", enabled(&self.webhook)),
        ]
    }

    /// Every kind, with the ids of its enabled targets.
    pub fn enabled_ids(&self) -> [(&'static str, Vec<&str>); 10] {
        self.enabled().map(|(kind, targets)| (kind, targets.iter().map(|target| target.id).collect()))
    }
}

impl Rules for Notify {
    fn check(&self, at: &At) {
        for (kind, targets) in self.enabled() {
            for Enabled { id, queue: (folder, limit), rules } in targets {
                let at = at.key(kind).key(id);
                at.key("queueDir").expect(folder.is_empty() || Path::new(folder).is_absolute(), "an absolute path");
                at.key("queueLimit").within(limit, 0..=10_000);
                rules.check(&at);
            }
        }
    }
}
