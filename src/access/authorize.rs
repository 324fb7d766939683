//! AWS's rules for combining policies and ACLs.
//!
//! A `Deny` anywhere wins. Within one account, an `Allow` on the caller's side or on the resource's is enough. Across
//! accounts both sides must allow. Session policies can only take away.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;

use super::policy::{Effect, Policy, PolicyKind, Reach, Subject};
use super::{Circumstances, Decision, Facts, NamedPolicy, Principal, PrincipalKind, Reason, StatementRef, acl};
use crate::engine::records::Version;
use crate::engine::settings::Grantee;
use crate::engine::{AccountId, Bucket, BucketId, Tags};
use crate::meta::RevisionCache;
use crate::telemetry::{self, Stage, without_credentials};

/// So that no bucket policy can lock the bucket's owner out for good.
const ALWAYS_ALLOWED_TO_ROOT: [&str; 3] = ["s3:GetBucketPolicy", "s3:PutBucketPolicy", "s3:DeleteBucketPolicy"];

pub struct Question<'q> {
    pub principal: &'q Principal,
    /// In AWS's spelling, such as `s3:GetObject`.
    pub action: &'q str,
    pub resource: Resource<'q>,
    pub circumstances: &'q Circumstances,
    /// The keys that are particular to the request.
    pub facts: &'q dyn Facts,
}

#[derive(Clone, Copy)]
pub enum Resource<'r> {
    /// Something of the caller's own account that has no policy, by its ARN or `*`.
    Own(&'r str),
    /// Something with no policy that only this account's principals may touch.
    OfAccount(&'r str, AccountId),
    /// A role, whose trust policy must allow the caller.
    Role {
        arn: &'r str,
        account: AccountId,
        trust: &'r NamedPolicy,
    },
    Bucket(&'r Bucket),
    /// A key that is written or deleted, or that has no object. The bucket's owner decides.
    Key(&'r Bucket, &'r str),
    /// A version that is read or changed. Its owner decides.
    Version(&'r Bucket, &'r str, &'r Version),
}

impl<'r> Resource<'r> {
    pub fn arn(&self) -> Cow<'r, str> {
        match *self {
            Self::Own(arn) | Self::OfAccount(arn, _) | Self::Role { arn, .. } => arn.into(),
            Self::Bucket(bucket) => ["arn:aws:s3:::", bucket.name.as_str()].concat().into(),
            Self::Key(bucket, key) | Self::Version(bucket, key, _) => {
                ["arn:aws:s3:::", bucket.name.as_str(), "/", key].concat().into()
            }
        }
    }

    pub fn bucket(&self) -> Option<&'r Bucket> {
        match *self {
            Self::Bucket(bucket) | Self::Key(bucket, _) | Self::Version(bucket, ..) => Some(bucket),
            Self::Own(_) | Self::OfAccount(..) | Self::Role { .. } => None,
        }
    }
}

impl Question<'_> {
    fn owner(&self) -> Option<AccountId> {
        match self.resource {
            Resource::Own(_) => self.principal.account,
            Resource::OfAccount(_, account) | Resource::Role { account, .. } => Some(account),
            // Locks protect the bucket owner's data, whoever wrote it.
            Resource::Version(bucket, ..)
                if self.action.ends_with("Retention") || self.action.ends_with("LegalHold") =>
            {
                Some(bucket.owner)
            }
            Resource::Version(bucket, _, version) => Some(bucket.owner_of(&version.summary)),
            Resource::Bucket(bucket) | Resource::Key(bucket, _) => Some(bucket.owner),
        }
    }
}

impl Facts for Question<'_> {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        let tag = |tags: &Tags, name: &str| tags.get(name).map(|value| vec![value.into()]);
        let of_resource = || match (key.split_once('/'), self.resource) {
            (Some(("s3:existingobjecttag", name)), Resource::Version(.., version)) => {
                tag(&version.attributes.tags, name)
            }
            (Some(("aws:resourcetag" | "s3:buckettag", name)), resource) => tag(&resource.bucket()?.tags, name),
            _ if matches!(key, "aws:resourceaccount" | "s3:resourceaccount") => Some(vec![self.owner()?.to_string()]),
            _ => None,
        };
        self.circumstances
            .get(key)
            .or_else(|| self.principal.fact(key))
            .or_else(of_resource)
            .or_else(|| self.facts.get(key))
    }
}

