//! Access keys in the admin API. A secret is shown once, and only if the server made it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::account;
use crate::access::PrincipalKind;
use crate::admin::call::{Call, date, done};
use crate::engine::{AccountId, Time};
use crate::iam::records::{AccessKey, Kind};
use crate::iam::{Code, Directory, Edit, Error, NewKey, Result};

/// Those of one user, or all of the account's.
pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    let account = account(call, directory)?;
    let keys = match call.params.get("user") {
        Some(user) => directory.keys_of(account, Some(user))?,
        None => directory.keys(account).collect(),
    };
    Ok(keys.into_iter().map(|key| describe(call, key)).collect())
}

pub fn add(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let (account, user) = (account(call, edit)?, call.params.get("user"));
    check_holder(call, user)?;
    create(call, edit, account, user)
}

/// A user and their first key, both or neither.
pub fn add_user(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let (account, name) = (account(call, edit)?, call.params.text("name")?);
    edit.create((account, Kind::User, name), "/")?;
    create(call, edit, account, Some(name))
}

pub fn set_status<const IS_ACTIVE: bool>(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let id = named_key(call, edit)?;
    done(edit.set_key_status(id, IS_ACTIVE))
}

pub fn remove(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let id = named_key(call, edit)?;
    done(edit.delete_key(id))
}

pub fn create(call: &Call, edit: &mut Edit<'_>, account: AccountId, user: Option<&str>) -> Result<Value> {
    let secret = call.params.secret("secretKey").ok();
    let (is_generated, expires) = (secret.is_none(), call.params.parsed::<Timestamp>("expires")?.map(Time::from));
    let new = NewKey { id: call.params.get("accessKey"), secret, expires, ..NewKey::default() };
    let key = edit.create_key(account, user, new)?;
    let mut fields = describe(call, &key);
    if is_generated {
        fields["secretKey"] = key.secret.secret().expose().into();
    }
    Ok(fields)
}

fn named_key<'c>(call: &'c Call, directory: &Directory) -> Result<&'c str> {
    let id = call.params.text("accessKey")?;
    let key = directory.key(id)?;
    if call.params.get("account").is_some() && key.account != account(call, directory)? {
        return Err(Error::missing("access key", id));
    }
    check_holder(call, key.user.as_deref()).map(|()| id)
}

/// No policy lets anyone become the root user of an account that exists.
fn check_holder(call: &Call, user: Option<&str>) -> Result<()> {
    if user.is_none() && call.caller().kind != PrincipalKind::Root {
        return Err(Code::AccessDenied.saying("Only the first account's root user can manage the keys of root users."));
    }
    Ok(())
}

fn describe(call: &Call, key: &AccessKey) -> Value {
    let status = match key.expires {
        Some(expires) if expires <= call.circumstances.time.into() => "expired",
        _ if key.is_active => "active",
        _ => "disabled",
    };
    json!({
        "account": key.account.to_string(),
        "user": key.user,
        "status": status,
        "created": date(key.created),
        "expires": key.expires.map(date),
        "accessKey": key.id,
    })
}
