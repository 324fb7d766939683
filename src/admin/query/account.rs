//! The IAM calls that are about the whole account, and the simulator.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::access::{NoFacts, Question, Resource};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::iam::limits::{ATTACHED_POLICIES, GROUPS_PER_USER, KEYS_PER_USER, PAGE_ITEMS, PER_ACCOUNT, POLICY_VERSIONS};
use crate::iam::records::Kind;
use crate::iam::{Directory, Error, Result};

pub fn summary(call: &Call, directory: &Directory) -> Result<Value> {
    let count = |kind| directory.entities(call.account, kind).count();
    let figures = [
        ("Users", count(Kind::User)),
        ("Groups", count(Kind::Group)),
        ("Roles", count(Kind::Role)),
        ("Policies", directory.policies(call.account).filter(|policy| policy.account.is_some()).count()),
        ("UsersQuota", PER_ACCOUNT),
        ("GroupsQuota", PER_ACCOUNT),
        ("RolesQuota", PER_ACCOUNT),
        ("PoliciesQuota", PER_ACCOUNT),
        ("AccessKeysPerUserQuota", KEYS_PER_USER),
        ("GroupsPerUserQuota", GROUPS_PER_USER),
        ("AttachedPoliciesPerUserQuota", ATTACHED_POLICIES),
        ("AttachedPoliciesPerGroupQuota", ATTACHED_POLICIES),
        ("AttachedPoliciesPerRoleQuota", ATTACHED_POLICIES),
        ("VersionsPerPolicyQuota", POLICY_VERSIONS),
    ];
    Ok(json!({"SummaryMap": {"entry": figures.map(|(key, value)| json!({"key": key, "value": value}))}}))
}

/// An account's name is its one alias.
pub fn aliases(call: &Call, directory: &Directory) -> Result<Value> {
    Ok(json!({"AccountAliases": [directory.account(&call.account.to_string())?.name], "IsTruncated": false}))
}

pub fn devices(_: &Call, _: &Directory) -> Result<Value> {
    Ok(json!({"VirtualMFADevices": [], "IsTruncated": false}))
}

/// The OpenID provider belongs to the server's config, and no account has one of its own.
pub fn providers(_: &Call, _: &Directory) -> Result<Value> {
    Ok(json!({"OpenIDConnectProviderList": []}))
}

/// As on AWS, only the identity's own policies are asked, and not those of buckets.
pub fn simulate<'c>(call: &'c Call, parts: &'c Parts) -> BoxFuture<'c, Result<Value>> {
    Box::pin(async move {
        let (directory, source) = (parts.iam.directory().await?, call.params.text("PolicySourceArn")?);
        let mut entities = [Kind::User, Kind::Group, Kind::Role].into_iter().filter_map(|kind| {
            directory.entity(call.account, kind, source.rsplit('/').next()?).ok().filter(|it| it.arn() == source)
        });
        let entity = entities.next().ok_or_else(|| Error::missing("user, group or role", source))?;
        let principal = directory.principal(entity, "simulation")?;
        let (actions, mut arns) = (call.params.list("ActionNames", "")?, call.params.list("ResourceArns", "")?);
        arns.extend(arns.is_empty().then_some("*"));
        if actions.len() * arns.len() > PAGE_ITEMS {
            return Err(Error::invalid(format_args!("One call simulates up to {PAGE_ITEMS} requests.")));
        }
        let mut results = Vec::new();
        for action in actions {
            for arn in &arns {
                let (resource, circumstances) = (Resource::Own(arn), &call.circumstances);
                let question = Question { principal: &principal, action, resource, circumstances, facts: &NoFacts };
                let verdict = match parts.authorizer.authorize(&question).await {
                    decision if decision.is_allowed => "allowed",
                    decision if decision.is_explicit_deny() => "explicitDeny",
                    _ => "implicitDeny",
                };
                results.push(json!({"EvalActionName": action, "EvalResourceName": arn, "EvalDecision": verdict}));
            }
        }
        Ok(json!({"EvaluationResults": results, "IsTruncated": false}))
    })
}
