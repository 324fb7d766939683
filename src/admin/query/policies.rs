//! Inline and managed policies in the IAM API.

use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::entities::{entity, tag_list, tag_page};
use super::paging::{Page, is_under_prefix};
use crate::admin::call::{Call, date, done};
use crate::auth::URI_COMPONENT;
use crate::iam::records::{Kind, ManagedPolicy, PolicyVersion};
use crate::iam::{Code, Directory, Edit, Error, Result};

/// IAM returns every document percent-encoded.
pub fn encoded(document: &str) -> String {
    utf8_percent_encode(document, URI_COMPONENT).collect()
}

pub fn put_inline(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.put_inline(call.named()?, call.params.text("PolicyName")?, call.params.text("PolicyDocument")?))
}

pub fn get_inline(call: &Call, directory: &Directory) -> Result<Value> {
    let (entity, name) = (entity(call, directory)?, call.params.text("PolicyName")?);
    let document = entity.inline.get(name).ok_or_else(|| Error::missing("policy", name))?;
    let owner = format!("{}Name", call.kind.title());
    Ok(json!({owner: entity.name, "PolicyName": name, "PolicyDocument": encoded(document)}))
}

pub fn delete_inline(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.delete_inline(call.named()?, call.params.text("PolicyName")?))
}

pub fn list_inline(call: &Call, directory: &Directory) -> Result<Value> {
    let page = Page::of(call, entity(call, directory)?.inline.keys(), |name| name.to_string())?;
    Ok(page.answer("PolicyNames", |name| json!(name)))
}

pub fn attach(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.attach(call.named()?, arn(call)?))
}

pub fn detach(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.detach(call.named()?, arn(call)?))
}

pub fn list_attached(call: &Call, directory: &Directory) -> Result<Value> {
    let attached = entity(call, directory)?.attached.iter().map(|arn| directory.policy(call.account, arn));
    let attached = attached.collect::<Result<Vec<_>>>()?.into_iter().filter(|it| is_under_prefix(call, &it.path));
    let page = Page::of(call, attached, |policy| policy.arn())?;
    Ok(page.answer("AttachedPolicies", |policy| json!({"PolicyName": policy.name, "PolicyArn": policy.arn()})))
}

pub fn create(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let Call { params, account, .. } = call;
    let place = (params.get("Path").unwrap_or("/"), params.text("PolicyName")?);
    let arn = edit.create_policy(*account, place, params.text("PolicyDocument")?, params.get("Description"))?;
    edit.retag_policy(*account, &arn, &params.tags()?, &[])?;
    Ok(json!({"Policy": describe(call, edit, edit.policy(*account, &arn)?)}))
}

pub fn get(call: &Call, directory: &Directory) -> Result<Value> {
    Ok(json!({"Policy": describe(call, directory, policy(call, directory)?)}))
}

pub fn delete(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    if !policy(call, edit)?.others.is_empty() {
        return Err(Code::DeleteConflict.saying("Delete the policy's versions first, except for the default one."));
    }
    done(edit.delete_policy(call.account, arn(call)?))
}

pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    let is_built_in = match call.params.get("Scope") {
        None | Some("All") => None,
        Some("AWS") => Some(true),
        Some("Local") => Some(false),
        Some(_) => return Err(Error::invalid("Scope must be All, AWS or Local.")),
    };
    let only_attached = call.params.flag("OnlyAttached")?;
    let policies = directory.policies(call.account).filter(|policy| {
        is_built_in.is_none_or(|wanted| wanted == policy.account.is_none())
            && is_under_prefix(call, &policy.path)
            && (!only_attached || directory.holders(call.account, policy).next().is_some())
    });
    Ok(Page::of(call, policies, |policy| policy.arn())?.answer("Policies", |policy| describe(call, directory, policy)))
}

pub fn list_holders(call: &Call, directory: &Directory) -> Result<Value> {
    let filter = call.params.get("EntityFilter");
    let holders = directory.holders(call.account, policy(call, directory)?);
    let holders =
        holders.filter(|it| filter.is_none_or(|kind| kind == it.kind.title()) && is_under_prefix(call, &it.path));
    let page = Page::of(call, holders, |holder| holder.arn())?;
    let mut answer = page.answer("PolicyUsers", |_| Value::Null);
    for kind in [Kind::User, Kind::Group, Kind::Role] {
        let (title, of_kind) = (kind.title(), page.items.iter().filter(|holder| holder.kind == kind));
        answer[format!("Policy{title}s")] = of_kind
            .map(|holder| json!({format!("{title}Name"): holder.name, format!("{title}Id"): holder.id}))
            .collect();
    }
    Ok(answer)
}

pub fn create_version(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let (document, is_default) = (call.params.text("PolicyDocument")?, call.params.flag("SetAsDefault")?);
    let version = edit.add_version(call.account, arn(call)?, document, is_default)?;
    Ok(json!({"PolicyVersion": describe_version(policy(call, edit)?, &version)}))
}

pub fn get_version(call: &Call, directory: &Directory) -> Result<Value> {
    let (policy, id) = (policy(call, directory)?, call.params.text("VersionId")?);
    let version = policy.versions().find(|it| it.id() == id).ok_or_else(|| Error::missing("policy version", id))?;
    let mut fields = describe_version(policy, version);
    fields["Document"] = encoded(&version.document).into();
    Ok(json!({"PolicyVersion": fields}))
}

pub fn delete_version(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.delete_version(call.account, arn(call)?, call.params.text("VersionId")?))
}

pub fn set_default_version(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.set_default_version(call.account, arn(call)?, call.params.text("VersionId")?))
}

pub fn list_versions(call: &Call, directory: &Directory) -> Result<Value> {
    let policy = policy(call, directory)?;
    let newest_first = |version: &&PolicyVersion| format!("{:08x}", !version.number);
    Ok(Page::of(call, policy.versions(), newest_first)?.answer("Versions", |it| describe_version(policy, it)))
}

pub fn retag(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    done(edit.retag_policy(call.account, arn(call)?, &call.params.tags()?, &call.params.list("TagKeys", "")?))
}

pub fn list_tags(call: &Call, directory: &Directory) -> Result<Value> {
    tag_page(call, &policy(call, directory)?.tags)
}

fn arn(call: &Call) -> Result<&str> {
    call.params.text("PolicyArn")
}

fn policy<'d>(call: &Call, directory: &'d Directory) -> Result<&'d ManagedPolicy> {
    directory.policy(call.account, arn(call)?)
}

fn describe(call: &Call, directory: &Directory, policy: &ManagedPolicy) -> Value {
    json!({
        "PolicyName": policy.name,
        "PolicyId": policy.id,
        "Arn": policy.arn(),
        "Path": policy.path,
        "DefaultVersionId": policy.default.id(),
        "AttachmentCount": directory.holders(call.account, policy).count(),
        "PermissionsBoundaryUsageCount": 0,
        "IsAttachable": true,
        "Description": policy.description,
        "CreateDate": date(policy.created),
        "UpdateDate": policy.versions().map(|version| version.created).max().map(date),
        "Tags": tag_list(&policy.tags),
    })
}

fn describe_version(policy: &ManagedPolicy, version: &PolicyVersion) -> Value {
    let is_default = version.number == policy.default.number;
    json!({"VersionId": version.id(), "IsDefaultVersion": is_default, "CreateDate": date(version.created)})
}
