//! Streams objects between the browser and S3.

use http::header::{CONNECTION, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use http::request::Parts as Head;
use http::{HeaderValue, Method};
use serde_json::json;

use super::view::View;
use super::{Result, actions, guard};
use crate::admin::deputy::{header, of_object, with_header};
use crate::outbound::s3::{Request, escape_query};
use crate::s3::{Incoming, Response};

const RELAYED: [&str; 6] =
    ["content-type", "content-length", "content-range", "accept-ranges", "etag", "last-modified"];

pub fn named(view: &View<'_>, method: Method) -> Result<Request> {
    of_object(method, view.get("bucket"), view.get("key"), view.fields.given("versionId"))
}

fn with_headers(request: Request, head: &Head, names: [&'static str; 2]) -> Result<Request> {
    let mut given = names.into_iter().filter_map(|name| Some((name, header(&head.headers, name)?)));
    given.try_fold(request, |request, (name, value)| with_header(request, name, value))
}

/// A download has the stored bytes. A preview is decoded by the browser, and can run nothing.
pub async fn download(view: &View<'_>, head: &Head, is_preview: bool) -> Result<Response> {
    let request = with_headers(named(view, head.method.clone())?, head, ["range", "if-range"])?;
    let mut response = view.deputy.pass(request, None).await?;
    let (stored, headers) = (std::mem::take(response.headers_mut()), response.headers_mut());
    for name in RELAYED.into_iter().chain(is_preview.then_some("content-encoding")) {
        if let Some(value) = stored.get(name) {
            headers.insert(name, value.clone());
        }
    }
    let name = escape_query(view.get("key").rsplit('/').next().unwrap_or_default());
    let disposition = format!("{}; filename*=UTF-8''{name}", if is_preview { "inline" } else { "attachment" });
    headers.extend(HeaderValue::try_from(disposition).ok().map(|value| (CONTENT_DISPOSITION, value)));
    // A sandbox would stop the browser's own viewer for PDF.
    let policy = match guard::is_inert(headers) {
        true => "frame-ancestors 'none'",
        false => "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    };
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
    Ok(response)
}

/// An object, or a part of one.
pub async fn upload(view: &View<'_>, head: &Head, stream: Option<Incoming>) -> Response {
    let sent = async {
        let mut request = with_headers(named(view, Method::PUT)?, head, ["content-length", "content-type"])?;
        if let Some(id) = view.fields.given("uploadId") {
            request = request.query("uploadId", id).query("partNumber", view.get("partNumber"));
        }
        let response = view.deputy.pass(request, stream).await?;
        Ok(json!({"etag": header(response.headers(), "etag")}))
    };
    let sent = sent.await;
    let is_refused = sent.is_err();
    let mut response = actions::respond(view, sent).await;
    // The browser may still be sending.
    response.headers_mut().extend(is_refused.then(|| (CONNECTION, HeaderValue::from_static("close"))));
    response
}
