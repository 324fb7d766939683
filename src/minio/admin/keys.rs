//! Service accounts, which `mc` also calls access keys. Users manage their own.
//!
//! A user's other keys are shown with them, apart from the one that has the user's name.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{ACCOUNT, Request, Rights, entity, is_enabled};
use crate::admin::date;
use crate::config::Secret;
use crate::engine::Time;
use crate::iam::records::{AccessKey, Kind, ServiceAccount};
use crate::iam::{Code, Directory, Edit, Error, NewKey, Result};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Order {
    target_user: String,
    access_key: String,
    secret_key: String,
    policy: Value,
    name: String,
    #[serde(alias = "comment")]
    description: String,
    expiration: Option<Timestamp>,
}

/// What is empty stays as it is.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Amendment {
    #[serde(rename = "newPolicy")]
    policy: Value,
    #[serde(rename = "newSecretKey")]
    secret_key: String,
    #[serde(rename = "newStatus")]
    status: String,
    #[serde(rename = "newName")]
    name: String,
    #[serde(rename = "newDescription")]
    description: String,
    #[serde(rename = "newExpiration")]
    expiration: Option<Timestamp>,
}

/// The start of 1970, and Go's zero time before it, mean never.
pub fn expiry(time: Option<Timestamp>) -> Option<Time> {
    time.filter(|time| time.as_second() > 0).map(|time| Time(time.as_second() * 1000))
}

/// A policy with neither a version nor statements is none, so the key has its holder's rights.
pub fn restriction(policy: &Value) -> Option<String> {
    let is_blank = |value: &Value| value.is_null() || value == "";
    let is_none = policy.is_null() || policy.as_object().is_some_and(|fields| fields.values().all(is_blank));
    (!is_none).then(|| super::import::document(policy))
}

/// In seconds, for the condition key `svc:DurationSeconds`.
pub fn asked_lifetime(request: &Request) -> Option<i64> {
    let asked = request
        .json::<Order>()
        .map(|it| it.expiration)
        .or_else(|_| request.json::<Amendment>().map(|it| it.expiration));
    Some(expiry(asked.ok()?)?.seconds() - request.call.circumstances.time.as_second())
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// The user with this name, or else the caller's. `None` is root.
fn holder<'r>(request: &'r Request, directory: &Directory, name: Option<&'r str>) -> Result<Option<&'r str>> {
    let user = match name {
        Some(name) if name == request.root_key => None,
        Some(name) if name != request.call.caller().name => Some(name),
        _ => request.own_user().ok_or_else(|| Error::invalid("A role or a login has no access keys. Name a user."))?,
    };
    request.check_about(user)?;
    user.map(|name| entity(directory, Kind::User, name)).transpose().map(|_| user)
}

/// No policy lets anyone become root, and a key that expires gives its holder none that lasts longer.
fn check_change(request: &Request, directory: &Directory, user: Option<&str>, expires: Option<Time>) -> Result<()> {
    let own_end = directory.key(&request.call.caller().name).ok().and_then(|key| key.expires);
    if user.is_none() && request.own_user() != Some(None) {
        return Err(Code::AccessDenied.saying("Only the root user can manage the root user's keys."));
    } else if let (Rights::Own(_), Some(end)) = (&request.rights, own_end)
        && expires.is_none_or(|expires| expires > end)
    {
        return Err(
            Code::AccessDenied.saying(format_args!("The key must expire by {}, as the caller's does.", date(end)))
        );
    }
    Ok(())
}

pub fn add(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let Order { target_user, access_key, secret_key, policy, name, description, expiration } = request.json()?;
    let (user, expires) = (holder(request, edit, given(&target_user))?, expiry(expiration));
    check_change(request, edit, user, expires)?;
    if edit.entity(ACCOUNT, Kind::User, &access_key).is_ok() {
        return Err(Error::invalid(format_args!("A service account cannot have the name of the user {access_key}.")));
    }
    let secret = given(&secret_key).map(|secret| Secret::new(secret.into()));
    let service = Some(ServiceAccount { policy: restriction(&policy), name, description });
    let key = edit.create_key(
        ACCOUNT,
        user,
        NewKey { id: given(&access_key), secret, expires, service, is_provisioned: false },
    )?;
    let (secret, expiration) = (key.secret.secret(), date(expires.unwrap_or(Time(0))));
    Ok(json!({"credentials": {"accessKey": key.id, "secretKey": secret.expose(), "expiration": expiration}}))
}

fn is_shown(key: &AccessKey) -> bool {
    key.account == ACCOUNT && key.user.as_ref() != Some(&key.id)
}

fn named<'d>(request: &Request, directory: &'d Directory) -> Result<&'d AccessKey> {
    let id = request.text("accessKey")?;
    let key = directory.key(id).ok().filter(|key| is_shown(key)).ok_or_else(|| Error::missing("access key", id))?;
    request.check_about(key.user.as_deref()).map(|()| key)
}