/// Takes the place of the policies of users, groups and roles, and of the root user's rights.
#[async_trait]
pub trait ExternalAuthorizer: Send + Sync {
    /// An error denies.
    async fn allows(&self, question: &Question<'_>) -> Result<bool, String>;
}

#[derive(Default)]
pub struct Authorizer {
    external: Option<Box<dyn ExternalAuthorizer>>,
    /// `None` for a policy that cannot be read.
    bucket_policies: RevisionCache<BucketId, Option<NamedPolicy>>,
}

/// What the policies on one side say.
#[derive(Default)]
struct Verdict {
    deny: Option<StatementRef>,
    allow: Option<(Reach, StatementRef)>,
}

impl Verdict {
    fn of<'p>(policies: impl IntoIterator<Item = &'p NamedPolicy>, subject: &Subject<'_>) -> Self {
        let mut verdict = Self::default();
        for NamedPolicy { name, policy } in policies {
            for (index, statement, reach) in policy.matching(subject) {
                let reference = || StatementRef { policy: name.clone(), number: index + 1, sid: statement.sid.clone() };
                match statement.effect {
                    Effect::Deny => return Self { deny: Some(reference()), allow: None },
                    Effect::Allow if verdict.allow.as_ref().is_none_or(|(best, _)| reach > *best) => {
                        verdict.allow = Some((reach, reference()))
                    }
                    Effect::Allow => {}
                }
            }
        }
        verdict
    }
}

impl Authorizer {
    pub fn new(external: Option<Box<dyn ExternalAuthorizer>>) -> Self {
        Self { external, ..Self::default() }
    }

    pub async fn authorize(&self, question: &Question<'_>) -> Decision {
        let _timer = Stage::Authorize.time();
        let decision = self.decide(question).await;
        let Question { principal, action, resource, .. } = question;
        principal.note_as_caller();
        telemetry::note(|request| {
            if request.keeps_verdict(decision.is_allowed) {
                request.add_verdict(action, &resource.arn(), decision.clone());
            }
        });
        tracing::debug!(principal = principal.arn(), action, resource = without_credentials(&resource.arn()), %decision, "access");
        decision
    }

    /// Whether the bucket's policy lets in anyone that it does not name.
    pub fn has_public_policy(&self, bucket: &Bucket) -> bool {
        self.bucket_policy(bucket).is_ok_and(|policy| policy.is_some_and(|named| named.policy.is_public()))
    }

