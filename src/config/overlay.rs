//! Values that the file gives and a variable can replace. An error names whichever of the two gave the value.

use std::path::PathBuf;

use super::environment::Environment;
use super::error::ConfigError;
use super::file::ConfigFile;
use super::rules::{HTTP, is_url};
use super::secret::{Secret, SecretSource};

#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    pub file: &'a ConfigFile,
    pub env: &'a Environment,
}

/// One value, which is empty if nothing gives it.
pub struct Field<'a> {
    overlay: Overlay<'a>,
    key: &'a str,
    /// In order of precedence.
    variables: &'a [&'a str],
    given_by: Option<&'a str>,
    value: Secret,
}

impl<'a> Overlay<'a> {
    /// `key` is a dotted path.
    pub fn text(self, key: &'a str, written: &str, variables: &'a [&'a str]) -> Result<Field<'a>, ConfigError> {
        self.secret(key, &SecretSource::Literal(Secret::new(written.to_owned())), variables)
    }

    pub fn secret(
        self,
        key: &'a str,
        written: &SecretSource,
        variables: &'a [&'a str],
    ) -> Result<Field<'a>, ConfigError> {
        let (given_by, value) = match self.env.first(variables)? {
            Some((name, value)) => (Some(name), Secret::new(value.to_owned())),
            None => (None, written.read(self.file.folder(), self.env).map_err(|message| self.error(key, &message))?),
        };
        Ok(Field { overlay: self, key, variables, given_by, value })
    }

    /// A path that only the file can give.
    pub fn path(self, written: &str) -> Option<PathBuf> {
        (!written.is_empty()).then(|| self.file.folder().join(written))
    }

    pub fn error(self, key: &str, message: &str) -> ConfigError {
        let reported = self.file.check(|root| key.split('.').fold(root.clone(), |at, key| at.key(key)).report(message));
        let in_file = reported.err().filter(|_| self.has_file());
        in_file.unwrap_or_else(|| ConfigError::new(format!("{key}: {message}")))
    }

    fn has_file(self) -> bool {
        !self.file.path.as_os_str().is_empty()
    }
}

impl Field<'_> {
    pub fn as_str(&self) -> &str {
        self.value.expose()
    }

    pub fn is_set(&self) -> bool {
        !self.as_str().is_empty()
    }

    pub fn is_from_variable(&self) -> bool {
        self.given_by.is_some()
    }

    pub fn error(&self, message: &str) -> ConfigError {
        match (self.given_by, self.variables.first()) {
            (Some(name), _) => ConfigError::in_variable(name, message),
            (None, Some(name)) if !self.overlay.has_file() => ConfigError::in_variable(name, message),
            (None, Some(name)) if !self.is_set() => {
                self.overlay.error(self.key, &format!("{message}, here or in the variable {name}"))
            }
            (None, _) => self.overlay.error(self.key, message),
        }
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Option<T>, expected: &str) -> Result<T, ConfigError> {
        parse(self.as_str()).ok_or_else(|| self.error(&format!("expected {expected}")))
    }

    pub fn such_that(&self, holds: impl FnOnce(&str) -> bool, expected: &str) -> Result<String, ConfigError> {
        self.parse(|text| holds(text).then(|| text.to_owned()), expected)
    }

    pub fn required(&self) -> Result<Secret, ConfigError> {
        self.such_that(|text| !text.is_empty(), "a value").map(Secret::new)
    }

    pub fn access_key(&self) -> Result<String, ConfigError> {
        let is_key = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        self.such_that(is_key, "an access key, in ASCII and with no spaces")
    }

    /// A URL can hold a password.
    pub fn http_url(&self) -> Result<Secret, ConfigError> {
        self.such_that(|text| is_url(text, HTTP), "a URL that starts with http:// or https://").map(Secret::new)
    }

    /// A value to send in a header, if there is one.
    pub fn header(&self) -> Result<Option<Secret>, ConfigError> {
        let text = self.such_that(|text| !text.contains(char::is_control), "one line, with no control characters")?;
        Ok(self.is_set().then(|| Secret::new(text)))
    }

    pub fn path(&self) -> Option<PathBuf> {
        if self.is_from_variable() { Some(self.as_str().into()) } else { self.overlay.path(self.as_str()) }
    }
}
