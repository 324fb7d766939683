//! All identities at one moment, in memory. A copy shares its records, and two copies differ by a batch.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use super::records::{
    AccessKey, AccountRecord, Entity, Filed, Kind, ManagedPolicy, SealingKey, entity_place, policy_place,
};
use super::sharing::lineage::Lineage;
use super::{Error, Result, builtin};
use crate::engine::{AccountId, Time};
use crate::meta::{Batch, Key, MetaError, Record};

/// Starts the key of every row.
pub(super) const PREFIX: u8 = b'i';

pub(super) fn row_key<R: Filed>(place: &str) -> Key {
    [&[PREFIX, R::TABLE], place.as_bytes()].concat()
}

#[derive(Clone)]
pub(super) struct Table<R>(BTreeMap<Arc<str>, Arc<R>>);

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<R: Filed> Table<R> {
    pub fn get(&self, place: &str) -> Option<&R> {
        self.0.get(place).map(Arc::as_ref)
    }

    pub fn under(&self, prefix: String) -> impl Iterator<Item = &R> {
        let rows = self.0.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        rows.take_while(move |(place, _)| place.starts_with(&prefix)).map(|(_, record)| &**record)
    }

    pub fn all(&self) -> impl Iterator<Item = &R> {
        self.0.values().map(Arc::as_ref)
    }

    pub fn put(&mut self, record: R) {
        self.0.insert(record.place().into(), Arc::new(record));
    }

    pub fn remove(&mut self, record: &R) {
        self.0.remove(record.place().as_str());
    }

    fn add_changes(&self, old: &Self, batch: &mut Batch) {
        for place in old.0.keys().filter(|place| !self.0.contains_key(*place)) {
            batch.delete(row_key::<R>(place));
        }
        for (place, record) in &self.0 {
            let before = old.0.get(place);
            if before.is_none_or(|before| !Arc::ptr_eq(before, record) && before != record) {
                let stored = record.to_stored();
                batch.frees_space &= before.is_some_and(|before| before.to_stored().len() >= stored.len());
                batch.put_raw(row_key::<R>(place), None, stored);
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Directory {
    pub(super) accounts: Table<AccountRecord>,
    pub(super) entities: Table<Entity>,
    pub(super) policies: Table<ManagedPolicy>,
    pub(super) keys: Table<AccessKey>,
    pub(super) sealing_keys: Table<SealingKey>,
    /// `None` at a site that has never been in a group.
    pub(super) lineage: Option<Arc<Lineage>>,
}

impl Directory {
    pub(super) fn load(&mut self, key: &[u8], value: &[u8]) -> Result<(), MetaError> {
        match key.get(1).copied() {
            None => {}
            Some(AccountRecord::TABLE) => self.accounts.put(Record::from_stored(value)?),
            Some(Entity::TABLE) => self.entities.put(Record::from_stored(value)?),
            Some(ManagedPolicy::TABLE) => self.policies.put(Record::from_stored(value)?),
            Some(AccessKey::TABLE) => self.keys.put(Record::from_stored(value)?),
            Some(SealingKey::TABLE) => self.sealing_keys.put(Record::from_stored(value)?),
            Some(table) => return Err(MetaError::Damaged(format!("identities have no table {table}"))),
        }
        Ok(())
    }

    /// The writes that turn `old` into this. If no row grows they commit on a full drive, so revocation always works.
    pub(super) fn changes_from(&self, old: &Self) -> Batch {
        let mut batch = Batch::freeing_space();
        self.accounts.add_changes(&old.accounts, &mut batch);
        self.entities.add_changes(&old.entities, &mut batch);
        self.policies.add_changes(&old.policies, &mut batch);
        self.keys.add_changes(&old.keys, &mut batch);
        self.sealing_keys.add_changes(&old.sealing_keys, &mut batch);
        batch
    }

    /// The first session makes the key that seals all.
    pub fn can_seal(&self) -> bool {
        self.sealing_keys.all().next().is_some()
    }

    pub fn accounts(&self) -> impl Iterator<Item = &AccountRecord> {
        static FIRST: LazyLock<AccountRecord> = LazyLock::new(|| AccountRecord {
            id: AccountId::FIRST,
            name: "root".into(),
            email: None,
            created: Time(0),
        });
        [&*FIRST].into_iter().chain(self.accounts.all())
    }

    /// By its name or its twelve digits.
    pub fn account(&self, name: &str) -> Result<&AccountRecord> {
        let is_it =
            |account: &&AccountRecord| account.name.eq_ignore_ascii_case(name) || account.id.to_string() == name;
        self.accounts().find(is_it).ok_or_else(|| Error::missing("account", name))
    }

    pub fn entity(&self, account: AccountId, kind: Kind, name: &str) -> Result<&Entity> {
        self.entities.get(&entity_place(account, kind, name)).ok_or_else(|| Error::missing(kind, name))
    }

    pub fn entities(&self, account: AccountId, kind: Kind) -> impl Iterator<Item = &Entity> {
        self.entities.under(entity_place(account, kind, ""))
    }

    pub fn members<'d>(&'d self, group: &'d Entity) -> impl Iterator<Item = &'d Entity> {
        self.entities(group.account, Kind::User).filter(|user| user.groups.contains(&group.name))
    }

    pub fn role_by_arn(&self, arn: &str) -> Option<&Entity> {
        let account = AccountId(arn.split(':').nth(4)?.parse().ok()?);
        self.entity(account, Kind::Role, arn.rsplit('/').next()?).ok().filter(|role| role.arn() == arn)
    }

    /// The account's own policies, and then those that are built in.
    pub fn policies(&self, account: AccountId) -> impl Iterator<Item = &ManagedPolicy> {
        self.policies.under(policy_place(account, "")).chain(builtin::policies())
    }

    pub fn policy(&self, account: AccountId, arn: &str) -> Result<&ManagedPolicy> {
        let mut named =
            self.policies_named(account, arn.rsplit('/').next().unwrap_or_default()).chain(builtin::of_minio());
        named.find(|policy| policy.arn() == arn).ok_or_else(|| Error::missing("policy", arn))
    }

    /// A built-in policy comes first, so that nobody can change what its name means.
    pub fn policy_named(&self, account: AccountId, name: &str) -> Result<&ManagedPolicy> {
        self.policies_named(account, name).next().ok_or_else(|| Error::missing("policy", name))
    }

    /// As `policy_named`, with MinIO's meaning for its built-in policies.
    pub fn minio_policy(&self, name: &str) -> Result<&ManagedPolicy> {
        let twin = builtin::of_minio().iter().find(|policy| policy.name.eq_ignore_ascii_case(name));
        twin.map_or_else(|| self.policy_named(AccountId::FIRST, name), Ok)
    }

    fn policies_named(&self, account: AccountId, name: &str) -> impl Iterator<Item = &ManagedPolicy> {
        let built_in = builtin::policies().iter().find(|policy| policy.name.eq_ignore_ascii_case(name));
        built_in.into_iter().chain(self.policies.get(&policy_place(account, name)))
    }

    /// The users, groups and roles of the account that have the policy attached.
    pub fn holders(&self, account: AccountId, policy: &ManagedPolicy) -> impl Iterator<Item = &Entity> {
        let arn = policy.arn();
        self.entities.under(format!("{account}/")).filter(move |entity| entity.attached.contains(&arn))
    }

    pub fn key(&self, id: &str) -> Result<&AccessKey> {
        self.keys.get(id).ok_or_else(|| Error::missing("access key", id))
    }

    pub fn keys(&self, account: AccountId) -> impl Iterator<Item = &AccessKey> {
        self.keys.all().filter(move |key| key.account == account)
    }

    /// `None` is the account's root user.
    pub fn keys_of(&self, account: AccountId, user: Option<&str>) -> Result<Vec<&AccessKey>> {
        let user = user.map(|name| self.entity(account, Kind::User, name)).transpose()?;
        Ok(self.keys(account).filter(|key| key.user.as_ref() == user.map(|user| &user.name)).collect())
    }
}