    async fn decide(&self, question: &Question<'_>) -> Decision {
        let Question { principal, action, resource, .. } = *question;
        let is_own = principal.account.is_some() && principal.account == question.owner();
        let is_rescue = is_own && principal.kind == PrincipalKind::Root && ALWAYS_ALLOWED_TO_ROOT.contains(&action);
        let resource_policy = match (resource, resource.bucket()) {
            (Resource::Role { trust, .. }, _) => Some(trust.clone()),
            (_, Some(bucket)) if !is_rescue => match self.bucket_policy(bucket) {
                Ok(policy) => policy,
                Err(()) => return Decision::deny(Reason::UnreadablePolicy),
            },
            _ => None,
        };

        let has_policies =
            resource_policy.is_some() || !principal.policies.is_empty() || !principal.session_policies.is_empty();
        let arn = if has_policies { resource.arn() } else { Cow::Borrowed("") };
        let is_key = matches!(resource, Resource::Key(..));
        let subject = Subject { principal, action, resource: &arn, is_key, facts: question };
        let of_resource = Verdict::of(&resource_policy, &subject);
        let of_caller = Verdict::of(principal.policies.iter().filter(|_| self.external.is_none()), &subject);
        let of_sessions: Vec<Verdict> =
            principal.session_policies.iter().map(|set| Verdict::of(set, &subject)).collect();
        if let Some(deny) =
            [&of_caller, &of_resource].into_iter().chain(&of_sessions).find_map(|verdict| verdict.deny.clone())
        {
            return Decision::deny(Reason::Statement(deny));
        } else if of_sessions.iter().any(|verdict| verdict.allow.is_none()) {
            return Decision::deny(Reason::NoSessionPolicy);
        }

        let caller = match (&self.external, principal.kind) {
            (_, PrincipalKind::Anonymous) => None,
            (Some(external), _) => match external.allows(question).await {
                Ok(true) => Some(Reason::External),
                Ok(false) => return Decision::deny(Reason::External),
                Err(cause) => return Decision::deny(Reason::ExternalFailed(cause)),
            },
            (None, PrincipalKind::Root) => Some(Reason::Owner),
            (None, _) => of_caller.allow.map(|(_, statement)| Reason::Statement(statement)),
        };
        let grant = || grant_of_resource(question, resource_policy.as_ref(), of_resource);
        let needs_grant = !is_own || matches!(resource, Resource::Role { .. });
        match caller {
            Some(reason) if !needs_grant => Decision::allow(reason),
            caller => match (grant(), caller) {
                (None, _) if needs_grant => Decision::deny(Reason::NoResourceGrant),
                (Some((_, reason)), Some(_)) => Decision::allow(reason),
                (Some((Reach::Principal, reason)), None) if is_own || principal.account.is_none() => {
                    Decision::allow(reason)
                }
                _ => Decision::deny(Reason::NoIdentityPolicy),
            },
        }
    }

    fn bucket_policy(&self, bucket: &Bucket) -> Result<Option<NamedPolicy>, ()> {
        let Some(text) = &bucket.policy else { return Ok(None) };
        let parsed = self.bucket_policies.get(&bucket.id, bucket.revision()).unwrap_or_else(|| {
            let policy = Policy::parse(text, PolicyKind::Bucket(bucket.name.as_str()));
            let policy = policy
                .inspect_err(|error| tracing::error!(bucket = %bucket.name, %error, "cannot read the bucket's policy"));
            let named = |policy| NamedPolicy {
                name: format!("the policy of bucket {}", bucket.name).into(),
                policy: Arc::new(policy),
            };
            self.bucket_policies.keep(bucket.id, bucket.revision(), policy.ok().map(named))
        });
        parsed.map(Some).ok_or(())
    }
}

/// The best of what the resource's policy and its ACL give the caller.
fn grant_of_resource(
    question: &Question<'_>,
    policy: Option<&NamedPolicy>,
    verdict: Verdict,
) -> Option<(Reach, Reason)> {
    let by_policy = verdict.allow.map(|(reach, statement)| (reach, Reason::Statement(statement)));
    let Some(bucket) = question.resource.bucket() else { return by_policy };
    let block = bucket.public_access_block.unwrap_or_default();

    // A bucket's owner cannot give away what it does not own.
    let is_outsider = question.principal.account != Some(bucket.owner);
    let is_restricted =
        is_outsider && block.restrict_public_buckets && policy.is_some_and(|named| named.policy.is_public());
    let by_policy = by_policy.filter(|_| question.owner() == Some(bucket.owner) && !is_restricted);

    let (list, needed) = match question.resource {
        Resource::Version(.., version) => (version.attributes.acl.as_ref(), acl::needed_on_object(question.action)),
        resource => {
            (bucket.acl.as_ref(), acl::needed_on_bucket(question.action, matches!(resource, Resource::Key(..))))
        }
    };
    let grantees = list.zip(needed).filter(|_| bucket.has_acls()).into_iter();
    let by_acl =
        grantees.flat_map(|(list, needed)| acl::grantees(list, question.principal, needed)).filter_map(|grantee| {
            match grantee {
                Grantee::Account(_) => Some((Reach::Account, Reason::Acl)),
                _ => (!block.ignore_public_acls).then_some((Reach::Principal, Reason::Acl)),
            }
        });
    by_acl.chain(by_policy).max_by_key(|(reach, _)| *reach)
}
