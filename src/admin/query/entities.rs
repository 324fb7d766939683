//! Users, groups and roles in the IAM API.

use serde_json::{Value, json};

use super::paging::{Page, is_under_prefix};
use super::policies::encoded;
use crate::admin::call::{Call, date, done};
use crate::iam::records::{Entity, Kind, Tags};
use crate::iam::{Directory, Edit, Error, Result};

pub fn create(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let (named, params) = (call.named()?, &call.params);
    edit.create(named, params.get("Path").unwrap_or("/"))?;
    edit.retag(named, &params.tags()?, &[])?;
    if call.kind == Kind::Role {
        let trust = params.text("AssumeRolePolicyDocument")?;
        edit.set_role(named, Some(trust), params.get("Description"), params.parsed("MaxSessionDuration")?)?;
    }
    Ok(whole(entity(call, edit)?))
}

pub fn get_user(call: &Call, directory: &Directory) -> Result<Value> {
    if let Some(name) = call.user_or_caller()? {
        return Ok(whole(directory.entity(call.account, Kind::User, name)?));
    }
    let (id, arn) = (call.account.to_string(), call.caller().arn());
    Ok(json!({"User": {"UserId": id, "Arn": arn, "CreateDate": date(directory.account(&id)?.created)}}))
}

pub fn get_group(call: &Call, directory: &Directory) -> Result<Value> {
    let group = entity(call, directory)?;
    let mut answer = listing(call, Kind::User, directory.members(group))?;
    answer["Group"] = brief(group);
    Ok(answer)
}

pub fn get_role(call: &Call, directory: &Directory) -> Result<Value> {
    entity(call, directory).map(whole)
}

pub fn rename(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let name = call.params.get(&format!("New{}Name", call.kind.title()));
    done(edit.rename(call.named()?, name, call.params.get("NewPath")))
}

pub fn update_role(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    edit.set_role(call.named()?, None, call.params.get("Description"), call.params.parsed("MaxSessionDuration")?)?;
    get_role(call, edit)
}

pub fn update_trust(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.set_role(call.named()?, Some(call.params.text("PolicyDocument")?), None, None))
}

pub fn delete(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.delete(call.named()?))
}

pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    let entities = directory.entities(call.account, call.kind);
    listing(call, call.kind, entities.filter(|entity| is_under_prefix(call, &entity.path)))
}

pub fn retag(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.retag(call.named()?, &call.params.tags()?, &call.params.list("TagKeys", "")?))
}

pub fn list_tags(call: &Call, directory: &Directory) -> Result<Value> {
    tag_page(call, &entity(call, directory)?.tags)
}

pub fn set_membership<const IS_MEMBER: bool>(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.set_membership(call.account, call.params.text("GroupName")?, call.params.text("UserName")?, IS_MEMBER))
}

pub fn list_groups_of_user(call: &Call, directory: &Directory) -> Result<Value> {
    let names = &entity(call, directory)?.groups;
    let groups = directory.entities(call.account, Kind::Group).filter(|group| names.contains(&group.name));
    listing(call, Kind::Group, groups)
}

/// An empty list of things that no user or role can have.
pub fn none(call: &Call, directory: &Directory, list: &str) -> Result<Value> {
    entity(call, directory).map(|_| json!({list: [], "IsTruncated": false}))
}

pub fn login_profile(call: &Call, directory: &Directory) -> Result<Value> {
    Err(Error::missing("login profile of user", &entity(call, directory)?.name))
}

pub fn entity<'d>(call: &Call, directory: &'d Directory) -> Result<&'d Entity> {
    let (account, kind, name) = call.named()?;
    directory.entity(account, kind, name)
}

pub fn tag_page(call: &Call, tags: &Tags) -> Result<Value> {
    Ok(Page::of(call, tags, |(key, _)| key.to_string())?.answer("Tags", |&pair| tag(pair)))
}

/// `Null` if there are none.
pub fn tag_list(tags: &Tags) -> Value {
    if tags.is_empty() { Value::Null } else { tags.iter().map(tag).collect() }
}

fn tag((key, value): (&String, &String)) -> Value {
    json!({"Key": key, "Value": value})
}

fn listing<'d>(call: &Call, kind: Kind, entities: impl Iterator<Item = &'d Entity>) -> Result<Value> {
    let page = Page::of(call, entities, |entity| entity.name.to_ascii_lowercase())?;
    Ok(page.answer(&format!("{}s", kind.title()), |entity| brief(entity)))
}

fn whole(entity: &Entity) -> Value {
    let mut fields = brief(entity);
    fields["Tags"] = tag_list(&entity.tags);
    json!({entity.kind.title(): fields})
}

fn brief(entity: &Entity) -> Value {
    let (title, role) = (entity.kind.title(), entity.role.as_ref());
    json!({
        "Path": entity.path,
        format!("{title}Name"): entity.name,
        format!("{title}Id"): entity.id,
        "Arn": entity.arn(),
        "CreateDate": date(entity.created),
        "AssumeRolePolicyDocument": role.map(|role| encoded(&role.trust)),
        "Description": role.map(|role| &role.description),
        "MaxSessionDuration": role.map(|role| role.max_session_seconds),
    })
}
