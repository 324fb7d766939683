//! Managed policies, and who has them. One that is made here has MinIO's meaning.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{ACCOUNT, Request, entity};
use crate::admin::date;
use crate::iam::records::{Dialect, Entity, Kind, ManagedPolicy};
use crate::iam::{Code, Directory, Edit, Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Association {
    policies: Vec<String>,
    #[serde(default)]
    user: String,
    #[serde(default)]
    group: String,
}

pub fn name_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// Of those that are attached to it.
pub fn names(holder: &Entity) -> Vec<&str> {
    holder.attached.iter().map(|arn| name_in(arn)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// As MinIO's clients need it, with a list of statements.
pub fn document(policy: &ManagedPolicy) -> Value {
    let mut json: Value =
        serde_json::from_str(policy.default.document.trim_start_matches('\u{feff}')).unwrap_or_default();
    if let Some(statement) = json.get_mut("Statement").filter(|statement| statement.is_object()) {
        *statement = json!([statement.take()]);
    }
    json
}

pub fn put(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let name = request.text("name")?;
    let text =
        str::from_utf8(&request.body).map_err(|_| Code::MalformedPolicyDocument.saying("The policy is not UTF-8."))?;
    if let Some(other) = edit.policy_named(ACCOUNT, name).ok().filter(|policy| policy.name != name) {
        return Err(Error::invalid(format_args!(
            "The policy {} exists, and names differ by more than case.",
            other.name
        )));
    }
    edit.put_policy_in(Some(Dialect::Minio), ACCOUNT, name, text).map(|()| Value::Null)
}

pub fn remove(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let arn = edit.policy_named(ACCOUNT, request.text("name")?)?.arn();
    edit.delete_policy(ACCOUNT, &arn).map(|()| Value::Null)
}

pub fn show(request: &Request, directory: &Directory) -> Result<Value> {
    let policy = directory.minio_policy(request.text("name")?)?;
    if request.get("v").is_none() {
        return Ok(document(policy));
    }
    let [created, updated] = [policy.created, policy.default.created].map(date);
    Ok(json!({"PolicyName": policy.name, "Policy": document(policy), "CreateDate": created, "UpdateDate": updated}))
}

/// Without AWS's built-in ones, which not every client of MinIO can read.
pub fn list(_: &Request, directory: &Directory) -> Result<Value> {
    let is_listed = |policy: &&ManagedPolicy| {
        policy.account.is_some()
            || directory.minio_policy(&policy.name).is_ok_and(|twin| twin.default.dialect.is_some())
    };
    Ok(directory.policies(ACCOUNT).filter(is_listed).map(|policy| (policy.name.as_str(), document(policy))).collect())
}

pub fn set_attached<const IS_ATTACHED: bool>(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let Association { policies, user, group } = request.json()?;
    let (kind, name) = match (user.as_str(), group.as_str()) {
        (name, "") if !name.is_empty() => (Kind::User, name),
        ("", name) if !name.is_empty() => (Kind::Group, name),
        _ => return Err(Error::invalid("Name one user or one group.")),
    };
    let mut changed = Vec::new();
    for policy in &policies {
        let (mut held, arn) = (entity(edit, kind, name)?.attached.clone(), edit.minio_policy(policy)?.arn());
        held.retain(|held| name_in(held) == name_in(&arn));
        if IS_ATTACHED && held.is_empty() {
            edit.attach((ACCOUNT, kind, name), &arn)?;
            changed.push(policy);
        } else if !IS_ATTACHED && !held.is_empty() {
            held.iter().try_for_each(|arn| edit.detach((ACCOUNT, kind, name), arn))?;
            changed.push(policy);
        }
    }
    if changed.is_empty() {
        return Err(Code::EntityAlreadyExists.saying("The policy change is already in effect."));
    }
    let field = if IS_ATTACHED { "policiesAttached" } else { "policiesDetached" };
    Ok(json!({field: changed, "updatedAt": request.call.circumstances.time}))
}

/// The older call, which names all that a holder is to have.
pub fn replace(request: &Request, edit: &mut Edit<'_>) -> Result<Value> {
    let (kind, name) = (if request.flag("isGroup")? { Kind::Group } else { Kind::User }, request.text("userOrGroup")?);
    let held = entity(edit, kind, name)?.attached.clone();
    held.iter().try_for_each(|arn| edit.detach((ACCOUNT, kind, name), arn))?;
    for policy in split(request.get("policyName").unwrap_or_default()) {
        let arn = edit.minio_policy(policy)?.arn();
        edit.attach((ACCOUNT, kind, name), &arn)?;
    }
    Ok(Value::Null)
}

pub fn split(names: &str) -> impl Iterator<Item = &str> {
    names.split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// With nothing named, the holders of every policy.
pub fn entities(request: &Request, directory: &Directory) -> Result<Value> {
    let [users, groups, policies] = ["user", "group", "policy"].map(|name| request.each(name));
    let of_group = |name: &str| {
        let group = entity(directory, Kind::Group, name).ok().filter(|group| !group.attached.is_empty())?;
        Some(json!({"group": name, "policies": names(group)}))
    };
    let of_user = |name: &str| {
        let user = entity(directory, Kind::User, name).ok()?;
        let inherited: Value = user.groups.iter().filter_map(|group| of_group(group)).collect();
        Some(json!({"user": name, "policies": names(user), "memberOfMappings": inherited}))
    };
    let wants_all = users.is_empty() && groups.is_empty() && policies.is_empty();
    let mut holders: BTreeMap<&str, [Vec<&str>; 2]> = BTreeMap::new();
    for (column, kind) in [Kind::User, Kind::Group].into_iter().enumerate() {
        for holder in directory.entities(ACCOUNT, kind) {
            for policy in names(holder).into_iter().filter(|name| wants_all || policies.contains(name)) {
                holders.entry(policy).or_default()[column].push(&holder.name);
            }
        }
    }
    let holders =
        holders.iter().map(|(policy, [users, groups])| json!({"policy": policy, "users": users, "groups": groups}));
    Ok(json!({
        "timestamp": request.call.circumstances.time,
        "userMappings": users.into_iter().filter_map(of_user).collect::<Value>(),
        "groupMappings": groups.into_iter().filter_map(of_group).collect::<Value>(),
        "policyMappings": holders.collect::<Value>(),
    }))
}
