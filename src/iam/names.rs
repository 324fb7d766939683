//! What names, paths, tags and documents may be, and how ids and secrets are made.

use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;

use super::limits::{DESCRIPTION_CHARS, NAME_CHARS, PATH_CHARS, TAG_KEY_CHARS, TAG_VALUE_CHARS, TAGS};
use super::records::{ServiceAccount, Tags};
use super::{Code, Error, Result};
use crate::access::policy::{Policy, PolicyKind};
use crate::ambient::Entropy;
use crate::config::Secret;

pub fn arn(account: impl Display, kind: impl Display, path: &str, name: &str) -> String {
    format!("arn:aws:iam::{account}:{kind}{path}{name}")
}

pub fn check_name(what: impl Display, name: &str, longest: usize) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte);
    if (1..=longest).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format_args!("The {what} name must be 1 to {longest} letters, digits or any of +=,.@_-")))
}

pub fn check_path(path: &str) -> Result<()> {
    let is_printable = path.len() <= PATH_CHARS && path.bytes().all(|byte| byte.is_ascii_graphic());
    if is_printable && path.starts_with('/') && path.ends_with('/') {
        return Ok(());
    }
    Err(Error::invalid(format_args!("A path begins and ends with /, and has up to {PATH_CHARS} ASCII characters.")))
}

pub fn check_description(description: Option<&str>) -> Result<()> {
    if description.is_some_and(|text| text.chars().count() > DESCRIPTION_CHARS) {
        return Err(Error::invalid(format_args!("A description has up to {DESCRIPTION_CHARS} characters.")));
    }
    Ok(())
}

pub fn check_service_account(service: &ServiceAccount) -> Result<()> {
    if service.name.chars().count() > NAME_CHARS {
        return Err(Error::invalid(format_args!("A key's name has up to {NAME_CHARS} characters.")));
    }
    check_description(Some(&service.description))?;
    service.policy.iter().try_for_each(|policy| check_document(policy, PolicyKind::Minio))
}

/// Keys that differ only in case are one key, since conditions cannot tell them apart.
pub fn add_tags(tags: &mut Tags, new: &Tags) -> Result<()> {
    for (key, value) in new {
        let fits = (1..=TAG_KEY_CHARS).contains(&key.chars().count()) && value.chars().count() <= TAG_VALUE_CHARS;
        if !fits || key.chars().chain(value.chars()).any(char::is_control) {
            return Err(Error::invalid(format_args!(
                "A tag's key has 1 to {TAG_KEY_CHARS} printable characters, and its value up to {TAG_VALUE_CHARS}."
            )));
        }
        tags.retain(|old, _| !old.eq_ignore_ascii_case(key));
        tags.insert(key.clone(), value.clone());
    }
    if tags.len() > TAGS { Err(Error::too_many("tags", TAGS)) } else { Ok(()) }
}

pub fn check_document(document: &str, kind: PolicyKind<'_>) -> Result<()> {
    Policy::parse(document, kind).map_err(|error| Code::MalformedPolicyDocument.saying(error))?;
    if kind == PolicyKind::Minio {
        return Ok(());
    }
    let json: Value = serde_json::from_str(document).unwrap_or_default();
    let statements = json.get("Statement").and_then(Value::as_array).into_iter().flatten();
    let mut sids = statements.filter_map(|statement| statement.get("Sid")?.as_str()).filter(|sid| !sid.is_empty());
    let mut seen = HashSet::new();
    match sids.find(|sid| !seen.insert(*sid)) {
        Some(sid) => Err(Code::MalformedPolicyDocument.saying(format_args!("two statements have the Sid \"{sid}\""))),
        None => Ok(()),
    }
}

/// One of AWS's prefixes, and then 80 random bits.
pub fn new_id(prefix: &str, entropy: &dyn Entropy) -> String {
    const ALPHABET: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    prefix.chars().chain(entropy.bytes::<16>().map(|byte| char::from(ALPHABET[usize::from(byte % 32)]))).collect()
}

/// In hex, so that it needs no quoting in a shell or a URL.
pub fn new_secret(entropy: &dyn Entropy) -> Secret {
    Secret::new(hex::encode(entropy.bytes::<20>()))
}
