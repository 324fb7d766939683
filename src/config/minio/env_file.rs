//! Variables that point to files: `MINIO_CONFIG_ENV_FILE`, and the secrets of a container.

use std::path::Path;

use crate::config::environment::Environment;
use crate::config::error::ConfigError;
use crate::config::text;

const ENV_FILE: &str = "MINIO_CONFIG_ENV_FILE";
const CONTAINER_SECRETS: &str = "/run/secrets";

/// With the values that MinIO's image gives them, whether or not there is such a file.
const FILES: [(&str, &str); 6] = [
    ("MINIO_ROOT_USER_FILE", "access_key"),
    ("MINIO_ROOT_PASSWORD_FILE", "secret_key"),
    ("MINIO_ACCESS_KEY_FILE", "access_key"),
    ("MINIO_SECRET_KEY_FILE", "secret_key"),
    ("MINIO_KMS_SECRET_KEY_FILE", "kms_master_key"),
    (ENV_FILE, "config.env"),
];

impl Environment {
    /// That of the process, and over it the file that it names.
    pub fn of_server() -> Result<Self, ConfigError> {
        let mut env = Self::from_process();
        for (name, in_image) in FILES {
            let Some(value) = env.peek(name) else { continue };
            let mounted = Path::new(CONTAINER_SECRETS).join(value);
            if mounted.is_file() {
                env.set(name, mounted.into());
            } else if value == in_image && !Path::new(value).exists() {
                env.set(name, "".into());
            }
        }
        let Some(path) = env.get(ENV_FILE)?.map(String::from) else { return Ok(env) };
        let fail = |message: String| ConfigError::in_variable(ENV_FILE, &message);
        let text = text::read(Path::new(&path)).map_err(|error| fail(format!("cannot read {path}: {error}")))?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                let malformed = || fail(format!("{path}, line {number}: expected NAME=VALUE"));
                let (name, value) = assignment(line).ok_or_else(malformed)?;
                env.set(name, value.into());
            }
        }
        Ok(env)
    }
}

/// As in MinIO, one pair of quotes is taken off, and nothing is expanded.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).trim_start().split_once('=')?;
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    (!name.is_empty() && !name.contains(char::is_whitespace)).then_some((name, unquoted.unwrap_or(value)))
}
