//! The ways in which MinIO's deployments are configured that have no key in the file.

pub mod buckets;
pub mod command;
mod env_file;
pub mod notify;

use super::environment::Environment;
use super::error::ConfigError;

/// Whether MinIO's routes for metrics need no token.
pub fn has_public_metrics(env: &Environment, warnings: &mut Vec<String>) -> Result<bool, ConfigError> {
    const NAME: &str = "MINIO_PROMETHEUS_AUTH_TYPE";
    match env.get(NAME)?.map(str::to_ascii_lowercase).as_deref() {
        None | Some("jwt") => Ok(false),
        Some("public") => {
            warnings.push(format!("environment variable {NAME}: anyone can read the metrics, which name buckets"));
            Ok(true)
        }
        Some(_) => Err(ConfigError::in_variable(NAME, "expected jwt or public")),
    }
}

/// The warning for MinIO's variables that nothing has read.
pub fn without_effect(env: &Environment) -> Option<String> {
    // A unit expands the first itself, stowd never looks for updates, and Kubernetes sets the rest for each service.
    let is_no_setting = |name: &str| {
        name == "MINIO_OPTS"
            || name.starts_with("MINIO_UPDATE")
            || ["_SERVICE_HOST", "_SERVICE_PORT", "_TCP"].iter().any(|part| name.contains(part))
            || env.peek(name).is_some_and(|value| value.as_encoded_bytes().starts_with(b"tcp://"))
    };
    let names: Vec<_> = env.unread().into_iter().filter(|it| it.starts_with("MINIO_") && !is_no_setting(it)).collect();
    (!names.is_empty()).then(|| format!("these environment variables have no effect: {}", names.join(", ")))
}
