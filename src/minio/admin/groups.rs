//! Groups. The first members make one, and removing no members deletes it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::policies;
use super::request::{ACCOUNT, Request, entity, is_enabled, status};
use crate::admin::date;
use crate::iam::records::Kind;
use crate::iam::{Code, Directory, Edit, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Change {
    group: String,
    members: Option<Vec<String>>,
    group_status: Option<String>,
    #[serde(default)]
    is_remove: bool,
}

pub fn update(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let Change { group, members, group_status, is_remove } = request.json()?;
    let (named, members) = ((ACCOUNT, Kind::Group, group.as_str()), members.unwrap_or_default());
    match entity(edit, Kind::Group, &group) {
        Err(error) if is_remove => return Err(error),
        Err(_) => edit.create(named, "/")?,
        Ok(found) if is_remove && members.is_empty() => {
            if edit.members(found).next().is_some() {
                return Err(Code::DeleteConflict
                    .saying(format_args!("The group {group} is not empty. Remove its members first.")));
            }
            return edit.purge(named).map(|()| Value::Null);
        }
        Ok(_) => {}
    }
    for member in &members {
        entity(edit, Kind::User, member)?;
        edit.set_membership(ACCOUNT, &group, member, !is_remove)?;
    }
    // Clients send `enabled` unasked, so that enables nothing.
    if group_status.filter(|status| !status.is_empty()).map(|status| is_enabled(&status)).transpose()? == Some(false) {
        return Err(Code::NotImplemented.saying("groupStatus is not supported here; use `mc admin group disable`."));
    }
    Ok(Value::Null)
}

pub fn set_status(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let name = request.text("group")?;
    entity(edit, Kind::Group, name)?;
    edit.set_enabled((ACCOUNT, Kind::Group, name), is_enabled(request.text("status")?)?).map(|()| Value::Null)
}

pub fn show(request: &Request, directory: &Directory) -> Result<Value> {
    let group = entity(directory, Kind::Group, request.text("group")?)?;
    Ok(json!({
        "name": group.name,
        "status": status(group),
        "members": directory.members(group).map(|user| user.name.as_str()).collect::<Value>(),
        "policy": policies::names(group).join(","),
        "updatedAt": date(group.created),
    }))
}

pub fn list(_: &Request, directory: &Directory) -> Result<Value> {
    Ok(directory.entities(ACCOUNT, Kind::Group).map(|group| group.name.as_str()).collect())
}
