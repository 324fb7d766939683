//! Applies the config's accounts, policies and users, all or none. Doing it again changes nothing.
//!
//! The config decides a provisioned key's halves and a provisioned user's attached policies. It does not switch a
//! disabled key back on, and what it no longer names is left alone.

use twox_hash::XxHash3_64;

use super::records::{Kind, StoredSecret};
use super::{Directory, Edit, Error, NewKey, Result};
use crate::ambient::{Clock, Entropy};
use crate::config::{Credential, Identities, Settings};
use crate::engine::AccountId;
use crate::meta::Write;

/// Why an entry is refused.
pub const NOT_OURS: &str = "not applied, since the group has it otherwise; change it at the primary";

/// Entries, by their keys in the config.
pub struct Provisioned {
    pub changed: Vec<String>,
    pub refused: Vec<String>,
}

/// Whether the provision block could be applied to a new store.
pub fn check_identities(settings: &Settings, clock: &dyn Clock, entropy: &dyn Entropy) -> Result<()> {
    let root_key = settings.credential.as_ref().map_or("", |root| &root.access_key);
    apply(&mut Edit::new(Directory::default(), clock.now().into(), entropy, root_key), &settings.identities)
}

pub fn apply(edit: &mut Edit<'_>, identities: &Identities) -> Result<()> {
    let at = |block: &str, name: &str, error: Error| error.code.saying(format!("provision.{block}.{name}: {error}"));
    release_moved_keys(edit, identities)?;
    for (name, seed) in &identities.accounts {
        account(edit, name, seed.email.as_deref(), &seed.credential).map_err(|error| at("accounts", name, error))?;
        edit.take_turn(entry("accounts", name, &seed.credential.access_key));
    }
    for (name, document) in &identities.policies {
        edit.put_policy(AccountId::FIRST, name, document).map_err(|error| at("policies", name, error))?;
        edit.take_turn(entry("policies", name, ""));
    }
    for (name, seed) in &identities.users {
        user(edit, name, &seed.policies, &seed.credential).map_err(|error| at("users", name, error))?;
        edit.take_turn(entry("users", name, &seed.credential.access_key));
    }
    Ok(())
}

/// For identities that are a group's to decide: applies each entry that only adds to them, and names the others. An
/// entry has one turn, so that what is deleted afterwards stays deleted.
pub fn add_missing(edit: &mut Edit<'_>, identities: &Identities) -> Vec<String> {
    let mut refused = Vec::new();
    let mut attempt = |block: &str, name: &str, key: &str, change: &dyn Fn(&mut Edit<'_>) -> Result<()>| {
        let mut changed = edit.clone();
        // Undoing an addition takes nothing but deletions.
        let only_adds = |new: &Edit<'_>| edit.changes_from(new).writes.iter().all(|it| matches!(it, Write::Delete(_)));
        let is_valid = change(&mut changed).is_ok();
        if is_valid && only_adds(&changed) && changed.take_turn(entry(block, name, key)) {
            *edit = changed;
        } else if !is_valid || !changed.changes_from(edit).writes.is_empty() {
            refused.push(format!("provision.{block}.{name}"));
        }
        if is_valid {
            edit.take_turn(entry(block, name, key));
        }
    };
    for (name, seed) in &identities.accounts {
        attempt("accounts", name, &seed.credential.access_key, &|edit| {
            account(edit, name, seed.email.as_deref(), &seed.credential)
        });
    }
    for (name, document) in &identities.policies {
        attempt("policies", name, "", &|edit| edit.put_policy(AccountId::FIRST, name, document));
    }
    for (name, seed) in &identities.users {
        attempt("users", name, &seed.credential.access_key, &|edit| user(edit, name, &seed.policies, &seed.credential));
    }
    refused
}

/// The entries that stand otherwise in `new` than in `old`.
pub fn changed(old: &Directory, new: &Directory, identities: &Identities) -> Vec<String> {
    let (first, mut entries) = (AccountId::FIRST, Vec::new());
    for name in identities.accounts.keys() {
        let [old, new] =
            [old, new].map(|it| it.account(name).ok().map(|found| (found, it.keys_of(found.id, None).ok())));
        entries.extend((old != new).then(|| format!("provision.accounts.{name}")));
    }
    for name in identities.policies.keys() {
        let [old, new] = [old, new].map(|it| it.policy_named(first, name).ok());
        entries.extend((old != new).then(|| format!("provision.policies.{name}")));
    }
    for name in identities.users.keys() {
        let [old, new] =
            [old, new].map(|it| (it.entity(first, Kind::User, name).ok(), it.keys_of(first, Some(name)).ok()));
        entries.extend((old != new).then(|| format!("provision.users.{name}")));
    }
    entries
}

