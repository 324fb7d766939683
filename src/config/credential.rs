//! Finds the root credential. Both halves come from the environment, or both from the file; there is no default.

use std::path::Path;

use jiff::Timestamp;

use super::environment::Environment;
use super::error::ConfigError;
use super::file::ConfigFile;
use super::rules::{At, Text};
use super::secret::{Secret, SecretSource};

#[derive(Clone, Debug)]
pub struct Credential {
    pub access_key: String,
    pub secret_key: Secret,
    pub expires: Option<Timestamp>,
}

/// The access key or the secret key.
struct Half {
    key: &'static str,
    /// In order of precedence. Each also has a form that ends in `_FILE`.
    variables: [&'static str; 3],
    min_length: usize,
}

const USER: Half =
    Half { key: "accessKey", variables: ["STOWD_ROOT_USER", "MINIO_ROOT_USER", "MINIO_ACCESS_KEY"], min_length: 3 };

const PASSWORD: Half = Half {
    key: "secretKey",
    variables: ["STOWD_ROOT_PASSWORD", "MINIO_ROOT_PASSWORD", "MINIO_SECRET_KEY"],
    min_length: 8,
};

/// A half that the environment gives.
struct Given {
    variable: String,
    /// The position in `Half::variables`.
    rank: usize,
    value: Secret,
}

pub fn resolve(file: &ConfigFile, env: &Environment, now: Timestamp) -> Result<Option<Credential>, ConfigError> {
    let alone = |given: Given, missing: &Half| {
        let message = format!("set without {}; set both or neither", missing.variables[given.rank]);
        Err(ConfigError::in_variable(&given.variable, &message))
    };
    match (USER.given_in(env)?, PASSWORD.given_in(env)?) {
        (Some(user), Some(password)) => Ok(Some(Credential {
            access_key: user.value.expose().to_owned(),
            secret_key: password.value,
            expires: None,
        })),
        (Some(user), None) => alone(user, &PASSWORD),
        (None, Some(password)) => alone(password, &USER),
        (None, None) => from_file(file, env, now),
    }
}

fn from_file(file: &ConfigFile, env: &Environment, now: Timestamp) -> Result<Option<Credential>, ConfigError> {
    let block = &file.config.credential;
    if !block.access_key.is_set() && !block.secret_key.is_set() {
        return Ok(None);
    }
    file.check(|root| {
        let at = root.key("credential");
        let expires = block.expiration.0;
        at.key("status").expect(matches!(block.status.as_str(), "enabled" | ""), r#""enabled" or """#);
        at.key("expiration").expect(
            expires.is_none_or(|time| time > now),
            "a time in the future, but the credential has expired; without this key it never expires",
        );
        Some(Credential { expires, ..read_pair(&at, [&block.access_key, &block.secret_key], file, env)? })
    })
}

/// Reads an `accessKey` and a `secretKey`, and reports what is wrong with either.
pub(super) fn read_pair(
    at: &At,
    [user, password]: [&SecretSource; 2],
    file: &ConfigFile,
    env: &Environment,
) -> Option<Credential> {
    let read = |half: &Half, source| {
        half.read(source, file.folder(), env).map_err(|message| at.key(half.key).report(message)).ok()
    };
    let (user, password) = (read(&USER, user), read(&PASSWORD, password));
    Some(Credential { access_key: user?.expose().to_owned(), secret_key: password?, expires: None })
}

impl Half {
    fn read(&self, source: &SecretSource, folder: &Path, env: &Environment) -> Result<Secret, String> {
        let value = source.read(folder, env)?;
        if value.expose().len() < self.min_length {
            return Err(format!("expected at least {} characters", self.min_length));
        }
        if value.expose().contains(char::is_control) {
            return Err("expected one line of text, with no control characters".to_owned());
        }
        Ok(value)
    }

    fn given_in(&self, env: &Environment) -> Result<Option<Given>, ConfigError> {
        for (rank, name) in self.variables.into_iter().enumerate() {
            let file_name = format!("{name}_FILE");
            let (variable, source) = match (env.get(name)?, env.get(&file_name)?) {
                (None, None) => continue,
                (Some(_), None) => (name.to_owned(), SecretSource::Env(name.to_owned())),
                (None, Some(path)) => (file_name, SecretSource::File(path.into())),
                (Some(_), Some(_)) => {
                    return Err(ConfigError::in_variable(name, &format!("{file_name} is set too; set only one")));
                }
            };
            let value = self.read(&source, Path::new(""), env);
            let value = value.map_err(|message| ConfigError::in_variable(&variable, &message))?;
            return Ok(Some(Given { variable, rank, value }));
        }
        Ok(None)
    }
}
