//! Reads the zip of MinIO's identities, within limits.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::iam::{Error, Result};
use crate::minio::admin::request::read_json;

/// 100,000 users with a service account each take about 10 MiB, and 50 MiB unzipped.
pub const ZIP_BYTES: usize = 32 << 20;
const UNZIPPED_BYTES: u64 = 128 << 20;

pub struct Export {
    pub policies: BTreeMap<String, Value>,
    pub users: BTreeMap<String, User>,
    pub groups: BTreeMap<String, Group>,
    pub keys: BTreeMap<String, Key>,
    pub user_policies: BTreeMap<String, Mapping>,
    pub group_policies: BTreeMap<String, Mapping>,
    /// Of LDAP's and OpenID's users.
    pub login_policies: BTreeMap<String, Mapping>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub secret_key: String,
    pub status: String,
}

#[derive(Deserialize)]
pub struct Group {
    pub status: String,
    pub members: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub parent: String,
    pub secret_key: String,
    pub status: String,
    pub claims: Option<Map<String, Value>>,
    #[serde(default)]
    pub session_policy: Value,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub expiration: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Mapping {
    /// Names, with commas between them.
    pub policy: String,
}

struct Files<'z> {
    archive: ZipArchive<Cursor<&'z [u8]>>,
    room: u64,
    found: usize,
}

impl Export {
    pub fn read(zip: &[u8]) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(zip))
            .map_err(|error| Error::invalid(format_args!("The export is not a zip: {error}.")))?;
        let mut files = Files { archive, room: UNZIPPED_BYTES, found: 0 };
        let export = Self {
            policies: files.read("policies")?,
            users: files.read("users")?,
            groups: files.read("groups")?,
            keys: files.read("svcaccts")?,
            user_policies: files.read("user_mappings")?,
            group_policies: files.read("group_mappings")?,
            login_policies: files.read("stsuser_mappings")?,
        };
        if files.found == 0 {
            return Err(Error::invalid("The zip has none of the files that `mc admin cluster iam export` writes."));
        }
        Ok(export)
    }
}

impl Files<'_> {
    fn read<T: DeserializeOwned>(&mut self, name: &str) -> Result<BTreeMap<String, T>> {
        let (name, mut bytes) = (format!("iam-assets/{name}.json"), Vec::new());
        let damaged =
            |error: &dyn std::error::Error| Error::invalid(format_args!("{name} cannot be unzipped: {error}."));
        match self.archive.by_name(&name) {
            Ok(file) => file.take(self.room + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?,
            Err(ZipError::FileNotFound) => return Ok(BTreeMap::new()),
            Err(error) => return Err(damaged(&error)),
        };
        let too_large =
            || Error::invalid(format_args!("The export has more than {UNZIPPED_BYTES} bytes when it is unzipped."));
        (self.room, self.found) = (self.room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?, self.found + 1);
        read_json::<Option<_>>(&name, &bytes).map(Option::unwrap_or_default)
    }
}

/// A policy's text, the same for each export of it. MinIO writes its sets in any order, and no statements as `null`.
pub fn document(policy: &Value) -> String {
    fn sort(value: &mut Value) {
        match value {
            Value::Array(entries) if entries.iter().all(Value::is_string) => {
                entries.sort_by(|a, b| a.as_str().cmp(&b.as_str()))
            }
            Value::Array(entries) => entries.iter_mut().for_each(sort),
            Value::Object(fields) => fields.values_mut().for_each(sort),
            _ => {}
        }
    }
    let mut policy = policy.clone();
    sort(&mut policy);
    if let Some(statements) = policy.get_mut("Statement").filter(|statements| statements.is_null()) {
        *statements = Value::Array(Vec::new());
    }
    policy.to_string()
}
