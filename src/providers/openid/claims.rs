//! What a verified token says: how long it lasts, which policies it brings, and its condition keys.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use super::refused;
use crate::config::OpenIdSettings;
use crate::providers::LoginError;

/// How far the provider's clock may be ahead. An expiry gets no such allowance.
const LEEWAY: SignedDuration = SignedDuration::from_secs(60);

pub struct Claims(pub Map<String, Value>);

impl Claims {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    /// A name that starts with a slash is a JSON Pointer, which can reach into objects.
    pub fn values(&self, name: &str) -> Vec<String> {
        let pointed = || {
            let path = name.strip_prefix('/')?;
            let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            self.0.get(&first.replace("~1", "/").replace("~0", "~"))?.pointer(rest)
        };
        self.0.get(name).or_else(pointed).map(strings).unwrap_or_default()
    }

    /// Fails unless the token is valid at `now`.
    pub fn expiry(&self, now: Timestamp) -> Result<Timestamp, LoginError> {
        let expires = self.0.get("exp").and_then(time).ok_or_else(|| refused("The token has no expiry."))?;
        let has_begun = |start: &Value| time(start).is_some_and(|start| start.duration_since(now) <= LEEWAY);
        if expires <= now {
            Err(LoginError::Expired)
        } else if !self.0.get("nbf").is_none_or(has_begun) {
            Err(refused("The token is not valid yet."))
        } else {
            Ok(expires)
        }
    }

    pub fn policies(&self, settings: &OpenIdSettings) -> Vec<String> {
        let lists: Vec<String> = settings.policy_claim.iter().flat_map(|claim| self.values(claim)).collect();
        let mut names: BTreeSet<&str> = lists.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        for (claim, by_value) in &settings.claim_policies {
            names.extend(
                self.values(claim).iter().filter_map(|value| by_value.get(value)).flatten().map(String::as_str),
            );
        }
        names.into_iter().filter(|name| !name.is_empty()).map(String::from).collect()
    }

    pub fn condition_keys(&self) -> Vec<(String, Vec<String>)> {
        // Keys match in any case, so a claim such as "SUB" must not stand in for "sub".
        let is_shadow = |name: &str| {
            let lower = name.to_ascii_lowercase();
            lower != name && self.0.contains_key(&lower)
        };
        let claims = self.0.iter().filter(|(name, _)| !is_shadow(name));
        let keys = claims.map(|(name, value)| (format!("jwt:{name}"), strings(value)));
        keys.filter(|(_, values)| !values.is_empty()).collect()
    }
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Bool(_) | Value::Number(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Null | Value::Object(_) => Vec::new(),
    }
}

fn time(seconds: &Value) -> Option<Timestamp> {
    Timestamp::UNIX_EPOCH.checked_add(SignedDuration::try_from_secs_f64(seconds.as_f64()?).ok()?).ok()
}
