//! Lists of drives: ranges such as `{1...4}` expanded, and no folder given two jobs.

use std::path::{Component, Path, PathBuf};

use crate::limits::LISTED_DRIVES;

/// The drives of every list so far, each with the key that lists it.
#[derive(Default)]
pub struct Claims(Vec<(PathBuf, String)>);

impl Claims {
    /// Turns the list at `key` into absolute paths, with relative ones taken from `folder`.
    pub fn claim(&mut self, key: &str, patterns: &[String], folder: &Path) -> Result<Vec<PathBuf>, String> {
        let mut names = Vec::new();
        for pattern in patterns {
            names.extend(expand(pattern)?);
            if names.len() > LISTED_DRIVES {
                return Err(too_many());
            }
        }
        names.iter().map(|name| self.claim_one(key, &folder.join(name))).collect()
    }

    fn claim_one(&mut self, key: &str, path: &Path) -> Result<PathBuf, String> {
        let path = std::path::absolute(path).map_err(|error| format!("cannot locate {}: {error}", path.display()))?;
        let plain = without_parent_steps(&path);
        for (other, owner) in &self.0 {
            let (shown, other_shown) = (plain.display(), other.display());
            match (plain.starts_with(other), other.starts_with(&plain)) {
                (true, true) => return Err(format!("{shown} is already a drive of {owner}")),
                (true, false) => return Err(format!("{shown} is inside {other_shown}, a drive of {owner}")),
                (false, true) => return Err(format!("{shown} contains {other_shown}, a drive of {owner}")),
                (false, false) => {}
            }
        }
        self.0.push((plain, key.to_owned()));
        Ok(path)
    }
}

/// Follows no link, because asking a hung drive would hang the start.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(component),
        }
    }
    plain
}

fn too_many() -> String {
    format!("expected at most {LISTED_DRIVES} drives")
}

/// A brace that is not part of a range is refused: `{1..4}` is far more often a slip than a folder's name.
fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let malformed = || format!("expected ranges such as {{1...4}}, rising and with three dots, in {pattern}");
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('{') {
        let (range, after) = after.split_once('}').filter(|_| !before.contains('}')).ok_or_else(malformed)?;
        let (first, last, width) = parse_range(range).ok_or_else(malformed)?;
        if (last - first).saturating_add(1).saturating_mul(names.len()) > LISTED_DRIVES {
            return Err(too_many());
        }
        let numbered = |name| (first..=last).map(move |number| format!("{name}{before}{number:0width$}"));
        names = names.iter().flat_map(numbered).collect();
        rest = after;
    }
    if rest.contains('}') { Err(malformed()) } else { Ok(names.into_iter().map(|name| name + rest).collect()) }
}

/// The first and last numbers, and the width to pad them to.
fn parse_range(range: &str) -> Option<(usize, usize, usize)> {
    let number = |text: &str| text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
    let (first, last) = range.split_once("...")?;
    let width = if first.starts_with('0') { first.len() } else { 0 };
    Some((number(first)?, number(last)?, width)).filter(|(first, last, _)| first <= last)
}
