//! Decides whether a principal may do an action. Every request passes the one function `authorize`.

use sha2::{Digest, Sha256};

use crate::engine::{AccountId, Bucket};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Principal {
    Anonymous,
    /// The root user of an account.
    Root(AccountId),
}

impl Principal {
    pub fn account(&self) -> Option<AccountId> {
        match self {
            Self::Anonymous => None,
            Self::Root(account) => Some(*account),
        }
    }
}

/// An action's name in AWS's policy language, such as `s3:GetObject`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action(pub &'static str);

#[derive(Debug, thiserror::Error)]
#[error("not allowed to {}", .0.0)]
pub struct Denied(pub Action);

/// An account may do anything to its own buckets, and make new ones. Nobody else may do anything.
pub fn authorize(principal: &Principal, action: Action, bucket: Option<&Bucket>) -> Result<AccountId, Denied> {
    principal.account().filter(|&account| bucket.is_none_or(|bucket| bucket.owner == account)).ok_or(Denied(action))
}

/// The 64 hex digits that stand for an account in ACLs and listings. The last 16 are the account's number.
pub fn canonical_id(account: AccountId) -> String {
    let digest = Sha256::digest(format!("stowd account {account}"));
    format!("{}{:016x}", hex::encode(&digest[..24]), account.0)
}

pub fn display_name(account: AccountId) -> String {
    if account == AccountId::FIRST { "root".into() } else { account.to_string() }
}
