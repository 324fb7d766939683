//! Signature Version 2 for path-style requests, which AWS's crate does not have.

use std::time::UNIX_EPOCH;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::{Request, Signer};

/// The parameters in these tests that are not subresources.
const UNSIGNED_PARAMETERS: [&str; 2] = ["list-type", "prefix"];

pub fn in_header(signer: &Signer, request: Request) -> Request {
    let date = httpdate::fmt_http_date(signer.time);
    let authorization = format!("AWS {}:{}", signer.access_key, signature(signer, &request, &date));
    request.header("date", date).header("authorization", authorization)
}

pub fn in_query(signer: &Signer, request: Request) -> Request {
    let expires = (signer.time + signer.lifetime).duration_since(UNIX_EPOCH).unwrap().as_secs().to_string();
    let signature = signature(signer, &request, &expires);
    let request = request.parameter("AWSAccessKeyId", signer.access_key).parameter("Expires", &expires);
    request.parameter("Signature", &signature)
}

fn signature(signer: &Signer, request: &Request, date: &str) -> String {
    let [md5, kind] = ["content-md5", "content-type"].map(|name| request.value(name).unwrap_or_default());
    let mut amz: Vec<_> = request.headers.iter().filter(|(name, _)| name.starts_with("x-amz-")).collect();
    amz.sort();
    let amz: String = amz.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();

    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let is_signed = |pair: &&str| !UNSIGNED_PARAMETERS.contains(&pair.split('=').next().unwrap());
    let mut subresources: Vec<_> = query.split_terminator('&').filter(is_signed).collect();
    subresources.sort_unstable();
    let resource = format!("{path}?{}", subresources.join("&"));

    let text = format!("{}\n{md5}\n{kind}\n{date}\n{amz}{}", request.method, resource.trim_end_matches('?'));
    let mac = Hmac::<Sha1>::new_from_slice(signer.secret_key.as_bytes()).unwrap().chain_update(text);
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}
