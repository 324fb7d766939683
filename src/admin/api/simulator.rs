//! Answers whether a user or a role may do something, with the evaluator that would judge the real request.

use std::sync::Arc;

use serde_json::json;

use super::{Answer, account, engine_error};
use crate::access::policy::{Policy, PolicyKind};
use crate::access::{Circumstances, NamedPolicy, Principal, PrincipalKind, Question, Resource};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::engine::{self, AccountId, BucketName, ObjectKey};
use crate::iam::records::Kind;
use crate::iam::{Code, Directory, Error, Result};

const BUCKETS: &str = "arn:aws:s3:::";

pub fn simulate<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (params, principal) = (&call.params, principal(call, &*parts.iam.directory().await?)?);
        let action = params.text("action")?.trim();
        if !action.contains(':') || action.contains(['*', '?']) {
            return Err(Error::invalid("Name one action, such as s3:GetObject."));
        }
        let arn = match params.get("resource").unwrap_or("*") {
            arn if arn == "*" || arn.starts_with("arn:") => arn.to_owned(),
            path => [BUCKETS, path.trim_start_matches("s3://")].concat(),
        };
        let path = arn.strip_prefix(BUCKETS).unwrap_or_default();
        let (name, key) = path.split_once('/').unwrap_or((path, ""));
        let bucket = match BucketName::new(name) {
            Ok(name) => found(parts.engine.bucket(&name).await)?,
            Err(_) => None,
        };
        // A write or a deletion is decided without a look at what the key holds.
        let is_about_key = ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"].contains(&action);
        let object = match (&bucket, ObjectKey::new(key.into())) {
            (Some(bucket), Ok(key)) if !is_about_key => found(parts.engine.look_at_object(bucket, &key, None).await)?,
            _ => None,
        };
        let resource = match (&bucket, &object) {
            (Some(bucket), Some(object)) => Resource::Version(bucket, key, object.version()),
            (Some(bucket), None) if key.is_empty() => Resource::Bucket(bucket),
            (Some(bucket), None) => Resource::Key(bucket, key),
            _ if action.starts_with("admin:") => Resource::OfAccount("*", AccountId::FIRST),
            _ => Resource::Own(&arn),
        };
        let circumstances = &Circumstances {
            source: params.parsed("sourceIp")?.unwrap_or(call.circumstances.source),
            is_secure: params.parsed("secure")?.unwrap_or(call.circumstances.is_secure),
            user_agent: None,
            referer: None,
            ..call.circumstances.clone()
        };
        let facts = &|name: &str| params.get("prefix").filter(|_| name == "s3:prefix").map(|it| vec![it.to_owned()]);
        let question = Question { principal: &principal, action, resource, circumstances, facts };
        let decision = parts.authorizer.authorize(&question).await;
        Ok(json!({
            "allowed": decision.is_allowed, "decision": decision.to_string(), "principal": principal.arn(),
            "action": action, "resource": resource.arn(),
        }))
    })
}

fn found<T>(result: engine::Result<T>) -> Result<Option<T>> {
    match result {
        Err(engine::Error::NoSuchBucket | engine::Error::NoSuchKey { .. }) => Ok(None),
        result => result.map(Some).map_err(engine_error),
    }
}

/// A draft is added to their policies. Alone, it stands for a user who has no other.
fn principal(call: &Call, directory: &Directory) -> Result<Principal> {
    let (account, draft) = (account(call, directory)?, call.params.get("document"));
    let named = |kind, name| directory.principal(directory.entity(account, kind, name)?, name);
    let mut principal = match (call.params.get("user"), call.params.get("role")) {
        (Some(user), None) => named(Kind::User, user)?,
        (None, Some(role)) => named(Kind::Role, role)?,
        (None, None) if draft.is_some() => Principal {
            kind: PrincipalKind::User,
            account: Some(account),
            arns: vec![format!("arn:aws:iam::{account}:user/")],
            ..Principal::default()
        },
        _ => return Err(Error::invalid("Name one user or role, or give a document.")),
    };
    if let Some(text) = draft {
        let policy = Policy::parse(text, PolicyKind::Identity);
        let policy = Arc::new(policy.map_err(|error| Code::MalformedPolicyDocument.saying(error))?);
        principal.policies.push(NamedPolicy { name: "the draft".into(), policy });
    }
    Ok(principal)
}
