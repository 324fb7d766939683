//! The features that MinIO's variables can ask for but the server cannot provide yet.
//!
//! Switching one on stops the start, so that nobody relies on a lock, a key or a queue that is not there.

use super::environment::Environment;
use super::error::ConfigError;

/// The whole list. A feature's entry goes when the feature arrives.
fn features() -> Vec<Feature> {
    vec![
        feature("KES").set_by(&["MINIO_KMS_KES_ENDPOINT"]),
        feature("a logger with a client certificate or a queue on disk").set_by(&[
            "MINIO_LOGGER_WEBHOOK_CLIENT_CERT[_id]",
            "MINIO_LOGGER_WEBHOOK_QUEUE_DIR[_id]",
            "MINIO_AUDIT_WEBHOOK_CLIENT_CERT[_id]",
            "MINIO_AUDIT_WEBHOOK_QUEUE_DIR[_id]",
        ]),
        feature("named OpenID providers").set_by(&["MINIO_IDENTITY_OPENID_CONFIG_URL_<id>"]),
        feature("one policy for all of a provider's users").set_by(&["MINIO_IDENTITY_OPENID_ROLE_POLICY"]),
        feature("LDAP without verified TLS from the first byte")
            .switch("MINIO_IDENTITY_LDAP_SERVER_INSECURE")
            .switch("MINIO_IDENTITY_LDAP_SERVER_STARTTLS")
            .switch("MINIO_IDENTITY_LDAP_TLS_SKIP_VERIFY"),
        feature("NATS with a credentials file, an NKey, or TLS that is unverified or comes first")
            .set_by(&["MINIO_NOTIFY_NATS_USER_CREDENTIALS[_id]", "MINIO_NOTIFY_NATS_NKEY_SEED[_id]"])
            .switch("MINIO_NOTIFY_NATS_TLS_SKIP_VERIFY[_id]")
            .switch("MINIO_NOTIFY_NATS_TLS_HANDSHAKE_FIRST[_id]"),
        feature("a TLS key with a password").set_by(&["MINIO_CERT_PASSWD"]),
        feature("MinIO's YAML config").set_by(&["MINIO_CONFIG"]),
    ]
}

pub fn refuse(env: &Environment) -> Result<(), ConfigError> {
    let mut refusals = Vec::new();
    for feature in features() {
        let refusal = format!("this release of stowd does not support {} yet", feature.key);
        for variable in feature.variables_on(env)? {
            refusals.extend(ConfigError::in_variable(variable, &format!("{refusal}; unset the variable")).0);
        }
    }
    if refusals.is_empty() { Ok(()) } else { Err(ConfigError(refusals)) }
}

struct Feature {
    key: &'static str,
    /// Variables that hold on or off.
    switches: Vec<String>,
    /// Variables that switch the feature on by having any value.
    settings: &'static [&'static str],
}

fn feature(key: &'static str) -> Feature {
    Feature { key, switches: Vec::new(), settings: &[] }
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
