//! Keeps other sites, and pages that users have uploaded, away from a session.

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, LAST_MODIFIED, ORIGIN, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderValue};
use subtle::ConstantTimeEq;

use super::Result;
use crate::admin::deputy::header;
use crate::iam::Code;

/// Without `allow-same-origin`, a page has an origin that matches no other: no cookies, and no reading of the console.
const SANDBOX: &str = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";

/// For a response of S3 on the console's origin. Only an object has a `Last-Modified`.
pub fn confine(headers: &mut HeaderMap) {
    if headers.contains_key(LAST_MODIFIED) && !is_inert(headers) {
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(SANDBOX));
    }
}

/// Whether no browser takes it for a page. Of a list of types, browsers take the last.
pub fn is_inert(headers: &HeaderMap) -> bool {
    const TYPES: [&str; 5] =
        ["binary/octet-stream", "application/octet-stream", "application/json", "application/pdf", "text/plain"];
    headers.get_all(CONTENT_TYPE).iter().all(|value| {
        let Some(value) = value.to_str().ok().filter(|value| !value.contains(',')) else { return false };
        let essence = value.split(';').next().unwrap_or_default();
        let is_media = |(family, format): (&str, &str)| {
            matches!(family, "image" | "audio" | "video")
                && !format.is_empty()
                && format.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        TYPES.contains(&essence) || essence.split_once('/').is_some_and(is_media)
    })
}

/// Scripts and styles go by a nonce, since `'self'` would take in every bucket.
pub fn protect(headers: &mut HeaderMap, nonce: &str, is_secure: bool) {
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src 'self'; media-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    if let Ok(policy) = HeaderValue::try_from(policy) {
        headers.entry(CONTENT_SECURITY_POLICY).or_insert(policy);
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    // Browsers report it as an error on a plain connection.
    if is_secure {
        headers.insert("cross-origin-opener-policy", HeaderValue::from_static("same-origin"));
    }
}

/// Browsers send `Sec-Fetch-Site` only to secure origins, and `Origin` with every form.
pub fn check_origin(headers: &HeaderMap, configured: Option<&str>) -> Result<()> {
    let is_own = match (header(headers, "sec-fetch-site"), header(headers, ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            Some(origin) == configured
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(headers, HOST.as_str()))
        }
        (None, None) => true,
    };
    if is_own { Ok(()) } else { Err(Code::AccessDenied.saying("The form was sent from another site.").into()) }
}

/// A change needs the page's token, and so does a script that reads a page.
pub fn check_token(headers: &HeaderMap, is_read: bool, token: &str) -> Result<()> {
    let is_given = headers.get("x-stowd-token").is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into());
    let is_scripted = matches!(header(headers, "sec-fetch-mode"), Some("cors" | "same-origin"));
    if is_given || (is_read && !is_scripted) {
        return Ok(());
    }
    Err(Code::AccessDenied.saying("This page belongs to another login. Reload it.").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_types_that_cannot_become_a_page_are_inert() {
        let is = |value| is_inert(&HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(value))]));
        for inert in ["image/png", "video/mp4", "text/plain; charset=utf-8", "application/pdf", "binary/octet-stream"] {
            assert!(is(inert), "{inert}");
        }
        for active in ["text/html", "image/svg+xml", "text/xml", "image/png;,text/html", "image/", "*/*", "nonsense"] {
            assert!(!is(active), "{active}");
        }
    }
}
