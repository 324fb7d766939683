//! Brings a document of any supported version up to the current one.
//!
//! A setting that was in effect either keeps its meaning or gets a warning by name.

use super::decode::decode;
use super::document::{Node, Value};
use super::error::Problem;
use super::values::BoolFlag;

const OLDEST: u32 = 2;
pub const CURRENT: u32 = 34;

type Step = fn(&mut Upgrade) -> Result<(), Problem>;

/// The step that leads to each version. Versions that are not listed only added optional keys.
const STEPS: &[(u32, Step)] = &[
    (3, rename_credentials),
    (4, remove_address_and_backend),
    (6, move_queues_to_notify),
    (10, remove_syslog_logger),
    (16, remove_log_level),
    (17, add_table_formats),
    (21, remove_file_logger),
    (25, remove_usage),
    (29, remove_browser_and_domain),
    (33, remove_streaming_client_id),
    (34, add_own_keys),
];

/// The keys that version 34 adds. An older file has no such keys, so there they must not take effect.
const NEW_IN_34: &[&str] = &[
    "address",
    "adminAddress",
    "backup",
    "console",
    "consoleUrl",
    "cors",
    "domains",
    "events",
    "kms.defaultKey",
    "kms.keys",
    "kms.vault.caFile",
    "kms.vault.mount",
    "kms.vault.namespace",
    "kms.vault.otherKeys",
    "ldapserverconfig.caFile",
    "ldapserverconfig.groupPolicies",
    "ldapserverconfig.userPolicies",
    "limits",
    "logger.console.format",
    "logger.console.level",
    "logger.traces",
    "metadata",
    "notify.*.*.caFile",
    "notify.*.*.clientCert",
    "notify.*.*.clientKey",
    "notify.*.*.record",
    "notify.elasticsearch.*.password",
    "notify.elasticsearch.*.username",
    "notify.kafka.*.sasl.mechanism",
    "notify.nats.*.jetstream",
    "notify.nsq.*.authSecret",
    "notify.redis.*.secure",
    "notify.redis.*.user",
    "notify.webhook.*.authToken",
    "notify.webhook.*.hmacSecret",
    "openid.algorithms",
    "openid.audiences",
    "openid.bearerTokenFile",
    "openid.caFile",
    "openid.claimPolicies",
    "openid.clientSecret",
    "openid.discoveryUrl",
    "openid.issuer",
    "openid.policyClaim",
    "openid.scopes",
    "policy.opa.caFile",
    "pools",
    "provision",
    "rateLimits",
    "publicUrl",
    "remoteTargets",
    "rootAccess",
    "scrub",
    "site",
    "sse",
    "storageclass.classes",
    "tls",
    "trustedProxies",
    "uploads",
];

const LOGGER_IS_GONE: &str = "this logger is switched on, but is ignored: stowd logs to the console only";

struct Upgrade<'a> {
    root: &'a mut Node,
    warnings: &'a mut Vec<Problem>,
    /// Settings that some version removed and version 34 has again, by their new key.
    returning: Vec<(&'static str, Node)>,
}

/// Upgrades `root` in place, and returns the version that it had.
pub fn upgrade(root: &mut Node, warnings: &mut Vec<Problem>) -> Result<u32, Problem> {
    let version = version_of(root)?;
    let mut upgrade = Upgrade { root, warnings, returning: Vec::new() };
    for (_, step) in STEPS.iter().filter(|(to, _)| *to > version) {
        step(&mut upgrade)?;
    }
    for node in root.select("version") {
        node.value = Value::String(CURRENT.to_string());
    }
    Ok(version)
}

fn version_of(root: &Node) -> Result<u32, Problem> {
    let expected = format!("expected a string from \"{OLDEST}\" to \"{CURRENT}\"");
    let Some(node) = root.get("version") else {
        return Err(root.place.child("version", root.place.line).problem(format!("missing; {expected}")));
    };
    let message = match (&node.value, node.as_str().and_then(|text| text.parse::<u32>().ok())) {
        (_, Some(version @ OLDEST..=CURRENT)) => return Ok(version),
        (_, Some(1)) => {
            format!("version 1 cannot be upgraded; put its keys under \"credential\" in a new file; {expected}")
        }
        (_, Some(version)) if version > CURRENT => {
            format!("version {version} is newer than this stowd can read; {expected}")
        }
        (Value::Number(number), _) => format!("{expected}, found the number {number}; put it in double quotes"),
        _ => expected,
    };
    Err(node.place.problem(message))
}

