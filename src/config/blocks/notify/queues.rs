//! Targets that receive each event as a message.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::is_remote_address;
use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;

target! {
    Amqp {
        pub url: SecretSource,
        pub exchange: String,
        pub routing_key: String,
        pub exchange_type: String,
        /// 0 or 1 for transient messages, 2 for persistent ones.
        pub delivery_mode: u8,
        pub mandatory: bool,
        pub immediate: bool,
        pub durable: bool,
        pub internal: bool,
        pub no_wait: bool,
        pub auto_deleted: bool,
    }
    secrets: "url" => url
}

impl Rules for Amqp {
    fn check(&self, at: &At) {
        at.key("url").url(&self.url, &["amqp", "amqps"]);
        at.key("deliveryMode").within(self.delivery_mode.into(), 0..=2);
    }
}

target! {
    Kafka {
        /// Each HOST:PORT.
        pub brokers: Option<Vec<String>>,
        pub topic: String,
        pub tls: KafkaTls,
        pub sasl: KafkaSasl,
    }
    secrets: "sasl.password" => sasl.password
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KafkaTls {
    pub enable: bool,
    pub skip_verify: bool,
    /// From 0 to 4.
    pub client_auth: u8,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KafkaSasl {
    pub enable: bool,
    pub username: String,
    pub password: SecretSource,
}

impl Rules for Kafka {
    fn check(&self, at: &At) {
        at.key("brokers").expect(self.brokers.iter().flatten().next().is_some(), "at least one HOST:PORT");
        at.key("brokers").each(is_remote_address, "HOST:PORT");
        at.key("tls").key("clientAuth").within(self.tls.client_auth.into(), 0..=4);
    }
}

target! {
    Mqtt {
        pub broker: SecretSource,
        pub topic: String,
        /// From 0 to 2, and at least 1 with "queueDir".
        pub qos: u8,
        pub client_id: String,
        pub username: String,
        pub password: SecretSource,
        /// In nanoseconds. 0 means ten minutes.
        pub reconnect_interval: i64,
        /// In nanoseconds.
        pub keep_alive_interval: i64,
    }
    secrets: "broker" => broker, "password" => password
}

impl Rules for Mqtt {
    fn check(&self, at: &At) {
        at.key("broker").url(&self.broker, &["tcp", "ssl", "tls", "tcps", "ws", "wss"]);
        at.key("qos").within(self.qos.into(), 0..=2);
        at.key("qos").expect(self.qos > 0 || self.queue_dir.is_empty(), r#"1 or 2, because "queueDir" is set"#);
    }
}

target! {
    Nats {
        /// HOST:PORT.
        pub address: String,
        pub subject: String,
        pub username: String,
        pub password: SecretSource,
        pub token: SecretSource,
        /// Connects over TLS.
        pub secure: bool,
        /// Accepted and not used.
        pub ping_interval: i64,
        pub streaming: NatsStreaming,
    }
    secrets: "password" => password, "token" => token
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NatsStreaming {
    pub enable: bool,
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    #[serde(rename = "async")]
    pub asynchronous: bool,
    pub max_pub_acks_inflight: i64,
}

impl Rules for Nats {
    fn check(&self, at: &At) {
        at.key("address").host_and_port(&self.address);
        at.key("subject").required(&self.subject);
        if self.streaming.enable {
            at.key("streaming").key("clusterID").required(&self.streaming.cluster_id);
        }
    }
}

target! {
    Nsq {
        /// HOST:PORT.
        pub nsqd_address: String,
        pub topic: String,
        pub tls: NsqTls,
    }
    secrets:
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NsqTls {
    pub enable: bool,
    pub skip_verify: bool,
}

impl Rules for Nsq {
    fn check(&self, at: &At) {
        at.key("nsqdAddress").host_and_port(&self.nsqd_address);
        at.key("topic").required(&self.topic);
    }
}

target! {
    Webhook {
        pub endpoint: SecretSource,
        /// One word is sent as a bearer token, and more as the whole Authorization header.
        pub auth_token: SecretSource,
        /// Signs each body, in the header X-Stowd-Signature.
        pub hmac_secret: SecretSource,
    }
    secrets: "endpoint" => endpoint, "authToken" => auth_token, "hmacSecret" => hmac_secret
}

impl Rules for Webhook {
    fn check(&self, at: &At) {
        at.key("endpoint").http_url(&self.endpoint);
    }
}
