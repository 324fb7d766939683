//! The features that a config can describe but the server cannot provide yet.
//!
//! Switching one on stops the start, so that nobody relies on a lock, a key or a queue that is not there.

use super::blocks::Config;
use super::blocks::logger::enabled_ids;
use super::environment::Environment;
use super::error::ConfigError;
use super::file::ConfigFile;
use super::rules::Text;

/// The whole list. A feature's entry goes when the feature arrives.
fn features(config: &Config) -> Vec<Feature<'_>> {
    let logger = &config.logger;
    let mut features = vec![
        block("KES", false).set_by(&["MINIO_KMS_KES_ENDPOINT"]),
        block("automatic encryption", false).switch("MINIO_SSE_AUTO_ENCRYPTION").switch("MINIO_KMS_AUTO_ENCRYPTION"),
        targets("logger.http", enabled_ids(&logger.http))
            .switch("MINIO_LOGGER_WEBHOOK_ENABLE[_id]")
            .set_by(&["MINIO_LOGGER_HTTP_ENDPOINT[_id]"]),
        targets("logger.audit", enabled_ids(&logger.audit))
            .switch("MINIO_AUDIT_WEBHOOK_ENABLE[_id]")
            .set_by(&["MINIO_AUDIT_LOGGER_HTTP_ENDPOINT[_id]"]),
        block("named OpenID providers", false).set_by(&["MINIO_IDENTITY_OPENID_CONFIG_URL_<id>"]),
        block("one policy for all of a provider's users", false).set_by(&["MINIO_IDENTITY_OPENID_ROLE_POLICY"]),
        block("finding LDAP users by a search", false).set_by(&[
            "MINIO_IDENTITY_LDAP_LOOKUP_BIND_DN",
            "MINIO_IDENTITY_LDAP_LOOKUP_BIND_PASSWORD",
            "MINIO_IDENTITY_LDAP_USER_DN_SEARCH_BASE_DN",
            "MINIO_IDENTITY_LDAP_USER_DN_SEARCH_FILTER",
        ]),
        block("LDAP without verified TLS from the first byte", false)
            .switch("MINIO_IDENTITY_LDAP_SERVER_INSECURE")
            .switch("MINIO_IDENTITY_LDAP_SERVER_STARTTLS")
            .switch("MINIO_IDENTITY_LDAP_TLS_SKIP_VERIFY"),
        block("adminAddress", config.admin_address.is_some()),
        block("publicUrl", config.public_url.is_set()),
    ];
    let kinds = ["AMQP", "ELASTICSEARCH", "KAFKA", "MQTT", "MYSQL", "NATS", "NSQ", "POSTGRES", "REDIS", "WEBHOOK"];
    let from_variables = block("notification targets outside the config file", false);
    features.push(
        kinds.iter().fold(from_variables, |feature, kind| feature.switch(&format!("MINIO_NOTIFY_{kind}_ENABLE[_id]"))),
    );
    features
}

pub fn refuse(file: &ConfigFile, env: &Environment) -> Result<(), ConfigError> {
    let mut refusals = Vec::new();
    for mut feature in features(&file.config) {
        let refusal = format!("this release of stowd does not support {} yet", feature.key);
        for variable in feature.apply(env)? {
            refusals.extend(ConfigError::in_variable(&variable, &format!("{refusal}; unset the variable")).0);
        }
        let in_file = file.check(|root| {
            for id in &feature.ids {
                let path = feature.key.split('.').chain(Some(*id).filter(|id| !id.is_empty()));
                path.fold(root.clone(), |at, key| at.key(key)).report(format!("{refusal}; remove or disable it"));
            }
        });
        refusals.extend(in_file.err().into_iter().flat_map(|error| error.0));
    }
    if refusals.is_empty() { Ok(()) } else { Err(ConfigError(refusals)) }
}

struct Feature<'a> {
    key: String,
    /// The targets that the file switches on. A block without targets counts as one with an empty id.
    ids: Vec<&'a str>,
    /// Variables that hold on or off.
    switches: Vec<String>,
    /// Variables that switch the feature on by having any value.
    settings: &'static [&'static str],
}

fn block(key: &str, on: bool) -> Feature<'static> {
    targets(key, if on { vec![""] } else { Vec::new() })
}

fn targets<'a>(key: &str, ids: Vec<&'a str>) -> Feature<'a> {
    Feature { key: key.to_owned(), ids, switches: Vec::new(), settings: &[] }
}

impl Feature<'_> {
    fn switch(mut self, variable: &str) -> Self {
        self.switches.push(variable.to_owned());
        self
    }

    fn set_by(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    /// Forgets the targets that the environment switches off, and returns the variables that switch something on.
    fn apply(&mut self, env: &Environment) -> Result<Vec<String>, ConfigError> {
        let set = self.settings.iter().flat_map(|pattern| env.matching(pattern));
        let mut on: Vec<_> = set.map(|(variable, _)| variable.to_owned()).collect();
        for (variable, id) in self.switches.iter().flat_map(|pattern| env.matching(pattern)) {
            if env.switch(variable)? == Some(true) {
                on.push(variable.to_owned());
            } else {
                self.ids.retain(|enabled| *enabled != id);
            }
        }
        Ok(on)
    }
}
