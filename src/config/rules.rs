//! The vocabulary in which blocks state the rules that their types cannot: required keys, ranges and references.
//!
//! A rule says what was expected and never quotes the value.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::address::is_remote_address;
use super::document::{Node, Value};
use super::error::{Place, Problem};
use super::secret::SecretSource;

pub trait Rules {
    fn check(&self, at: &At);
}

impl<T: Rules> Rules for BTreeMap<String, T> {
    fn check(&self, at: &At) {
        for (name, block) in self {
            block.check(&at.key(name));
        }
    }
}

impl<T: Rules> Rules for Option<T> {
    fn check(&self, at: &At) {
        if let Some(block) = self {
            block.check(at);
        }
    }
}

/// A string that a rule can look at. A secret that is kept elsewhere has no text yet, and passes.
pub trait Text {
    fn text(&self) -> Option<&str>;

    fn is_set(&self) -> bool {
        self.text() != Some("")
    }
}

impl Text for String {
    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl Text for SecretSource {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Literal(secret) => Some(secret.expose()),
            Self::File(_) | Self::Env(_) => None,
        }
    }
}

impl<T: Text> Text for Option<T> {
    fn text(&self) -> Option<&str> {
        self.as_ref().map_or(Some(""), Text::text)
    }
}

/// One key of the document, to which problems can be reported. An absent key takes the line of its block.
#[derive(Clone)]
pub struct At<'a> {
    node: Option<&'a Node>,
    place: Place,
    problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> At<'a> {
    pub fn root(node: &'a Node, problems: &'a RefCell<Vec<Problem>>) -> Self {
        Self { node: Some(node), place: node.place.clone(), problems }
    }

    pub fn key(&self, name: &str) -> Self {
        let node = self.node.and_then(|node| node.entries().iter().find(|(key, _)| key == name)).map(|(_, node)| node);
        let place = node.map_or_else(|| self.place.child(name, self.place.line), |node| node.place.clone());
        Self { node, place, problems: self.problems }
    }

    pub fn report(&self, message: impl Into<String>) {
        self.problems.borrow_mut().push(self.place.problem(message));
    }

    pub fn expect(&self, holds: bool, expected: &str) {
        if !holds {
            self.report(format!("expected {expected}"));
        }
    }

    /// Applies a rule to each string of the list at this key.
    pub fn each(&self, holds: impl Fn(&str) -> bool, expected: &str) {
        let Some(Node { value: Value::List(items), .. }) = self.node else { return };
        for item in items {
            Self::root(item, self.problems).expect(item.as_str().is_some_and(&holds), expected);
        }
    }

    pub fn required(&self, value: &impl Text) {
        self.expect(value.is_set(), "a value: this key is required here");
    }

    pub fn within(&self, value: u64, range: RangeInclusive<u64>) {
        self.expect(range.contains(&value), &format!("a whole number from {} to {}", range.start(), range.end()));
    }

    pub fn host_and_port(&self, value: &str) {
        self.expect(is_remote_address(value), "HOST:PORT");
    }

    pub fn url(&self, value: &impl Text, schemes: &[&str]) {
        let expected = format!("a URL that starts with {}://", schemes.join(":// or "));
        self.expect(value.text().is_none_or(|text| is_url(text, schemes)), &expected);
    }

    pub fn http_url(&self, value: &impl Text) {
        self.url(value, HTTP);
    }
}

pub const HTTP: &[&str] = &["http", "https"];

pub fn is_url(text: &str, schemes: &[&str]) -> bool {
    text.parse::<http::Uri>().is_ok_and(|url| {
        let known = |scheme: &str| schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme));
        url.scheme_str().is_some_and(known) && url.host().is_some_and(|host| !host.is_empty())
    })
}
