//! Secrets, which cannot be printed or serialised, and the three ways in which a config gives one.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Unexpected, Visitor};

use super::environment::Environment;
use super::text;

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Where a secret is. It is read only when its block is in use, so an unused block may name a file that is not there.
#[derive(Clone, Debug)]
pub enum SecretSource {
    Literal(Secret),
    File(PathBuf),
    Env(String),
}

impl SecretSource {
    /// The text of one that has been read, as all in the settings have. Any other is empty.
    pub fn expose(&self) -> &str {
        if let Self::Literal(secret) = self { secret.expose() } else { "" }
    }

    /// Fetches the secret, with a relative file taken from `folder`.
    pub fn read(&self, folder: &Path, env: &Environment) -> Result<Secret, String> {
        match self {
            Self::Literal(secret) => Ok(secret.clone()),
            Self::File(path) => {
                let path = folder.join(path);
                let text = text::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                Ok(Secret::new(text.trim_end_matches(['\r', '\n']).to_owned()))
            }
            Self::Env(name) => match env.get(name).map_err(|error| error.to_string())? {
                Some(value) => Ok(Secret::new(value.to_owned())),
                None => Err(format!("the environment variable {name} is not set")),
            },
        }
    }
}

impl Default for SecretSource {
    fn default() -> Self {
        Self::Literal(Secret::new(String::new()))
    }
}

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SourceVisitor)
    }
}

struct SourceVisitor;

impl<'de> Visitor<'de> for SourceVisitor {
    type Value = SecretSource;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a string, {"file": PATH} or {"env": NAME}"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<SecretSource, E> {
        Ok(SecretSource::Literal(Secret::new(text.to_owned())))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SecretSource, A::Error> {
        let only = match (map.next_entry::<String, String>()?, map.next_key::<String>()?) {
            (Some((key, value)), None) if !value.is_empty() => Some((key.to_ascii_lowercase(), value)),
            _ => None,
        };
        match only {
            Some((key, path)) if key == "file" => Ok(SecretSource::File(path.into())),
            Some((key, name)) if key == "env" => Ok(SecretSource::Env(name)),
            _ => Err(de::Error::invalid_value(Unexpected::Map, &self)),
        }
    }
}

impl JsonSchema for SecretSource {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "The value itself, or the one file or environment variable that holds it.",
            "type": ["string", "object"],
            "properties": {"file": {"type": "string"}, "env": {"type": "string"}},
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}
