//! An answer, and what decided it.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub is_allowed: bool,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The root user of the account that owns the resource.
    Owner,
    /// An `Allow`, or a `Deny` that overrides every `Allow`.
    Statement(StatementRef),
    Acl,
    External,
    ExternalFailed(String),
    NoIdentityPolicy,
    NoSessionPolicy,
    /// The resource is another account's, or a role, and nothing on its side allows it.
    NoResourceGrant,
    /// A policy that is stored cannot be read, so it may hold a `Deny`.
    UnreadablePolicy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatementRef {
    pub policy: Arc<str>,
    /// From 1.
    pub number: usize,
    pub sid: Option<Arc<str>>,
}

impl Decision {
    pub(super) fn allow(reason: Reason) -> Self {
        Self { is_allowed: true, reason }
    }

    pub(super) fn deny(reason: Reason) -> Self {
        Self { is_allowed: false, reason }
    }

    /// Whether it was refused on purpose, and not only for want of an `Allow`.
    pub fn is_explicit_deny(&self) -> bool {
        !self.is_allowed && matches!(self.reason, Reason::Statement(_) | Reason::UnreadablePolicy)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_allowed { "allowed " } else { "denied " })?;
        match &self.reason {
            Reason::Owner => f.write_str("as the owner"),
            Reason::Statement(StatementRef { policy, number, sid: None }) => {
                write!(f, "by statement {number} of {policy}")
            }
            Reason::Statement(StatementRef { policy, number, sid: Some(sid) }) => {
                write!(f, "by statement {number} (Sid \"{sid}\") of {policy}")
            }
            Reason::Acl => f.write_str("by an ACL"),
            Reason::External => f.write_str("by the external authorizer"),
            Reason::ExternalFailed(cause) => write!(f, "because the external authorizer failed: {cause}"),
            Reason::NoIdentityPolicy => f.write_str("because no policy of the caller allows it"),
            Reason::NoSessionPolicy => f.write_str("because no session policy allows it"),
            Reason::NoResourceGrant => f.write_str("because no policy or ACL of the resource allows it"),
            Reason::UnreadablePolicy => f.write_str("because the bucket's policy cannot be read"),
        }
    }
}