/// The same at every site. With another access key it is another entry.
fn entry(block: &str, name: &str, access_key: &str) -> u64 {
    XxHash3_64::oneshot(format!("{block}\0{name}\0{access_key}").as_bytes())
}

/// A provisioned key that the config now gives to someone else is taken from its old holder.
fn release_moved_keys(edit: &mut Edit<'_>, identities: &Identities) -> Result<()> {
    let accounts = identities.accounts.iter().map(|(name, seed)| (name.as_str(), None, &seed.credential));
    let users = identities.users.iter().map(|(name, seed)| ("root", Some(name.as_str()), &seed.credential));
    for (account, user, Credential { access_key, .. }) in accounts.chain(users) {
        let held = edit.account(account).and_then(|account| edit.keys_of(account.id, user)).unwrap_or_default();
        if edit.key(access_key).is_ok_and(|key| key.is_provisioned && !held.contains(&key)) {
            edit.delete_key(access_key)?;
        }
    }
    Ok(())
}

fn account(edit: &mut Edit<'_>, name: &str, email: Option<&str>, credential: &Credential) -> Result<()> {
    let id = match edit.account(name) {
        Ok(account) => account.id,
        Err(_) => edit.create_account(name, None)?,
    };
    edit.set_email(name, email)?;
    key(edit, id, None, credential)
}

fn user(edit: &mut Edit<'_>, name: &str, policies: &[String], credential: &Credential) -> Result<()> {
    let account = AccountId::FIRST;
    let named = (account, Kind::User, name);
    match edit.entity(account, Kind::User, name).map(|user| user.attached.clone()) {
        Ok(attached) => attached.iter().try_for_each(|arn| edit.detach(named, arn))?,
        Err(_) => edit.create(named, "/")?,
    }
    for policy in policies {
        let arn = edit.policy_named(account, policy)?.arn();
        edit.attach(named, &arn)?;
    }
    key(edit, account, Some(name), credential)
}

fn key(edit: &mut Edit<'_>, account: AccountId, user: Option<&str>, credential: &Credential) -> Result<()> {
    let Credential { access_key, secret_key, .. } = credential;
    let held = edit.keys_of(account, user)?;
    if held.iter().any(|key| key.id == *access_key && key.secret == StoredSecret::new(secret_key)) {
        return Ok(());
    }
    let replaced = held.into_iter().filter(|key| key.is_provisioned || key.id == *access_key);
    let replaced: Vec<String> = replaced.map(|key| key.id.clone()).collect();
    replaced.iter().try_for_each(|id| edit.delete_key(id))?;
    let new =
        NewKey { id: Some(access_key), secret: Some(secret_key.clone()), is_provisioned: true, ..NewKey::default() };
    edit.create_key(account, user, new).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;
    use crate::config::{ProvisionedAccount, ProvisionedUser, Secret};

    fn applied(directory: &Directory) -> Directory {
        let credential = |key: &str| Credential {
            access_key: key.into(),
            secret_key: Secret::new("a secret".into()),
            expires: None,
        };
        let document = r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}"#;
        let identities = Identities {
            accounts: [("lab".into(), ProvisionedAccount { email: None, credential: credential("lab") })].into(),
            policies: [("all".into(), document.into())].into(),
            users: [("app".into(), ProvisionedUser { credential: credential("app"), policies: vec!["all".into()] })]
                .into(),
        };
        let mut edit = Edit::new(directory.clone(), System.now().into(), &System, "root");
        apply(&mut edit, &identities).unwrap();
        edit.finish()
    }

    #[test]
    fn applying_the_same_block_again_writes_nothing() {
        let first = applied(&Directory::default());
        assert_eq!(first.changes_from(&Directory::default()).writes.len(), 5);
        assert!(applied(&first).changes_from(&first).writes.is_empty());
    }

    #[test]
    fn a_full_drive_takes_a_revocation_but_no_new_identity() {
        let first = applied(&Directory::default());
        assert!(!first.changes_from(&Directory::default()).frees_space);
        let mut edit = Edit::new(first.clone(), System.now().into(), &System, "root");
        edit.set_key_status("app", false).unwrap();
        edit.delete_key("lab").unwrap();
        assert!(edit.finish().changes_from(&first).frees_space);
    }
}
