//! Targets that receive each event as a message.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::is_remote_address;
use crate::config::rules::{At, Rules};
use crate::config::secret::SecretSource;

fn refuse(at: &At, is_set: bool, reason: &str) {
    if is_set {
        at.report(format!("not supported: {reason}"));
    }
}

const ALWAYS_VERIFIED: &str = r#"certificates are always verified; name the authority to trust in "caFile""#;

target! {
    Amqp {
        pub url: SecretSource,
        pub exchange: String,
        pub routing_key: String,
        pub exchange_type: String,
        /// 0 or 1 for transient messages, 2 for persistent ones.
        pub delivery_mode: u8,
        /// An event that reaches no queue is sent again.
        pub mandatory: bool,
        /// Refused.
        pub immediate: bool,
        pub durable: bool,
        /// Refused.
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
        refuse(&at.key("immediate"), self.immediate, r#"RabbitMQ hangs up on it; see "mandatory""#);
        refuse(&at.key("internal"), self.internal, "no client may publish to an internal exchange");
        at.key("exchange").expect(self.exchange.len() <= 255, "at most 255 bytes");
        at.key("exchangeType").expect(self.exchange_type.len() <= 255, "at most 255 bytes");
        at.key("routingKey").expect(self.routing_key.len() <= 255, "at most 255 bytes");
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
    /// Refused: use "caFile".
    pub skip_verify: bool,
    /// Refused unless 0: use "clientCert".
    pub client_auth: u8,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KafkaSasl {
    pub enable: bool,
    pub username: String,
    pub password: SecretSource,
    pub mechanism: SaslMechanism,
}

/// "plain" is the default. The others are SCRAM.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SaslMechanism {
    #[default]
    Plain,
    Sha256,
    Sha512,
}

impl Rules for Kafka {
    fn check(&self, at: &At) {
        at.key("brokers").expect(self.brokers.iter().flatten().next().is_some(), "at least one HOST:PORT");
        at.key("brokers").each(is_remote_address, "HOST:PORT");
        at.key("topic").required(&self.topic);
        refuse(&at.key("tls").key("skipVerify"), self.tls.skip_verify, ALWAYS_VERIFIED);
        let for_servers = r#"it is a setting for servers; to show a certificate, set "clientCert""#;
        refuse(&at.key("tls").key("clientAuth"), self.tls.client_auth != 0, for_servers);
        if self.sasl.enable {
            at.key("sasl").key("username").required(&self.sasl.username);
        }
    }
}

target! {
    Mqtt {
        pub broker: SecretSource,
        pub topic: String,
        /// From 0 to 2, and at least 1 with "queueDir". 0 is sent as 1, which is acknowledged.
        pub qos: u8,
        /// The default is a random one.
        pub client_id: String,
        pub username: String,
        pub password: SecretSource,
        /// Accepted and not needed: a target that is back is found within seconds.
        pub reconnect_interval: i64,
        /// In nanoseconds. 0 means a minute.
        pub keep_alive_interval: i64,
    }
    secrets: "broker" => broker, "password" => password
}

impl Rules for Mqtt {
    fn check(&self, at: &At) {
        at.key("broker").url(&self.broker, &["tcp", "ssl", "tls", "tcps", "ws", "wss"]);
        at.key("topic").required(&self.topic);
        at.key("topic").expect(!self.topic.contains(['+', '#', '\0']), "a topic with no wildcard");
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
        /// In seconds. 0 means a minute.
        pub ping_interval: i64,
        /// Waits until a stream that takes the subject has stored each event.
        pub jetstream: bool,
        /// Refused when enabled: use "jetstream".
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
        let is_word = |word: &str| !matches!(word, "" | "*" | ">") && !word.contains(char::is_whitespace);
        at.key("subject").expect(self.subject.split('.').all(is_word), "a subject with no wildcard or space");
        let ended = r#"NATS Streaming has reached its end of life; use "jetstream""#;
        refuse(&at.key("streaming").key("enable"), self.streaming.enable, ended);
    }
}

target! {
    Nsq {
        /// HOST:PORT.
        pub nsqd_address: String,
        pub topic: String,
        pub tls: NsqTls,
        /// Sent if nsqd asks for a login.
        pub auth_secret: SecretSource,
    }
    secrets: "authSecret" => auth_secret
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NsqTls {
    pub enable: bool,
    /// Refused: use "caFile".
    pub skip_verify: bool,
}

impl Rules for Nsq {
    fn check(&self, at: &At) {
        at.key("nsqdAddress").host_and_port(&self.nsqd_address);
        let name = self.topic.strip_suffix("#ephemeral").unwrap_or(&self.topic);
        let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
        let fits = !name.is_empty() && self.topic.len() <= 64;
        at.key("topic").expect(is_plain && fits, "1 to 64 letters, digits, dots, underscores or hyphens");
        refuse(&at.key("tls").key("skipVerify"), self.tls.skip_verify, ALWAYS_VERIFIED);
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
