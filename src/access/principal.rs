//! Who is asking, with all that can give or limit their rights.

use std::sync::Arc;

use super::policy::Policy;
use crate::engine::AccountId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PrincipalKind {
    #[default]
    Anonymous,
    /// An account's root user, who needs no policy.
    Root,
    User,
    AssumedRole,
    /// Logged in through OpenID or LDAP.
    Federated,
}

#[derive(Clone, Debug)]
pub struct NamedPolicy {
    /// Says where the policy is, in the reason of a decision: its ARN, or such as `inline policy logs of user app`.
    pub name: Arc<str>,
    pub policy: Arc<Policy>,
}

/// The default is the anonymous principal.
#[derive(Clone, Debug, Default)]
pub struct Principal {
    pub kind: PrincipalKind,
    pub account: Option<AccountId>,
    /// The access key, or the name that a session was made for.
    pub name: String,
    /// What a policy's `Principal` can name it by, besides its account. The first is its own ARN.
    pub arns: Vec<String>,
    pub policies: Vec<NamedPolicy>,
    /// Each set narrows the rights: some policy of every set must allow an action too.
    pub session_policies: Vec<Vec<NamedPolicy>>,
    /// Whether the credential came from STS.
    pub is_temporary: bool,
    /// Whether the key is a service account, which has at most its holder's rights.
    pub is_derived: bool,
    /// Condition keys that describe it, such as `aws:username` or `jwt:sub`. They match in any case.
    pub keys: Vec<(String, Vec<String>)>,
    /// Of the token that it logged in with, for an external authorizer.
    pub claims: serde_json::Map<String, serde_json::Value>,
    /// For a session in a role, who took it on. It has names and no rights.
    pub parent: Option<Box<Principal>>,
}

impl Principal {
    pub fn root(account: AccountId, access_key: &str) -> Self {
        Self {
            kind: PrincipalKind::Root,
            account: Some(account),
            name: access_key.into(),
            arns: vec![format!("arn:aws:iam::{account}:root")],
            keys: vec![("aws:userid".into(), vec![account.to_string()])],
            ..Self::default()
        }
    }

    pub fn arn(&self) -> &str {
        self.arns.first().map_or("anonymous", String::as_str)
    }

    /// Whether one of its policies has MinIO's meaning, so that it expects MinIO's answers.
    pub fn has_minio_policy(&self) -> bool {
        self.policies.iter().chain(self.session_policies.iter().flatten()).any(|named| named.policy.is_minio())
    }

    /// Names it in the record of the request, unless that has a caller.
    pub fn note_as_caller(&self) {
        crate::telemetry::note(|it| _ = it.caller.get_or_insert_with(|| (self.name.clone(), self.arn().into())));
    }

    /// The value of a condition key that describes the principal.
    pub(super) fn fact(&self, key: &str) -> Option<Vec<String>> {
        let own = self.keys.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        own.map(|(_, values)| values.clone()).or_else(|| {
            let value = match (key, self.kind) {
                ("aws:principaltype", PrincipalKind::Anonymous) => "Anonymous".into(),
                ("aws:principaltype", PrincipalKind::Root) => "Account".into(),
                ("aws:principaltype", PrincipalKind::User) => "User".into(),
                ("aws:principaltype", PrincipalKind::AssumedRole) => "AssumedRole".into(),
                ("aws:principaltype", PrincipalKind::Federated) => "FederatedUser".into(),
                ("aws:principalaccount", _) => self.account.map_or("anonymous".into(), |account| account.to_string()),
                ("aws:userid", PrincipalKind::Anonymous) => "anonymous".into(),
                // For a role's session this is the role, whose ARN comes last.
                ("aws:principalarn", _) => self.arns.last()?.clone(),
                ("aws:principalisawsservice" | "aws:viaawsservice", _) => self.account.map(|_| "false".into())?,
                _ => return None,
            };
            Some(vec![value])
        })
    }
}
