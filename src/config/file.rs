//! A config file that has been upgraded, typed and checked. Reading one needs no environment and opens no secret.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::blocks::Config;
use super::decode::decode;
use super::document::Node;
use super::error::{ConfigError, Problem};
use super::parse::parse;
use super::rules::{At, Rules};
use super::text;
use super::upgrade::{CURRENT, upgrade};

/// The default stands for running with no file.
#[derive(Default)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// The version as written.
    pub version: u32,
    /// The same content as `config`, in canonical form.
    pub document: Node,
    pub config: Config,
    pub warnings: Vec<String>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let fail = |problem: Problem| ConfigError::new(problem.in_file(path));
        let text =
            text::read(path).map_err(|error| ConfigError::new(format!("cannot read {}: {error}", path.display())))?;
        let mut document = parse(&text).map_err(fail)?;
        let (mut warnings, mut unknown) = (Vec::new(), Vec::new());
        let version = upgrade(&mut document, &mut warnings).map_err(fail)?;
        let config = decode(&mut document, &mut unknown).map_err(fail)?;
        if version == CURRENT && !unknown.is_empty() {
            return Err(ConfigError(in_line_order(path, unknown)));
        }
        warnings.extend(unknown.into_iter().map(|key| key.place.problem(format!("ignored: {}", key.message))));
        let file = Self { path: path.to_owned(), version, document, config, warnings: in_line_order(path, warnings) };
        file.check(|root| file.config.check(root))?;
        Ok(file)
    }

    /// Runs `rules` from the top of the document, and fails with every problem that they report.
    pub fn check<T>(&self, rules: impl FnOnce(&At) -> T) -> Result<T, ConfigError> {
        let problems = RefCell::default();
        let value = rules(&At::root(&self.document, &problems));
        let problems = in_line_order(&self.path, problems.into_inner());
        if problems.is_empty() { Ok(value) } else { Err(ConfigError(problems)) }
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

fn in_line_order(path: &Path, mut problems: Vec<Problem>) -> Vec<String> {
    problems.sort_by_key(|problem| problem.place.line);
    problems.iter().map(|problem| problem.in_file(path)).collect()
}
