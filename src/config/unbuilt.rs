//! The features that a config can describe but the server cannot provide yet.
//!
//! Switching one on stops the start, so that nobody relies on a lock, a key or a queue that is not there.

use super::blocks::Config;
use super::environment::Environment;
use super::error::ConfigError;
use super::file::ConfigFile;
use super::rules::Text;

/// The whole list. A feature's entry goes when the feature arrives.
fn features(config: &Config) -> Vec<Feature> {
    let mut features = vec![
        block("KES", false).set_by(&["MINIO_KMS_KES_ENDPOINT"]),
        block("automatic encryption", false).switch("MINIO_SSE_AUTO_ENCRYPTION").switch("MINIO_KMS_AUTO_ENCRYPTION"),
        block("a logger with a client certificate or a queue on disk", false).set_by(&[
            "MINIO_LOGGER_WEBHOOK_CLIENT_CERT[_id]",
            "MINIO_LOGGER_WEBHOOK_QUEUE_DIR[_id]",
            "MINIO_AUDIT_WEBHOOK_CLIENT_CERT[_id]",
            "MINIO_AUDIT_WEBHOOK_QUEUE_DIR[_id]",
        ]),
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
    for feature in features(&file.config) {
        let refusal = format!("this release of stowd does not support {} yet", feature.key);
        for variable in feature.variables_on(env)? {
            refusals.extend(ConfigError::in_variable(variable, &format!("{refusal}; unset the variable")).0);
        }
        if feature.is_in_file {
            let in_file = file.check(|root| root.key(feature.key).report(format!("{refusal}; remove or disable it")));
            refusals.extend(in_file.err().into_iter().flat_map(|error| error.0));
        }
    }
    if refusals.is_empty() { Ok(()) } else { Err(ConfigError(refusals)) }
}

struct Feature {
    key: &'static str,
    is_in_file: bool,
    /// Variables that hold on or off.
    switches: Vec<String>,
    /// Variables that switch the feature on by having any value.
    settings: &'static [&'static str],
}

fn block(key: &'static str, is_in_file: bool) -> Feature {
    Feature { key, is_in_file, switches: Vec::new(), settings: &[] }
}

impl Feature {
    fn switch(mut self, variable: &str) -> Self {
        self.switches.push(variable.to_owned());
        self
    }

    fn set_by(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    fn variables_on<'e>(&'e self, env: &'e Environment) -> Result<Vec<&'e str>, ConfigError> {
        let set = self.settings.iter().flat_map(|pattern| env.matching(pattern));
        let mut on: Vec<_> = set.map(|(variable, _)| variable).collect();
        for (variable, _) in self.switches.iter().flat_map(|pattern| env.matching(pattern)) {
            on.extend((env.switch(variable)? == Some(true)).then_some(variable));
        }
        Ok(on)
    }
}
