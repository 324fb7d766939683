//! A config as a JSON tree, to show and to compare with another. Of a secret it holds only a digest, and shows nothing.
//!
//! The schema says where the secrets are, so a new one is hidden by its type alone.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::blocks::Config;
use super::environment::Environment;
use super::file::ConfigFile;
use super::secret::SecretSource;
use super::settings::Settings;
use super::upgrade::CURRENT;

const HIDDEN: &str = "<hidden>";
/// Starts a string that stands for a secret.
const DIGEST: char = '\0';

#[derive(Clone)]
pub struct Outline(Value);

/// A key with its parents. A name that the user chose can hold dots.
pub type KeyPath = Vec<String>;

impl Outline {
    pub(super) fn new(file: &ConfigFile, env: &Environment, settings: &Settings) -> Self {
        let (mut tree, schema) = (file.document.to_json(), schemars::schema_for!(Config).to_value());
        let read = |source: SecretSource| match &source {
            // One that is not in use may be missing, and a pipe can be read only once.
            SecretSource::File(path) if !file.folder().join(path).is_file() => None,
            _ => source.read(file.folder(), env).ok(),
        };
        each_secret(&mut tree, &schema, &schema["$defs"], &|secret| {
            let text = SecretSource::deserialize(&*secret).ok().and_then(read);
            *secret = digest(text.map_or_else(|| secret.to_string(), |text| text.expose().into()).as_bytes());
        });
        let mut outline = Self(tree);
        outline.set(&["$schema"], None);
        outline.set(&["version"], Some(CURRENT.to_string().into()));
        outline.take_overrides(settings);
        outline
    }

    /// What the environment or a flag commonly sets.
    fn take_overrides(&mut self, settings: &Settings) {
        self.set(&["address"], Some(json!(settings.address)));
        self.set(&["region"], settings.region.as_ref().map(|region| json!(region)));
        self.set(&["domains"], (!settings.domains.is_empty()).then(|| json!(settings.domains)));
        self.set(&["worm"], settings.worm.then(|| json!("on")));
        self.set(&["console"], (!settings.has_console).then_some(json!(false)));
        self.set(&["publicUrl"], settings.public_url.as_ref().map(|url| json!(url)));
        self.set(&["consoleUrl"], settings.console_url.as_ref().map(|url| json!(url)));
        if let Some(root) = &settings.credential {
            self.set(&["credential", "accessKey"], Some(digest(root.access_key.as_bytes())));
            self.set(&["credential", "secretKey"], Some(digest(root.secret_key.expose().as_bytes())));
        }
        for (name, key) in &settings.kms.keys {
            self.set(&["kms", "keys", name], Some(digest(key.expose())));
        }
        for name in settings.buckets.keys() {
            let path = ["provision", "buckets", name];
            self.set(&path, Some(self.get(&path).cloned().unwrap_or(json!({}))));
        }
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Value> {
        path.iter().try_fold(&self.0, |parent, key| parent.get(key.as_ref())).filter(|value| !value.is_null())
    }

    fn set(&mut self, path: &[&str], value: Option<Value>) {
        let Some((last, parents)) = path.split_last() else { return };
        if value.is_none() && self.get(path).is_none() {
            return;
        }
        let parent = parents.iter().fold(&mut self.0, |parent, key| &mut parent[key]);
        match value {
            Some(value) => parent[last] = value,
            None => _ = parent.as_object_mut().map(|entries| entries.shift_remove(*last)),
        }
    }

    /// Makes one key what it is in `other`.
    pub fn take_from(&mut self, other: &Self, path: &[&str]) {
        self.set(path, other.get(path).cloned());
    }

    /// The innermost keys that differ.
    pub fn differences(&self, other: &Self) -> Vec<KeyPath> {
        let mut found = Vec::new();
        compare(&self.0, &other.0, &[], &mut found);
        found
    }

    pub fn shown(&self) -> Value {
        let mut tree = self.0.clone();
        // An ARN in a policy can look like an address with a password.
        tree.as_object_mut().into_iter().flatten().for_each(|(key, block)| hide(block, key != "provision"));
        tree
    }
}

fn digest(secret: &[u8]) -> Value {
    if secret.is_empty() { "".into() } else { format!("{DIGEST}{}", hex::encode(Sha256::digest(secret))).into() }
}

fn each_secret(value: &mut Value, schema: &Value, types: &Value, visit: &dyn Fn(&mut Value)) {
    match schema["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/")) {
        _ if value.is_null() || schema.is_null() => return,
        Some("Secret") => return visit(value),
        Some(name) => each_secret(value, &types[name], types, visit),
        None => {}
    }
    for variant in ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        each_secret(value, variant, types, visit);
    }
    for (key, entry) in value.as_object_mut().into_iter().flatten() {
        each_secret(entry, schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]), types, visit);
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| each_secret(item, &schema["items"], types, visit));
}

fn compare(old: &Value, new: &Value, path: &[String], found: &mut Vec<KeyPath>) {
    let blocks = [old, new].into_iter().filter_map(Value::as_object);
    let keys: BTreeSet<_> = blocks.flat_map(|entries| entries.keys()).collect();
    // An empty block says nothing, but an empty entry with a chosen name is a setting.
    let is_blank = |value: &Value| value.is_null() || (path.len() < 3 && *value == json!({}));
    if keys.is_empty() && old != new && !(is_blank(old) && is_blank(new)) {
        found.push(path.to_vec());
    }
    for key in keys {
        compare(&old[key], &new[key], &[path, std::slice::from_ref(key)].concat(), found);
    }
}

fn hide(value: &mut Value, has_addresses: bool) {
    match value {
        Value::String(text) if text.starts_with(DIGEST) => *text = HIDDEN.into(),
        // A key that is no secret by its type may still have been given an address with a login.
        Value::String(text) if has_addresses => {
            if let Some(end) = text.rfind('@').filter(|&end| text[..end].contains(':')) {
                text.replace_range(text[..end].find("://").map_or(0, |scheme| scheme + 3)..end, HIDDEN);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, has_addresses)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| hide(entry, has_addresses)),
        _ => {}
    }
}
