//! A URL inside the console.

use std::fmt::{self, Display};

use crate::console::ROOT;
use crate::console::view::Fields;
use crate::outbound::s3::escape_query;

#[derive(Clone)]
pub struct Link(String);

impl Link {
    pub fn to(page: &str) -> Self {
        Self([ROOT, page].concat())
    }

    /// Where a form for that route posts to.
    pub fn action(route: &str) -> Self {
        Self::to(&["do/", route].concat())
    }

    /// A URL from a request. One that could lead out of the console gives its first page.
    pub fn inside(url: &str) -> Self {
        let is_page = |rest: &&str| {
            let (page, query) = rest.split_once('?').unwrap_or((rest, ""));
            page.bytes().all(|byte| byte.is_ascii_lowercase()) && query.bytes().all(|byte| byte.is_ascii_graphic())
        };
        Self::to(url.strip_prefix(ROOT).filter(is_page).unwrap_or_default())
    }

    /// An empty value is left out.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let mark = if self.0.contains('?') { "&" } else { "?" };
            self.0.extend([mark, name, "=", &escape_query(value)]);
        }
        self
    }

    /// With those of the request's fields that `names` lists.
    pub fn keeping(self, fields: &Fields, names: &str) -> Self {
        names.split(' ').fold(self, |link, name| link.with(name, fields.get(name)))
    }

    pub fn query(&self) -> &str {
        self.0.split_once('?').unwrap_or_default().1
    }
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
