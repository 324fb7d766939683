//! Why a server said no. Its text is cut short and cannot hold terminal escapes.

use std::fmt;

use http::StatusCode;
use http::response::Parts;
use serde::Deserialize;

use super::is_region;

/// Enough for a sentence or two of explanation.
const MAX_TEXT_CHARS: usize = 300;

/// An answer other than 2xx.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// S3's error code, or empty.
    pub code: String,
    pub message: String,
    /// The region that the server says the request belongs to.
    pub region: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Document {
    code: String,
    message: String,
    region: Option<String>,
}

/// The admin API's errors are JSON.
#[derive(Deserialize)]
struct AdminDocument {
    code: String,
    message: String,
}

impl Refusal {
    /// S3's error documents are a few hundred bytes.
    pub const MAX_BYTES: usize = 64 << 10;

    pub fn new(head: &Parts, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        // Other XML is not shown raw: a signature error repeats the request's headers, the session token among them.
        let document = if text.trim_start().starts_with('<') {
            quick_xml::de::from_str(&text).unwrap_or_default()
        } else if let Ok(AdminDocument { code, message }) = serde_json::from_str(&text) {
            Document { code, message, region: None }
        } else {
            Document { message: text.into_owned(), ..Document::default() }
        };
        let header = head.headers.get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        Self {
            status: head.status,
            code: printable(&document.code),
            message: printable(&document.message),
            region: header.map(str::to_owned).into_iter().chain(document.region).find(|name| is_region(name)),
        }
    }

    /// The region to sign for instead, if signing for `signed` may be what was wrong.
    pub fn better_region(&self, signed: &str) -> Option<&str> {
        let about_region = self.status == StatusCode::BAD_REQUEST || self.status.is_redirection();
        self.region.as_deref().filter(|region| about_region && *region != signed)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the server answered {}", self.status)?;
        for part in [&self.code, &self.message].into_iter().filter(|part| !part.is_empty()) {
            write!(formatter, ": {part}")?;
        }
        if self.status.is_redirection() {
            write!(formatter, " (redirects are not followed: name the bucket's own endpoint")?;
            if let Some(region) = &self.region {
                write!(formatter, ", in {region}")?;
            }
            write!(formatter, ")")?;
        }
        Ok(())
    }
}

fn printable(text: &str) -> String {
    text.trim().chars().take(MAX_TEXT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
