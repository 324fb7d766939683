//! `MINIO_NOTIFY_KIND_FIELD[_ID]`. Each variable takes the place of a key, and the block is then checked as a file's is.

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use self::Form::{List, Nanoseconds, Number, Path, Seconds, Switch, Text};
use crate::config::blocks::notify::{Target, check_target};
use crate::config::decode::decode;
use crate::config::document::{Node, Value};
use crate::config::environment::Environment;
use crate::config::error::{ConfigError, Place, Problem};
use crate::config::overlay::Overlay;
use crate::config::rules::At;
use crate::config::values::{Interval, Spelled};

/// The id of the target whose variables have none.
const UNNAMED: &str = "_";

#[derive(Clone, Copy)]
enum Form {
    Text,
    Path,
    Switch,
    Number,
    List,
    Seconds,
    Nanoseconds,
}

/// The variable's own part, and the key.
type Field = (&'static str, &'static str, Form);

const SHARED: &[Field] =
    &[("ENABLE", "enable", Switch), ("QUEUE_DIR", "queueDir", Text), ("QUEUE_LIMIT", "queueLimit", Number)];

#[rustfmt::skip]
fn fields(kind: &str) -> Vec<Field> {
    const LOGIN: &[Field] = &[("USERNAME", "username", Text), ("PASSWORD", "password", Text)];
    const CLIENT: &[Field] = &[("CLIENT_CERT", "clientCert", Path), ("CLIENT_KEY", "clientKey", Path)];
    const TLS: &[Field] = &[("TLS", "tls.enable", Switch), ("TLS_SKIP_VERIFY", "tls.skipVerify", Switch)];
    const SQL: &[Field] = &[
        ("FORMAT", "format", Text), ("TABLE", "table", Text), ("HOST", "host", Text), ("PORT", "port", Text),
        ("USERNAME", "user", Text), ("PASSWORD", "password", Text), ("DATABASE", "database", Text),
    ];
    let own: &[&[Field]] = match kind {
        "amqp" => &[&[
            ("URL", "url", Text), ("EXCHANGE", "exchange", Text), ("EXCHANGE_TYPE", "exchangeType", Text),
            ("ROUTING_KEY", "routingKey", Text), ("DELIVERY_MODE", "deliveryMode", Number),
            ("MANDATORY", "mandatory", Switch), ("IMMEDIATE", "immediate", Switch), ("DURABLE", "durable", Switch),
            ("INTERNAL", "internal", Switch), ("NO_WAIT", "noWait", Switch), ("AUTO_DELETED", "autoDeleted", Switch),
        ]],
        "elasticsearch" => &[LOGIN, &[("FORMAT", "format", Text), ("URL", "url", Text), ("INDEX", "index", Text)]],
        "kafka" => &[TLS, &[
            ("BROKERS", "brokers", List), ("TOPIC", "topic", Text), ("TLS_CLIENT_AUTH", "tls.clientAuth", Number),
            ("SASL", "sasl.enable", Switch), ("SASL_USERNAME", "sasl.username", Text),
            ("SASL_PASSWORD", "sasl.password", Text), ("SASL_MECHANISM", "sasl.mechanism", Text),
            ("CLIENT_TLS_CERT", "clientCert", Path), ("CLIENT_TLS_KEY", "clientKey", Path),
        ]],
        "mqtt" => &[LOGIN, &[
            ("BROKER", "broker", Text), ("TOPIC", "topic", Text), ("QOS", "qos", Number),
            ("RECONNECT_INTERVAL", "reconnectInterval", Nanoseconds),
            ("KEEP_ALIVE_INTERVAL", "keepAliveInterval", Nanoseconds),
        ]],
        "mysql" => &[SQL, &[("DSN_STRING", "dsnString", Text)]],
        "nats" => &[LOGIN, CLIENT, &[
            ("ADDRESS", "address", Text), ("SUBJECT", "subject", Text), ("TOKEN", "token", Text),
            ("TLS", "secure", Switch), ("CERT_AUTHORITY", "caFile", Path), ("PING_INTERVAL", "pingInterval", Seconds),
            ("JETSTREAM", "jetstream", Switch), ("STREAMING", "streaming.enable", Switch),
        ]],
        "nsq" => &[TLS, &[("NSQD_ADDRESS", "nsqdAddress", Text), ("TOPIC", "topic", Text)]],
        "postgresql" => &[SQL, &[("CONNECTION_STRING", "connectionString", Text)]],
        "redis" => &[&[
            ("FORMAT", "format", Text), ("ADDRESS", "address", Text), ("KEY", "key", Text), ("USER", "user", Text),
            ("PASSWORD", "password", Text),
        ]],
        _ => &[CLIENT, &[("ENDPOINT", "endpoint", Text), ("AUTH_TOKEN", "authToken", Text)]],
    };
    [SHARED, &own.concat()].concat()
}

