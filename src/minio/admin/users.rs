//! Users. One of MinIO's is a user with an access key of the same name.

use serde::Deserialize;
use serde_json::{Value, json};

use super::policies;
use super::request::{ACCOUNT, Request, Rights, entity, is_enabled, status};
use crate::admin::date;
use crate::config::Secret;
use crate::iam::records::{Entity, Kind};
use crate::iam::{Code, Directory, Edit, Error, NewKey, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewUser {
    secret_key: String,
    status: Option<String>,
}

/// A user who exists gets the new secret.
pub fn add(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let (name, NewUser { secret_key, status }) = (request.text("accessKey")?, request.json()?);
    request.check_about(Some(name))?;
    if matches!(request.rights, Rights::Own(_)) && request.call.caller().name != name {
        return Err(Code::AccessDenied.saying("Users can change only the secret of the key that they call with."));
    }
    let (named, secret) = ((ACCOUNT, Kind::User, name), Secret::new(secret_key));
    if entity(edit, Kind::User, name).is_err() {
        edit.create(named, "/")?;
    }
    if edit.key(name).is_ok_and(|key| key.account == ACCOUNT && key.user.as_deref() == Some(name)) {
        edit.set_key_secret(name, &secret)?;
    } else {
        edit.create_key(ACCOUNT, Some(name), NewKey { id: Some(name), secret: Some(secret), ..NewKey::default() })?;
    }
    if let Some(status) = status.filter(|status| !status.is_empty()) {
        edit.set_enabled(named, is_enabled(&status)?)?;
    }
    Ok(Value::Null)
}

pub fn remove(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let name = another(request, edit)?;
    edit.purge((ACCOUNT, Kind::User, name)).map(|()| Value::Null)
}

pub fn set_status(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let name = another(request, edit)?;
    edit.set_enabled((ACCOUNT, Kind::User, name), is_enabled(request.text("status")?)?).map(|()| Value::Null)
}

fn another<'r>(request: &'r Request, directory: &Directory) -> Result<&'r str> {
    let name = request.text("accessKey")?;
    if request.own_user() == Some(Some(name)) {
        return Err(Error::invalid("Users cannot remove, enable or disable themselves."));
    }
    entity(directory, Kind::User, name).map(|_| name)
}

pub fn show(request: &Request, directory: &Directory) -> Result<Value> {
    let name = request.text("accessKey")?;
    request.check_about(Some(name))?;
    entity(directory, Kind::User, name).map(describe)
}

pub fn list(_: &Request, directory: &Directory) -> Result<Value> {
    Ok(directory.entities(ACCOUNT, Kind::User).map(|user| (user.name.as_str(), describe(user))).collect())
}

fn describe(user: &Entity) -> Value {
    let policies = policies::names(user).join(",");
    json!({"policyName": policies, "status": status(user), "memberOf": user.groups, "updatedAt": date(user.created)})
}
