//! Users, groups and roles in the admin API.

use serde_json::{Value, json};

use super::account;
use crate::admin::call::{Call, date, done};
use crate::iam::records::{Entity, Kind};
use crate::iam::{Directory, Edit, Result};

pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    Ok(directory.entities(account(call, directory)?, call.kind).map(brief).collect())
}

pub fn show(call: &Call, directory: &Directory) -> Result<Value> {
    let entity = directory.entity(account(call, directory)?, call.kind, call.params.text("name")?)?;
    let mut fields = brief(entity);
    fields["arn"] = entity.arn().into();
    if entity.is_disabled() {
        fields["disabled"] = true.into();
    }
    fields["inlinePolicies"] = entity.inline.keys().map(String::as_str).collect();
    if entity.kind == Kind::User {
        let keys = directory.keys_of(entity.account, Some(&entity.name))?;
        fields["accessKeys"] = keys.iter().map(|key| key.id.as_str()).collect();
    } else if let Some(role) = &entity.role {
        fields["maxSessionSeconds"] = role.max_session_seconds.into();
        fields["trust"] = serde_json::from_str(&role.trust).unwrap_or_else(|_| role.trust.as_str().into());
    } else {
        fields["members"] = directory.members(entity).map(|user| user.name.as_str()).collect();
    }
    Ok(fields)
}

pub fn add(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let named = (account(call, edit)?, call.kind, call.params.text("name")?);
    edit.create(named, "/")?;
    if call.kind == Kind::Role {
        edit.set_role(named, Some(call.params.text("trust")?), None, call.params.parsed("maxSessionSeconds")?)?;
    }
    show(call, edit)
}

pub fn remove(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = account(call, edit)?;
    done(edit.purge((account, call.kind, call.params.text("name")?)))
}

pub fn set_membership<const IS_MEMBER: bool>(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = account(call, edit)?;
    done(edit.set_membership(account, call.params.text("name")?, call.params.text("user")?, IS_MEMBER))
}

fn brief(entity: &Entity) -> Value {
    let policies: Vec<&str> = entity.attached.iter().filter_map(|arn| arn.rsplit('/').next()).collect();
    let mut fields = json!({"name": entity.name, "created": date(entity.created), "policies": policies});
    if entity.kind == Kind::User {
        fields["groups"] = json!(entity.groups);
    }
    fields
}
