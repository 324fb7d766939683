//! A directory on its way to another site, and the rules that it must pass there.

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use super::lineage::{Lineage, Mark, Seen};
use crate::access::policy::PolicyKind;
use crate::iam::directory::Table;
use crate::iam::edit::{check_account_name, check_email, check_halves};
use crate::iam::limits::{
    ATTACHED_POLICIES, GROUPS_PER_USER, INLINE_POLICY_BYTES, LONG_NAME_CHARS, NAME_CHARS, POLICY_VERSIONS,
    ROLE_SESSION_SECONDS,
};
use crate::iam::names::{add_tags, check_description, check_document, check_name, check_path, check_service_account};
use crate::iam::records::{AccessKey, Dialect, Entity, Filed, Kind, ManagedPolicy, Tags};
use crate::iam::{Directory, Error, Result};
use crate::meta::{Record, Write, records};

#[derive(Encode, Decode)]
struct Packed {
    #[n(0)]
    seen: Seen,
    /// Each row's key, value and mark.
    #[n(1)]
    rows: Vec<(ByteVec, ByteVec, Mark)>,
}

records!(Packed => 1);

pub fn pack(directory: &Directory, lineage: &Lineage) -> Result<Vec<u8>> {
    let mut rows = Vec::new();
    for write in directory.changes_from(&Directory::default()).writes {
        if let Write::Put { key, value, .. } = write {
            // Leaving it out would read as its deletion.
            let mark = *lineage.marks.get(&key).ok_or_else(|| Error::invalid("An identity has no history."))?;
            rows.push((key.into(), value.to_vec().into(), mark));
        }
    }
    Ok(Packed { seen: lineage.seen.clone(), rows }.to_stored().into())
}

/// What `known` has already is not checked again.
pub fn unpack(bytes: &[u8], known: &Directory) -> Result<(Directory, Lineage)> {
    let Packed { seen, rows } = Packed::from_stored(bytes)?;
    let (mut directory, mut lineage) = (Directory::default(), Lineage { seen, ..Lineage::default() });
    for (key, value, mark) in rows {
        directory.load(&key, &value)?;
        lineage.marks.insert(key.into(), mark);
    }
    check_new(&directory.accounts, &known.accounts, |account| {
        check_account_name(&account.name).and(account.email.as_deref().map_or(Ok(()), check_email))
    })?;
    check_new(&directory.entities, &known.entities, check_entity)?;
    check_new(&directory.policies, &known.policies, check_policy)?;
    check_new(&directory.keys, &known.keys, |key| {
        check_halves(&key.id, &key.secret.secret()).and(key.service.iter().try_for_each(check_service_account))
    })?;
    directory.entities.all().try_for_each(|entity| check_ties(&directory, entity))?;
    directory.keys.all().try_for_each(|key| check_holder(&directory, key))?;
    Ok((directory, lineage))
}

fn check_new<R: Filed>(table: &Table<R>, known: &Table<R>, check: impl Fn(&R) -> Result<()>) -> Result<()> {
    let mut new = table.all().filter(|record| known.get(&record.place()) != Some(record));
    new.try_for_each(|record| check(record).map_err(|error| Error::invalid(format!("{}: {error}", record.place()))))
}

fn check_entity(entity: &Entity) -> Result<()> {
    check_name(entity.kind, &entity.name, if entity.kind == Kind::Group { LONG_NAME_CHARS } else { NAME_CHARS })?;
    check_path(&entity.path)?;
    add_tags(&mut Tags::new(), &entity.tags)?;
    for (name, document) in &entity.inline {
        check_name("policy", name, LONG_NAME_CHARS)?;
        check_document(document, PolicyKind::Identity)?;
    }
    if let Some(role) = &entity.role {
        check_document(&role.trust, PolicyKind::Trust)?;
        check_description(role.description.as_deref())?;
    }
    let fits = entity.attached.len() <= ATTACHED_POLICIES
        && entity.groups.len() <= GROUPS_PER_USER
        && entity.inline.values().map(String::len).sum::<usize>() <= INLINE_POLICY_BYTES
        && entity.role.iter().all(|role| ROLE_SESSION_SECONDS.contains(&role.max_session_seconds));
    if fits { Ok(()) } else { Err(Error::invalid("Its policies, groups or sessions are past their limits.")) }
}

fn check_policy(policy: &ManagedPolicy) -> Result<()> {
    check_name("policy", &policy.name, LONG_NAME_CHARS)?;
    check_path(&policy.path)?;
    check_description(policy.description.as_deref())?;
    add_tags(&mut Tags::new(), &policy.tags)?;
    if policy.versions().count() > POLICY_VERSIONS {
        return Err(Error::too_many("versions of a policy", POLICY_VERSIONS));
    }
    policy.versions().try_for_each(|version| check_document(&version.document, Dialect::kind(version.dialect)))
}

fn check_ties(directory: &Directory, entity: &Entity) -> Result<()> {
    directory.account(&entity.account.to_string())?;
    entity.groups.iter().try_for_each(|group| directory.entity(entity.account, Kind::Group, group).map(drop))?;
    entity.attached.iter().try_for_each(|arn| directory.policy(entity.account, arn).map(drop))
}

fn check_holder(directory: &Directory, key: &AccessKey) -> Result<()> {
    directory.account(&key.account.to_string())?;
    key.user.iter().try_for_each(|user| directory.entity(key.account, Kind::User, user).map(drop))
}
