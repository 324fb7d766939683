//! The parts of a request that a signature covers.

use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;

pub struct Message<'m> {
    pub method: &'m Method,
    /// As sent, still percent-encoded.
    pub path: &'m str,
    pub query: &'m Query,
    pub headers: &'m HeaderMap,
    /// The bucket, if the host name gave it.
    pub host_bucket: Option<&'m str>,
}

impl Message<'_> {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap_or("\u{fffd}"))
    }

    /// The session token, wherever the client put it.
    pub(super) fn token(&self) -> Option<&str> {
        let in_query = || self.query.get("X-Amz-Security-Token").or_else(|| self.query.get("x-amz-security-token"));
        self.header("x-amz-security-token").or_else(in_query)
    }
}

/// A query's parameters in the order sent, decoded once. The signature and the operation both read these.
#[derive(Clone, Debug, Default)]
pub struct Query(Vec<(String, Option<String>)>);

impl Query {
    /// `None` if a name or a value is not UTF-8.
    pub fn parse(query: &str) -> Option<Self> {
        let decode = |text: &str| Some(percent_decode_str(&text.replace('+', " ")).decode_utf8().ok()?.into_owned());
        let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| match pair.split_once('=') {
            Some((name, value)) => Some((decode(name)?, Some(decode(value)?))),
            None => Some((decode(pair)?, None)),
        });
        pairs.collect::<Option<_>>().map(Self)
    }

    /// A parameter without `=` has the empty value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|&(candidate, _)| candidate == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.as_sent().map(|(name, value)| (name, value.unwrap_or_default()))
    }

    pub(super) fn as_sent(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }
}