fn variable(kind: &str, field: &str, id: &str) -> String {
    let word = if kind == "postgresql" { "POSTGRES".to_owned() } else { kind.to_ascii_uppercase() };
    format!("MINIO_NOTIFY_{word}_{field}{}", if id == UNNAMED { String::new() } else { format!("_{id}") })
}

/// Of the targets that a variable switches on or off.
pub fn ids(env: &Environment, kind: &str) -> Vec<String> {
    let pattern = variable(kind, "ENABLE[_id]", UNNAMED);
    env.matching(&pattern).map(|(_, id)| if id.is_empty() { UNNAMED } else { id }.to_owned()).collect()
}

/// The file's block, if it has one, with the variables applied.
pub(in crate::config) fn target<T: Target + DeserializeOwned>(
    Overlay { file, env }: Overlay,
    kind: &str,
    id: &str,
) -> Result<T, ConfigError> {
    let fields = fields(kind);
    // What comes from no line of the file is known by its key within the block.
    let blame = |problem: Problem| {
        let own = problem.place.key.rsplit_once(&format!("{kind}.{id}.")).map_or(&*problem.place.key, |(_, own)| own);
        let field = fields.iter().find(|(_, key, _)| *key == own).map_or("ENABLE", |field| field.0);
        match problem.place.line {
            0 => ConfigError::in_variable(&variable(kind, field, id), &problem.message),
            _ => ConfigError::new(problem.in_file(&file.path)),
        }
    };
    let blocks = file.document.get("notify").and_then(|notify| notify.get(kind)).map_or(&[][..], Node::entries);
    let mut block = blocks.iter().find(|(name, _)| name == id).map(|(_, node)| node.clone()).unwrap_or_default();
    for &(field, key, form) in &fields {
        let place = Place { key: key.into(), line: 0 };
        if let Some(value) = read(env, &variable(kind, field, id), form, &place)? {
            block.take_all(key);
            block.put(key, Node { place, value }).map_err(blame)?;
        }
    }
    let target: T = decode(&mut block, &mut Vec::new()).map_err(blame)?;
    let problems = RefCell::default();
    check_target(id, &target, &At::root(&block, &problems));
    let problems: Vec<_> = problems.into_inner().into_iter().flat_map(|problem| blame(problem).0).collect();
    if problems.is_empty() { Ok(target) } else { Err(ConfigError(problems)) }
}

fn read(env: &Environment, name: &str, form: Form, place: &Place) -> Result<Option<Value>, ConfigError> {
    let Some(text) = env.get(name)? else { return Ok(None) };
    let expected = |what: &str| ConfigError::in_variable(name, &format!("expected {what}"));
    let number = |number: Option<u64>, what| number.map(|it| Value::Number(it.into())).ok_or_else(|| expected(what));
    let duration = || Interval::parse(text).map(|it| it.0).or(matches!(text, "0" | "0s").then(Default::default));
    Ok(Some(match form {
        Text => Value::String(text.into()),
        Path => Value::String(std::path::absolute(text).map_err(|_| expected("a path"))?.to_string_lossy().into()),
        Switch => Value::Bool(env.switch(name)? == Some(true)),
        Number => number(text.parse().ok(), "a whole number")?,
        Seconds => number(text.parse().ok().or_else(|| Some(duration()?.as_secs())), "seconds, or a duration")?,
        Nanoseconds => number(duration().and_then(|it| it.as_nanos().try_into().ok()), "a duration such as 10s")?,
        List => {
            let item = |text: &str| Node { place: place.clone(), value: Value::String(text.into()) };
            Value::List(env.list(name)?.into_iter().map(item).collect())
        }
    }))
}
