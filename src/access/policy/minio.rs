//! Where MinIO reads a policy otherwise than AWS. A policy of its kind gives what it gave there, and nothing that MinIO
//! lacks, unless it could have changed the bucket's policy to the same effect.

use super::json::Json;
use super::pattern::{Pattern, Syntax};
use super::{Effect, Statement, Subject, actions};
use crate::access::Facts;

const BUCKETS: &str = "arn:aws:s3:::";
/// Those of MinIO's that no bucket's policy names.
const OWN_ACTIONS: [&str; 3] = ["s3:DeleteBucketCors", "s3:PutObjectFanOut", "s3:ResetBucketReplicationState"];

/// Without the empty elements that MinIO writes for those that are not set.
pub fn tidied(json: Json) -> Json {
    let Json::Object(mut fields) = json else { return json };
    fields.retain(|(name, value)| match (name.as_str(), value) {
        ("ID", _) => false,
        ("Version", Json::Text(text)) => !text.is_empty(),
        _ => true,
    });
    for (_, statements) in &mut fields {
        let Json::List(statements) = statements else { continue };
        for statement in statements {
            if let Json::Object(elements) = statement {
                elements.retain(|(_, value)| !value.entries().is_empty());
            }
        }
    }
    Json::Object(fields)
}

pub fn needs_no_resource(action: &str) -> bool {
    ["admin:", "kms:", "sts:"].iter().any(|service| action.starts_with(service))
}

pub fn is_action(text: &str) -> bool {
    let is_of_s3 = |pattern: Pattern| {
        actions::all().chain(OWN_ACTIONS.map(String::from)).any(|action| pattern.matches_ignoring_case(&action))
    };
    needs_no_resource(text) || Pattern::parse(text, Syntax { wildcards: true, variables: false }).is_ok_and(is_of_s3)
}

/// AWS's name for the operator. MinIO negates the outcome for the whole set, and not that for each value.
pub fn operator(name: &str) -> String {
    match name.split_once(':').filter(|(_, test)| test.starts_with("StringNot")) {
        Some(("ForAllValues", test)) => format!("ForAnyValue:{test}"),
        Some(("ForAnyValue", test)) => format!("ForAllValues:{test}"),
        _ => name.into(),
    }
}

/// A question as MinIO would have put it.
pub struct Reading<'r> {
    subject: &'r Subject<'r>,
    action: &'r str,
    /// A bucket's ends in a slash, so that `BUCKET/*` covers the bucket too.
    resource: String,
}

impl<'r> Reading<'r> {
    pub fn of(subject: &'r Subject<'r>) -> Self {
        let path = subject.resource.strip_prefix(BUCKETS).filter(|&path| path != "*").unwrap_or_default();
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let action = action_of(subject);
        let key = if action.ends_with("BucketPolicy") { "" } else { key };
        Self { subject, action, resource: format!("{BUCKETS}{bucket}/{key}") }
    }

    pub fn applies(&self, statement: &Statement) -> bool {
        let names = |action| statement.actions.covers(|pattern| pattern.matches_ignoring_case(action));
        let is_deny = statement.effect == Effect::Deny;
        let has_action = match self.action {
            "s3:GetObject" => statement
                .actions
                .covers(|it| it.matches_ignoring_case("s3:GetObject") || it.literal() == Some("s3:GetObjectVersion")),
            "s3:DeleteObjectVersion" => names("s3:DeleteObject") || (is_deny && names(self.action)),
            "s3:ListBucketVersions" => names(self.action) || names("s3:ListBucket"),
            action => names(action) && (is_deny || action.starts_with("s3:") || action.starts_with("admin:")),
        };
        let has_resource = |pattern: &Pattern| {
            pattern.matches(&self.resource, self)
                || (!pattern.has_wildcards() && pattern.matches(self.resource.trim_end_matches('/'), self))
        };
        has_action
            && statement.resources.as_ref().is_none_or(|listed| listed.covers(has_resource))
            && statement.conditions.iter().all(|condition| condition.holds(self))
    }
}

fn action_of<'s>(subject: &Subject<'s>) -> &'s str {
    let is_in_write = || subject.facts.get("s3:objectcreationoperation").is_some();
    match subject.action {
        "s3:GetObjectVersion" => "s3:GetObject",
        // Tags come with a new object, and with the source of a copy.
        "s3:PutObjectTagging" if subject.is_key => "s3:PutObject",
        "s3:GetObjectTagging" | "s3:GetObjectVersionTagging" if is_in_write() => "s3:GetObject",
        "s3:GetObjectVersionTagging" => "s3:GetObjectTagging",
        "s3:PutObjectVersionTagging" => "s3:PutObjectTagging",
        "s3:DeleteObjectVersionTagging" => "s3:DeleteObjectTagging",
        "s3:GetBucketAcl"
        | "s3:GetObjectAcl"
        | "s3:GetObjectVersionAcl"
        | "s3:GetBucketWebsite"
        | "s3:GetAccelerateConfiguration"
        | "s3:GetBucketLogging"
        | "s3:GetBucketRequestPayment"
        | "s3:GetBucketOwnershipControls"
        | "s3:GetBucketPublicAccessBlock" => "s3:GetBucketPolicy",
        "s3:PutBucketAcl"
        | "s3:PutObjectAcl"
        | "s3:PutObjectVersionAcl"
        | "s3:PutBucketWebsite"
        | "s3:DeleteBucketWebsite"
        | "s3:PutBucketOwnershipControls"
        | "s3:PutBucketPublicAccessBlock" => "s3:PutBucketPolicy",
        action => action,
    }
}

impl Facts for Reading<'_> {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        let Subject { principal, facts, .. } = *self.subject;
        match key {
            "aws:userid" => facts.get("aws:username").or_else(|| facts.get(key)),
            // MinIO drops the part before the colon.
            "aws:username" | "ldap:username" => facts.get("aws:username").or_else(|| facts.get("ldap:username")),
            "aws:groups" | "jwt:groups" | "ldap:groups" => facts.get("jwt:groups").or_else(|| facts.get("ldap:groups")),
            "aws:principaltype"
                if facts.get(key)? != ["Account"] && (principal.is_derived || principal.is_temporary) =>
            {
                Some(vec!["AssumedRole".into()])
            }
            _ => facts.get(key),
        }
    }
}
