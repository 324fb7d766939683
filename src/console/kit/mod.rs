//! The parts that pages are made of. Only a template can make [`Html`], so no text reaches a page unescaped.

mod form;
mod layout;
mod link;
mod pieces;
mod table;
mod values;

use std::fmt::{self, Display};

use askama::Template;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, StatusCode};
use serde_json::Value;

pub use self::form::{Field, Form};
pub use self::layout::{Card, Document, Lone, Page, Section, Shell};
pub use self::link::Link;
pub use self::pieces::*;
pub use self::table::{Facts, Table};
pub use self::values::{span, value};
use crate::s3::{Response, ResponseBody};

#[derive(Clone, Default)]
pub struct Html(String);

impl askama::filters::HtmlSafe for Html {}

impl Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<T: Template> From<T> for Html {
    fn from(template: T) -> Self {
        Self(template.to_string())
    }
}

pub fn all(parts: impl IntoIterator<Item = Html>) -> Html {
    Html(parts.into_iter().map(|part| part.0).collect())
}

pub fn respond(status: StatusCode, page: impl Into<Html>) -> Response {
    let mut response = Response::new(ResponseBody::Whole(page.into().0.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    response
}

pub fn redirect(to: &impl Display) -> Response {
    let mut response = respond(StatusCode::SEE_OTHER, Html::default());
    response.headers_mut().extend(HeaderValue::try_from(to.to_string()).ok().map(|to| (LOCATION, to)));
    response
}

/// A field of an answer as text, or nothing.
pub fn word<'v>(fields: &'v Value, name: &str) -> &'v str {
    fields[name].as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