impl Upgrade<'_> {
    fn rename(&mut self, from: &str, to: &str) -> Result<(), Problem> {
        self.root.take(from)?.map_or(Ok(()), |node| self.root.put(to, node))
    }

    /// Removes a key, with a warning if it was in use.
    fn retire(&mut self, path: &str, in_use: fn(&Node) -> bool, warning: &str) -> Result<(), Problem> {
        self.warnings.extend(self.root.take(path)?.filter(in_use).map(|node| node.place.problem(warning)));
        Ok(())
    }
}

fn is_set(node: &Node) -> bool {
    !node.is_blank()
}

fn is_enabled(node: &Node) -> bool {
    node.get("enable").is_some_and(is_set)
}

fn rename_credentials(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.rename("credentials.region", "region")?;
    upgrade.rename("credentials.accessKeyId", "credentials.accessKey")?;
    upgrade.rename("credentials.secretAccessKey", "credentials.secretKey")?;
    upgrade.rename("credentials", "credential")?;
    ["mongoLogger", "syslogLogger", "fileLogger"].iter().try_for_each(|key| upgrade.retire(key, is_set, LOGGER_IS_GONE))
}

fn remove_address_and_backend(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.returning.extend(upgrade.root.take("address")?.filter(is_set).map(|node| ("address", node)));
    upgrade.retire("backend", is_set, "ignored: objects are stored in the folder given by --data")
}

fn move_queues_to_notify(upgrade: &mut Upgrade) -> Result<(), Problem> {
    for kind in ["amqp", "elasticsearch", "redis"] {
        upgrade.root.take(&format!("logger.{kind}.level"))?;
        upgrade.rename(&format!("logger.{kind}"), &format!("notify.{kind}.1"))?;
    }
    Ok(())
}

fn remove_syslog_logger(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.retire("logger.syslog", is_enabled, LOGGER_IS_GONE)
}

fn remove_log_level(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.retire("logger.console.level", is_set, "ignored; a version 34 file can set stowd's own levels here")
}

fn add_table_formats(upgrade: &mut Upgrade) -> Result<(), Problem> {
    for kind in ["elasticsearch", "redis", "postgresql", "mysql"] {
        for target in upgrade.root.select(&format!("notify.{kind}.*")) {
            if target.get("format").is_none() {
                let place = target.place.child("format", target.place.line);
                target.put("format", Node { place, value: Value::String("namespace".to_owned()) })?;
            }
        }
    }
    Ok(())
}

/// Version 21 had no logger at all. The console's switch is kept, under the name that version 27 gave it.
fn remove_file_logger(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.retire("logger.file", is_enabled, LOGGER_IS_GONE)?;
    upgrade.rename("logger.console.enable", "logger.console.enabled")
}

fn remove_usage(upgrade: &mut Upgrade) -> Result<(), Problem> {
    upgrade.retire("usage", is_set, "ignored: stowd does not scan for disk usage")
}

fn remove_browser_and_domain(upgrade: &mut Upgrade) -> Result<(), Problem> {
    if let Some(mut browser) = upgrade.root.take("browser")?
        && decode::<Option<BoolFlag>>(&mut browser, upgrade.warnings)?.is_some()
    {
        upgrade.warnings.push(browser.place.problem("ignored: the key `console` switches the web console"));
    }
    if let Some(domain) = upgrade.root.take("domain")?.filter(is_set) {
        upgrade.returning.push(("domains", Node { place: domain.place.clone(), value: Value::List(vec![domain]) }));
    }
    Ok(())
}

fn remove_streaming_client_id(upgrade: &mut Upgrade) -> Result<(), Problem> {
    for streaming in upgrade.root.select("notify.nats.*.streaming") {
        let in_use = streaming.take("clientID")?.filter(|id| is_set(id) && is_enabled(streaming));
        upgrade.warnings.extend(in_use.map(|id| id.place.problem("ignored: version 33 removed this key")));
    }
    Ok(())
}

fn add_own_keys(upgrade: &mut Upgrade) -> Result<(), Problem> {
    for key in NEW_IN_34 {
        let taken = upgrade.root.take_all(key).into_iter();
        upgrade.warnings.extend(taken.map(|node| node.place.problem("ignored: this key needs \"version\": \"34\"")));
    }
    upgrade.returning.drain(..).try_for_each(|(key, node)| upgrade.root.put(key, node))
}
