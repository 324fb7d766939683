//! Managed policies in the admin API, by name.

use serde_json::{Value, json};

use super::account;
use crate::admin::call::{Call, done};
use crate::iam::records::Kind;
use crate::iam::{Directory, Edit, Error, Result};

pub fn list(call: &Call, directory: &Directory) -> Result<Value> {
    let account = account(call, directory)?;
    let policies = directory.policies(account).map(|policy| {
        let attachments = directory.holders(account, policy).count();
        json!({"name": policy.name, "arn": policy.arn(), "version": policy.default.id(), "attachments": attachments})
    });
    Ok(policies.collect())
}

/// The document that is in force.
pub fn show(call: &Call, directory: &Directory) -> Result<Value> {
    let document = &directory.policy_named(account(call, directory)?, call.params.text("name")?)?.default.document;
    Ok(serde_json::from_str(document).unwrap_or_else(|_| document.as_str().into()))
}

pub fn put(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = account(call, edit)?;
    done(edit.put_policy(account, call.params.text("name")?, call.params.text("document")?))
}

pub fn remove(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = account(call, edit)?;
    let arn = edit.policy_named(account, call.params.text("name")?)?.arn();
    done(edit.delete_policy(account, &arn))
}

pub fn set_attached<const IS_ATTACHED: bool>(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = account(call, edit)?;
    let arn = edit.policy_named(account, call.params.text("name")?)?.arn();
    let kinds = [Kind::User, Kind::Group, Kind::Role].into_iter();
    let mut holders = kinds.filter_map(|kind| Some((account, kind, call.params.get(&kind.to_string())?)));
    let (Some(holder), None) = (holders.next(), holders.next()) else {
        return Err(Error::invalid("Name one user, group or role."));
    };
    if IS_ATTACHED {
        return done(edit.attach(holder, &arn));
    }
    // The name can also stand for a built-in policy that `mc` has attached.
    let twin = edit.minio_policy(call.params.text("name")?).ok().map(|policy| policy.arn());
    let had_twin = twin.is_some_and(|twin| edit.detach(holder, &twin).is_ok());
    done(edit.detach(holder, &arn).or_else(|error| if had_twin { Ok(()) } else { Err(error) }))
}