fn changeable(request: &Request, directory: &Directory) -> Result<(AccessKey, ServiceAccount)> {
    let key = named(request, directory)?;
    let other = || Error::invalid(format_args!("{} is not a service account; use `stowd admin key` or IAM.", key.id));
    Ok((key.clone(), key.service.clone().ok_or_else(other)?))
}

pub fn update(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let ((key, old), new) = (changeable(request, edit)?, request.json::<Amendment>()?);
    let expires = if new.expiration.is_some() { expiry(new.expiration) } else { key.expires };
    check_change(request, edit, key.user.as_deref(), expires)?;
    let service = ServiceAccount {
        policy: if new.policy.is_null() { old.policy } else { restriction(&new.policy) },
        name: given(&new.name).map_or(old.name, Into::into),
        description: given(&new.description).map_or(old.description, Into::into),
    };
    edit.set_service_account(&key.id, service, expires)?;
    if let Some(secret) = given(&new.secret_key) {
        edit.set_key_secret(&key.id, &Secret::new(secret.into()))?;
    }
    if let Some(status) = given(&new.status) {
        edit.set_key_status(&key.id, is_enabled(status)?)?;
    }
    Ok(Value::Null)
}

pub fn remove(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let (key, _) = changeable(request, edit)?;
    check_change(request, edit, key.user.as_deref(), Some(Time(0)))?;
    edit.delete_key(&key.id).map(|()| Value::Null)
}

pub fn show(request: &Request, directory: &Directory) -> Result<Value> {
    let key = named(request, directory)?;
    let mut fields = describe(request, key);
    let own = key.service.as_ref().and_then(|service| service.policy.clone());
    fields["policy"] = own.map_or_else(|| implied_policy(directory, key), Ok)?.into();
    (fields["userType"], fields["userProvider"]) = ("Service Account".into(), "builtin".into());
    Ok(fields)
}

/// The statements of the policies that are attached to the key's holder and to their groups.
fn implied_policy(directory: &Directory, key: &AccessKey) -> Result<String> {
    let mut policies = Vec::new();
    if let Some(name) = &key.user {
        let user = entity(directory, Kind::User, name)?;
        for holder in user.groups.iter().map(|group| entity(directory, Kind::Group, group)).chain([Ok(user)]) {
            policies.extend(holder?.attached.iter().filter_map(|arn| directory.policy(ACCOUNT, arn).ok()));
        }
    } else {
        policies.push(directory.minio_policy("consoleAdmin")?);
    }
    let statements =
        policies.into_iter().filter_map(|policy| super::policies::document(policy)["Statement"].as_array().cloned());
    Ok(json!({"Version": "2012-10-17", "Statement": statements.flatten().collect::<Value>()}).to_string())
}

pub fn list(request: &Request, directory: &Directory) -> Result<Value> {
    let keys = directory.keys_of(ACCOUNT, holder(request, directory, request.get("user"))?)?;
    let accounts: Value = keys.into_iter().filter(|key| is_shown(key)).map(|key| describe(request, key)).collect();
    Ok(json!({"accounts": accounts}))
}

/// Sessions are not stored, so none is listed.
pub fn list_by_user(request: &Request, directory: &Directory) -> Result<Value> {
    let (has_keys, has_all_users) = match request.text("listType")? {
        "all" => (true, true),
        "users-only" => (false, true),
        "svcacc-only" => (true, false),
        "sts-only" => (false, false),
        _ => return Err(Error::invalid("listType is all, users-only, svcacc-only or sts-only.")),
    };
    let named = request.each("users");
    let users: Vec<Option<&str>> = if request.flag("all")? && matches!(request.rights, Rights::All) {
        directory.entities(ACCOUNT, Kind::User).map(|user| Some(user.name.as_str())).chain([None]).collect()
    } else if named.is_empty() {
        vec![holder(request, directory, None)?]
    } else {
        named.into_iter().map(|name| holder(request, directory, Some(name))).collect::<Result<_>>()?
    };
    let mut keys: BTreeMap<_, Vec<Value>> = users.into_iter().map(|user| (user, Vec::new())).collect();
    for key in directory.keys(ACCOUNT).filter(|key| has_keys && is_shown(key)) {
        keys.entry(key.user.as_deref()).and_modify(|keys| keys.push(describe(request, key)));
    }
    let listed = keys.into_iter().filter(|(_, keys)| has_all_users || !keys.is_empty());
    Ok(listed
        .map(|(user, keys)| (user.unwrap_or(&request.root_key), json!({"serviceAccounts": keys, "stsKeys": []})))
        .collect())
}

fn describe(request: &Request, key: &AccessKey) -> Value {
    let ServiceAccount { policy, name, description } = key.service.clone().unwrap_or_default();
    json!({
        "accessKey": key.id,
        "parentUser": key.user.as_ref().unwrap_or(&request.root_key),
        "accountStatus": if key.is_active { "on" } else { "off" },
        "impliedPolicy": policy.is_none(),
        "name": name,
        "description": description,
        "expiration": date(key.expires.unwrap_or(Time(0))),
    })
}
