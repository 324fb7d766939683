//! Text with the wildcards `*` and `?`, and with variables such as `${aws:username}`.
//!
//! A variable's value is always plain text: a `*` in a user's name is no wildcard.

use std::borrow::Cow;

use crate::access::Facts;

#[derive(Debug)]
pub struct Pattern(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    AnyRun,
    AnyChar,
    Variable { key: String, default: Option<String> },
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub wildcards: bool,
    pub variables: bool,
}

/// A condition key as [`Facts`] takes it. A tag's key, after the slash, keeps its case.
pub fn normal_key(key: &str) -> String {
    let (name, tag) = key.split_at(key.find('/').unwrap_or(key.len()));
    name.to_ascii_lowercase() + tag
}

impl Pattern {
    pub fn parse(mut text: &str, syntax: Syntax) -> Result<Self, String> {
        let mut pieces: Vec<Piece> = Vec::new();
        while let Some(first) = text.chars().next() {
            let (piece, length) = match (first, text.strip_prefix("${").filter(|_| syntax.variables)) {
                (_, Some(rest)) => {
                    let (inner, _) = rest.split_once('}').ok_or("a variable's \"${\" is never closed")?;
                    (variable(inner)?, inner.len() + 3)
                }
                ('*', _) if syntax.wildcards => (Piece::AnyRun, 1),
                ('?', _) if syntax.wildcards => (Piece::AnyChar, 1),
                _ => (Piece::Text(first.into()), first.len_utf8()),
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(before)), Piece::Text(more)) => before.push_str(&more),
                (_, piece) => pieces.push(piece),
            }
            text = &text[length..];
        }
        Ok(Self(pieces))
    }

    /// The text, if there is no wildcard or variable in it.
    pub fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn has_wildcards(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::AnyRun | Piece::AnyChar))
    }

    /// A variable that has no value and no default matches nothing.
    pub fn matches(&self, text: &str, facts: &dyn Facts) -> bool {
        self.resolved(facts).is_some_and(|pieces| glob(&pieces, text, |a, b| a == b))
    }

    /// For a pattern without variables.
    pub fn matches_ignoring_case(&self, text: &str) -> bool {
        glob(&self.0, text, <[u8]>::eq_ignore_ascii_case)
    }

    /// For a pattern without wildcards, its text with the variables filled in.
    pub fn text(&self, facts: &dyn Facts) -> Option<String> {
        let pieces = self.resolved(facts)?;
        Some(
            pieces
                .iter()
                .filter_map(|piece| if let Piece::Text(text) = piece { Some(text.as_str()) } else { None })
                .collect(),
        )
    }

    fn resolved(&self, facts: &dyn Facts) -> Option<Cow<'_, [Piece]>> {
        if !self.0.iter().any(|piece| matches!(piece, Piece::Variable { .. })) {
            return Some(Cow::Borrowed(&self.0));
        }
        let resolve = |piece: &Piece| match piece {
            Piece::Variable { key, default } => {
                let single = facts.get(key).and_then(|values| <[String; 1]>::try_from(values).ok());
                single.map(|[value]| value).or_else(|| default.clone()).map(Piece::Text)
            }
            piece => Some(piece.clone()),
        };
        self.0.iter().map(resolve).collect()
    }
}

fn variable(inner: &str) -> Result<Piece, String> {
    if matches!(inner, "*" | "?" | "$") {
        return Ok(Piece::Text(inner.into()));
    }
    let (key, default) = inner.split_once(',').map_or((inner, None), |(key, default)| (key, Some(default.trim())));
    let unquote = |text: &str| text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).map(String::from);
    let default =
        default.map(|text| unquote(text).ok_or(format!("the default in ${{{inner}}} must be in single quotes")));
    if !key.contains(':') {
        return Err(format!("${{{inner}}} is not a variable; one looks like ${{aws:username}}"));
    }
    Ok(Piece::Variable { key: normal_key(key.trim()), default: default.transpose()? })
}

/// Goes back only to the last `*`, so no pattern takes more steps than its length times the text's.
fn glob(pieces: &[Piece], text: &str, same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    let char_length = |at: usize| text.get(at..).and_then(|rest| rest.chars().next()).map(char::len_utf8);
    let (mut index, mut at, mut fallback) = (0, 0, None);
    loop {
        let taken = match pieces.get(index) {
            None if at == text.len() => return true,
            Some(Piece::AnyRun) if index + 1 == pieces.len() => return true,
            Some(Piece::AnyRun) => {
                fallback = Some((index + 1, at));
                Some(0)
            }
            Some(Piece::AnyChar) => char_length(at),
            Some(Piece::Text(wanted)) => text
                .as_bytes()
                .get(at..at + wanted.len())
                .filter(|found| same(found, wanted.as_bytes()))
                .map(<[u8]>::len),
            None | Some(Piece::Variable { .. }) => None,
        };
        match (taken, fallback) {
            (Some(length), _) => (index, at) = (index + 1, at + length),
            (None, Some((after_run, start))) => {
                let Some(length) = char_length(start) else { return false };
                (index, at, fallback) = (after_run, start + length, Some((after_run, start + length)));
            }
            (None, None) => return false,
        }
    }
}
