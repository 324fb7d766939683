//! Access keys in the IAM API. A secret is shown once, when its key is made.

use serde_json::{Value, json};

use super::paging::Page;
use crate::admin::call::{Call, date, done};
use crate::iam::records::AccessKey;
use crate::iam::{Directory, Edit, Error, NewKey, Result};

pub fn create(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let key = edit.create_key(call.account, call.user_or_caller()?, NewKey::default())?;
    let mut fields = describe(&key);
    fields["SecretAccessKey"] = key.secret.secret().expose().into();
    Ok(json!({"AccessKey": fields}))
}

pub fn update(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let is_active = match call.params.text("Status")? {
        "Active" => true,
        "Inactive" => false,
        _ => return Err(Error::invalid("Status must be Active or Inactive.")),
    };
    let id = held_key(call, edit)?;
    done(edit.set_key_status(id, is_active))
}

pub fn delete(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let id = held_key(call, edit)?;
    done(edit.delete_key(id))
}

pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    let keys = directory.keys_of(call.account, call.user_or_caller()?)?;
    Ok(Page::of(call, keys, |key| key.id.clone())?.answer("AccessKeyMetadata", |key| describe(key)))
}

/// The call was authorized for one user, so another's key is not found.
fn held_key<'c>(call: &'c Call, directory: &Directory) -> Result<&'c str> {
    let (id, held) = (call.params.text("AccessKeyId")?, directory.keys_of(call.account, call.user_or_caller()?)?);
    if held.iter().any(|key| key.id == id) { Ok(id) } else { Err(Error::missing("access key", id)) }
}

fn describe(key: &AccessKey) -> Value {
    let status = if key.is_active { "Active" } else { "Inactive" };
    json!({"UserName": key.user, "AccessKeyId": key.id, "Status": status, "CreateDate": date(key.created)})
}
