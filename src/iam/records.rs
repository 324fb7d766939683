//! The rows that hold identities. Names are unique in any case, so they are in lower case in keys.
//!
//! | Key | Row |
//! |---|---|
//! | `i` | Empty, and rewritten by every change: its revision names the state of all the others |
//! | `ia` account | An account, other than the first |
//! | `ie` account, kind, name | A user, a group or a role |
//! | `ip` account, name | A managed policy |
//! | `ik` access key | An access key |
//! | `is` id | A key that seals session tokens |

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use minicbor::{Decode, Encode};

use super::names::arn;
use crate::access::policy::PolicyKind;
use crate::config::Secret;
use crate::engine::{AccountId, Time};
use crate::meta::Record;

pub type Tags = BTreeMap<String, String>;

/// A secret as it is stored. It cannot be printed.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct StoredSecret(#[n(0)] String);

impl StoredSecret {
    pub fn new(secret: &Secret) -> Self {
        Self(secret.expose().into())
    }

    pub fn secret(&self) -> Secret {
        Secret::new(self.0.clone())
    }
}

impl fmt::Debug for StoredSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoredSecret(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AccountRecord {
    #[n(0)]
    pub id: AccountId,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub email: Option<String>,
    #[n(3)]
    pub created: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Kind {
    #[n(0)]
    User,
    #[n(1)]
    Group,
    #[n(2)]
    Role,
}

impl Kind {
    /// As in the names of IAM's actions and parameters.
    pub fn title(self) -> &'static str {
        match self {
            Self::User => "User",
            Self::Group => "Group",
            Self::Role => "Role",
        }
    }
}

/// As in ARNs.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title().to_ascii_lowercase())
    }
}

/// A user, a group or a role.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Entity {
    #[n(0)]
    pub account: AccountId,
    #[n(1)]
    pub kind: Kind,
    #[n(2)]
    pub name: String,
    /// Random, so that one made under an old name is not taken for the old one.
    #[n(3)]
    pub id: String,
    #[n(4)]
    pub path: String,
    #[n(5)]
    pub created: Time,
    #[n(6)]
    pub tags: Tags,
    /// Documents by name.
    #[n(7)]
    pub inline: BTreeMap<String, String>,
    /// The ARNs of managed policies.
    #[n(8)]
    pub attached: BTreeSet<String>,
    /// The names of a user's groups.
    #[n(9)]
    pub groups: BTreeSet<String>,
    #[n(10)]
    pub role: Option<RoleSettings>,
    /// Of a user, no key works. Of a group, its members have no rights at all, as in MinIO.
    #[n(11)]
    pub disabled_since: Option<Time>,
}

impl Entity {
    pub fn is_disabled(&self) -> bool {
        self.disabled_since.is_some()
    }

    pub fn arn(&self) -> String {
        arn(self.account, self.kind, &self.path, &self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RoleSettings {
    #[n(0)]
    pub trust: String,
    #[n(1)]
    pub description: Option<String>,
    #[n(2)]
    pub max_session_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ManagedPolicy {
    /// `None` for one that is built in.
    #[n(0)]
    pub account: Option<AccountId>,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub id: String,
    #[n(3)]
    pub path: String,
    #[n(4)]
    pub description: Option<String>,
    #[n(5)]
    pub created: Time,
    #[n(6)]
    pub tags: Tags,
    /// The version that is in force.
    #[n(7)]
    pub default: PolicyVersion,
    #[n(8)]
    pub others: Vec<PolicyVersion>,
    /// The highest number that a version has ever had.
    #[n(9)]
    pub last_number: u32,
}

impl ManagedPolicy {
    pub fn arn(&self) -> String {
        match self.account {
            Some(account) => arn(account, "policy", &self.path, &self.name),
            None => arn("aws", "policy", &self.path, &self.name),
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = &PolicyVersion> {
        [&self.default].into_iter().chain(&self.others)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PolicyVersion {
    #[n(0)]
    pub number: u32,
    #[n(1)]
    pub document: String,
    #[n(2)]
    pub created: Time,
    /// `None` is AWS's.
    #[n(3)]
    pub dialect: Option<Dialect>,
}

/// Whose meaning a policy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Dialect {
    #[n(0)]
    Minio,
}

impl Dialect {
    pub fn kind(dialect: Option<Self>) -> PolicyKind<'static> {
        dialect.map_or(PolicyKind::Identity, |Self::Minio| PolicyKind::Minio)
    }
}

impl PolicyVersion {
    pub fn id(&self) -> String {
        format!("v{}", self.number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AccessKey {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub secret: StoredSecret,
    #[n(2)]
    pub account: AccountId,
    /// `None` is the account's root user.
    #[n(3)]
    pub user: Option<String>,
    #[n(4)]
    pub is_active: bool,
    #[n(5)]
    pub created: Time,
    #[n(6)]
    pub expires: Option<Time>,
    /// Random, so that a key made again with the same halves does not bring the old one's sessions back.
    #[n(7)]
    pub serial: u64,
    /// Whether it came from the config, which then replaces it.
    #[n(8)]
    pub is_provisioned: bool,
    #[n(9)]
    pub service: Option<ServiceAccount>,
}

/// What makes a key one of MinIO's service accounts: a credential that is derived from its holder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ServiceAccount {
    /// Narrows the holder's rights. It has MinIO's meaning.
    #[n(0)]
    pub policy: Option<String>,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SealingKey {
    #[n(0)]
    pub id: u32,
    #[n(1)]
    pub secret: StoredSecret,
}

/// A record that is a row of one of the tables above.
pub(super) trait Filed: Record + PartialEq {
    const TABLE: u8;

    /// What follows the table's letter in the row's key.
    fn place(&self) -> String;
}

pub(super) fn entity_place(account: AccountId, kind: Kind, name: &str) -> String {
    format!("{account}/{kind}/{}", name.to_ascii_lowercase())
}

pub(super) fn policy_place(account: AccountId, name: &str) -> String {
    format!("{account}/{}", name.to_ascii_lowercase())
}

macro_rules! filed {
    ($($record:ty: $table:literal, $place:expr;)*) => {$(
        impl Record for $record {
            const VERSION: u8 = 1;
        }

        impl Filed for $record {
            const TABLE: u8 = $table;

            fn place(&self) -> String {
                let place: fn(&Self) -> String = $place;
                place(self)
            }
        }
    )*};
}

filed! {
    AccountRecord: b'a', |account| account.id.to_string();
    Entity: b'e', |entity| entity_place(entity.account, entity.kind, &entity.name);
    ManagedPolicy: b'p', |policy| policy_place(policy.account.unwrap_or_default(), &policy.name);
    AccessKey: b'k', |key| key.id.clone();
    SealingKey: b's', |key| format!("{:08x}", key.id);
}
