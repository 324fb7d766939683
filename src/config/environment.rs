//! A snapshot of environment variables, in which an empty variable is the same as an unset one.
//!
//! It may hold secrets, so it has no `Debug`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use parking_lot::Mutex;

use super::error::ConfigError;

/// The variables, and the names of those that have been read.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, OsString>, Arc<Mutex<BTreeSet<String>>>);

impl Environment {
    pub fn from_process() -> Self {
        Self::new(std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))))
    }

    fn new(variables: impl Iterator<Item = (String, OsString)>) -> Self {
        Self(variables.filter(|(_, value)| !value.is_empty()).collect(), Arc::default())
    }

    /// The names of the variables that are meant for this server.
    pub fn own_names(&self) -> Vec<String> {
        self.0.keys().filter(|name| name.starts_with("STOWD_") || name.starts_with("MINIO_")).cloned().collect()
    }

    pub(super) fn set(&mut self, name: &str, value: OsString) {
        _ = if value.is_empty() { self.0.remove(name) } else { self.0.insert(name.into(), value) };
    }

    pub(super) fn unread(&self) -> Vec<&str> {
        let read = self.1.lock();
        self.0.keys().filter(|name| !read.contains(*name)).map(String::as_str).collect()
    }

    /// Does not count as reading it.
    pub(super) fn peek(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str)
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<&str>, ConfigError> {
        self.1.lock().extend(self.0.contains_key(name).then(|| name.to_owned()));
        let not_text = || ConfigError::in_variable(name, "expected UTF-8 text");
        self.0.get(name).map(|value| value.to_str().ok_or_else(not_text)).transpose()
    }

    /// The name and value of the first of `names` that is set.
    pub(super) fn first<'n>(&self, names: &[&'n str]) -> Result<Option<(&'n str, &str)>, ConfigError> {
        let Some(name) = names.iter().find(|name| self.0.contains_key(**name)) else { return Ok(None) };
        Ok(self.get(name)?.map(|value| (*name, value)))
    }

    /// The items of a comma-separated variable.
    pub(super) fn list(&self, name: &str) -> Result<Vec<&str>, ConfigError> {
        Ok(self.get(name)?.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    pub(super) fn switch(&self, name: &str) -> Result<Option<bool>, ConfigError> {
        match self.get(name)?.map(str::to_ascii_lowercase).as_deref() {
            None => Ok(None),
            Some("on" | "true" | "enabled" | "1") => Ok(Some(true)),
            Some("off" | "false" | "disabled" | "0") => Ok(Some(false)),
            Some(_) => Err(ConfigError::in_variable(name, "expected on or off")),
        }
    }

    /// The set variables that match `pattern`, each with its id. `NAME[_id]` matches `NAME`, whose id is empty, and
    /// `NAME_` followed by an id; `NAME_<id>` matches only the second form; any other pattern is a plain name.
    pub(super) fn matching<'a>(&'a self, pattern: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let needs_id = pattern.strip_suffix("_<id>");
        let stem = needs_id.or(pattern.strip_suffix("[_id]"));
        self.0.keys().filter_map(move |name| match name.strip_prefix(stem.unwrap_or(pattern))? {
            "" => needs_id.is_none().then_some((name.as_str(), "")),
            suffix => stem.and(suffix.strip_prefix('_')).map(|id| (name.as_str(), id)),
        })
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self::new(variables.into_iter().map(|(name, value)| (name, value.into())))
    }
}
