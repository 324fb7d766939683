//! The style sheet, the scripts and the icon, which are part of the binary.

use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest, Sha256};

use crate::s3::{Response, ResponseBody};

const FILES: [(&str, &str, &str); 4] = [
    ("assets/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("assets/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("assets/upload.js", "text/javascript; charset=utf-8", include_str!("assets/upload.js")),
    ("assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub struct Assets {
    /// Pages put it in each file's URL, so that browsers can keep the files for good.
    pub version: String,
}

impl Default for Assets {
    fn default() -> Self {
        Self { version: hex::encode(&Sha256::digest(FILES.map(|file| file.2).concat())[..6]) }
    }
}

impl Assets {
    pub fn find(&self, path: &str) -> Option<Response> {
        let (_, content_type, text) = FILES.into_iter().find(|file| file.0 == path)?;
        let mut response = Response::new(ResponseBody::Whole(Bytes::from_static(text.as_bytes())));
        let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=31536000, immutable")];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Some(response)
    }
}
