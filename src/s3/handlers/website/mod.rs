//! Serves a bucket as a static website, on its own host name and always as the anonymous caller.

pub mod config;

use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::utf8_percent_encode;
use quick_xml::escape::escape;

use super::{get, metadata};
use crate::auth::URI_PATH;
use crate::engine::settings::{Redirect, Website};
use crate::engine::{Bucket, Object, ObjectKey};
use crate::s3::call::{Caller, Wish};
use crate::s3::response::Reply;
use crate::s3::{Code, Response, ResponseBody, Result, S3Error};

pub async fn serve(caller: &Caller<'_>) -> Result<Response> {
    match serve_site(caller).await {
        Err(error) if error.cause().is_none() => error_page(caller, &error).done(),
        result => result,
    }
}

async fn serve_site(caller: &Caller<'_>) -> Result<Response> {
    if !matches!(caller.request.method, Method::GET | Method::HEAD) {
        return Err(Code::MethodNotAllowed.saying("A website takes only GET and HEAD."));
    }
    let bucket = caller.service.bucket_of(caller.request).await?;
    let site = config::of(&bucket)?;
    let path = caller.request.key.as_deref().unwrap_or_default();
    if let Some(redirect) = routed(caller, site, path, None) {
        return redirect.done();
    }
    let error = match page(caller, &bucket, site, path).await {
        Err(error) if matches!(error.code().status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) => error,
        result => return result,
    };
    let status = error.code().status();
    if let Some(redirect) = routed(caller, site, path, Some(status.as_u16())) {
        return redirect.done();
    }
    let Ok((_, object)) = find(caller, &bucket, site.error.clone().unwrap_or_default()).await else {
        return Err(error);
    };
    // The request's ranges and conditions were meant for another object.
    let (version, engine) = (object.version().clone(), caller.engine());
    let (remaining, object) = (version.summary.size, get::unlock(caller, object).await?);
    let reply = metadata::add_stored(Reply::ok().status(status), &version.attributes.headers, |name| {
        name.starts_with("content-")
    })?;

    reply
        .body(ResponseBody::Stream { bytes: engine.read(&object, 0..remaining).await?, remaining, id: caller.id })
        .done()
}

async fn page(caller: &Caller<'_>, bucket: &Bucket, site: &Website, path: &str) -> Result<Response> {
    let index = site.index.as_deref().unwrap_or_default();
    let is_folder = path.is_empty() || path.ends_with('/');
    let (key, object) = match find(caller, bucket, if is_folder { format!("{path}{index}") } else { path.into() }).await
    {
        Err(_) if !is_folder && find(caller, bucket, format!("{path}/{index}")).await.is_ok() => {
            return redirect(StatusCode::FOUND, format_args!("{}/", location(caller, &Redirect::default(), path)))
                .done();
        }
        found => found?,
    };
    match object.version().attributes.headers.iter().find(|header| header.name == metadata::REDIRECT) {
        Some(target) => redirect(StatusCode::MOVED_PERMANENTLY, String::from_utf8_lossy(&target.value)).done(),
        None => get::respond(caller, bucket, &key, object).await,
    }
}

async fn find(caller: &Caller<'_>, bucket: &Bucket, key: String) -> Result<(ObjectKey, Object)> {
    let key = ObjectKey::new(key)?;
    let object = caller.find(Wish { bucket, key: &key, id: None, action: "s3:GetObject", reads_bytes: true }).await?;
    Ok((key, object))
}

/// The redirect that the site's rules give, before the object is looked for or after that has failed with `status`.
fn routed(caller: &Caller<'_>, site: &Website, path: &str, status: Option<u16>) -> Option<Reply> {
    let by_rule = || {
        let mut rules = site.rules.iter().filter(|rule| rule.if_status == status);
        rules.find_map(|rule| Some((&rule.redirect, path.strip_prefix(rule.if_prefix.as_deref().unwrap_or_default())?)))
    };
    let (target, rest) = site.redirect_all.as_ref().map(|target| (target, path)).or_else(by_rule)?;
    let key = target
        .new_key
        .clone()
        .or_else(|| Some(format!("{}{rest}", target.new_prefix.as_ref()?)))
        .unwrap_or(path.into());
    let status =
        target.status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or(StatusCode::MOVED_PERMANENTLY);
    Some(redirect(status, location(caller, target, &key)))
}

/// Always absolute, so that no key can make it name another host.
fn location(caller: &Caller<'_>, target: &Redirect, key: &str) -> String {
    let (protocol, host) = (target.protocol.as_deref(), target.host.as_deref());
    format!(
        "{}://{}/{}",
        protocol.unwrap_or(caller.request.scheme()),
        host.unwrap_or(caller.request.host()),
        utf8_percent_encode(key, URI_PATH)
    )
}

fn redirect(status: StatusCode, location: impl std::fmt::Display) -> Reply {
    Reply::ok().status(status).header(LOCATION, location)
}

fn error_page(caller: &Caller<'_>, error: &S3Error) -> Reply {
    let (status, code, message, id) = (error.code().status(), error.code().name(), escape(error.message()), caller.id);
    let page = format!(
        "<!doctype html>\n<title>{status}</title>\n<h1>{status}</h1>\n<p>{code}: {message}</p>\n<p>Request {id}</p>\n"
    );
    Reply::ok()
        .status(status)
        .value(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"))
        .body(ResponseBody::Whole(page.into()))
}
