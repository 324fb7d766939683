//! What is wrong with a config, and where.

use std::path::Path;

/// One or more reasons why a config cannot be used, one a line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigError(pub(super) Vec<String>);

impl ConfigError {
    pub(super) fn new(message: String) -> Self {
        Self(vec![message])
    }

    pub(super) fn in_variable(name: &str, message: &str) -> Self {
        Self::new(format!("environment variable {name}: {message}"))
    }
}

/// A key as the user spelled it, and its line. A value keeps its place when an upgrade moves it.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub key: String,
    pub line: usize,
}

impl Place {
    pub fn child(&self, name: &str, line: usize) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { key: format!("{}{dot}{}", self.key, name.escape_debug()), line }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { place: self.clone(), message: message.into() }
    }
}

/// An error or a warning about one place in a file.
#[derive(Debug)]
pub struct Problem {
    pub place: Place,
    pub message: String,
}

impl Problem {
    pub fn in_file(&self, file: &Path) -> String {
        let Place { key, line } = &self.place;
        let colon = if key.is_empty() { "" } else { ": " };
        format!("{}, line {line}: {key}{colon}{}", file.display(), self.message)
    }
}
