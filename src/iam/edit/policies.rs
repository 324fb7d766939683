//! Changes managed policies and their versions.

use std::mem;

use super::Edit;

use crate::engine::AccountId;
use crate::iam::limits::{LONG_NAME_CHARS, PER_ACCOUNT, POLICY_VERSIONS};
use crate::iam::names::{add_tags, check_description, check_document, check_name, check_path, new_id};
use crate::iam::records::{Dialect, ManagedPolicy, PolicyVersion, Tags, policy_place};
use crate::iam::{Code, Error, Result};

impl Edit<'_> {
    /// Returns its ARN.
    pub fn create_policy(
        &mut self,
        account: AccountId,
        (path, name): (&str, &str),
        document: &str,
        description: Option<&str>,
    ) -> Result<String> {
        self.create_policy_in(None, account, (path, name), document, description)
    }

    fn create_policy_in(
        &mut self,
        dialect: Option<Dialect>,
        account: AccountId,
        (path, name): (&str, &str),
        document: &str,
        description: Option<&str>,
    ) -> Result<String> {
        check_name("policy", name, LONG_NAME_CHARS)?;
        check_path(path)?;
        check_description(description)?;
        check_document(document, Dialect::kind(dialect))?;
        if self.policies.get(&policy_place(account, name)).is_some() {
            return Err(Error::taken("policy", name));
        } else if self.policies.under(policy_place(account, "")).count() >= PER_ACCOUNT {
            return Err(Error::too_many("policies in an account", PER_ACCOUNT));
        }
        let policy = ManagedPolicy {
            account: Some(account),
            name: name.into(),
            id: new_id("ANPA", self.entropy),
            path: path.into(),
            description: description.map(Into::into),
            created: self.now,
            tags: Tags::new(),
            default: PolicyVersion { number: 1, document: document.into(), created: self.now, dialect },
            others: Vec::new(),
            last_number: 1,
        };
        let arn = policy.arn();
        self.directory.policies.put(policy);
        Ok(arn)
    }

    /// Makes `document` the one in force under this name. The oldest version gives way if there is no room.
    pub fn put_policy(&mut self, account: AccountId, name: &str, document: &str) -> Result<()> {
        self.put_policy_in(None, account, name, document)
    }

    pub fn put_policy_in(
        &mut self,
        dialect: Option<Dialect>,
        account: AccountId,
        name: &str,
        document: &str,
    ) -> Result<()> {
        let Ok(policy) = self.policy_named(account, name) else {
            return self.create_policy_in(dialect, account, ("/", name), document, None).map(drop);
        };
        let policy = self.own_policy(account, &policy.arn())?;
        if policy.default.document == document && policy.default.dialect == dialect {
            return Ok(());
        }
        let oldest = policy.others.iter().min_by_key(|version| version.number);
        if let Some(oldest) = oldest.filter(|_| policy.versions().count() >= POLICY_VERSIONS) {
            self.delete_version(account, &policy.arn(), &oldest.id())?;
        }
        self.add_version_in(dialect, account, &policy.arn(), document, true).map(drop)
    }

    pub fn add_version(
        &mut self,
        account: AccountId,
        arn: &str,
        text: &str,
        is_default: bool,
    ) -> Result<PolicyVersion> {
        self.add_version_in(None, account, arn, text, is_default)
    }

    fn add_version_in(
        &mut self,
        dialect: Option<Dialect>,
        account: AccountId,
        arn: &str,
        text: &str,
        is_default: bool,
    ) -> Result<PolicyVersion> {
        check_document(text, Dialect::kind(dialect))?;
        let mut policy = self.own_policy(account, arn)?;
        if policy.versions().count() >= POLICY_VERSIONS {
            return Err(Error::too_many("versions of a policy", POLICY_VERSIONS));
        }
        policy.last_number += 1;
        let version = PolicyVersion { number: policy.last_number, document: text.into(), created: self.now, dialect };
        let spare = if is_default { mem::replace(&mut policy.default, version.clone()) } else { version.clone() };
        policy.others.push(spare);
        self.directory.policies.put(policy);
        Ok(version)
    }

    pub fn set_default_version(&mut self, account: AccountId, arn: &str, id: &str) -> Result<()> {
        let mut policy = self.own_policy(account, arn)?;
        if policy.default.id() != id {
            let index = other_version(&policy, id)?;
            mem::swap(&mut policy.default, &mut policy.others[index]);
            self.directory.policies.put(policy);
        }
        Ok(())
    }

    pub fn delete_version(&mut self, account: AccountId, arn: &str, id: &str) -> Result<()> {
        let mut policy = self.own_policy(account, arn)?;
        if policy.default.id() == id {
            return Err(Code::DeleteConflict.saying("Cannot delete the default version of a policy."));
        }
        policy.others.remove(other_version(&policy, id)?);
        self.directory.policies.put(policy);
        Ok(())
    }

    /// Its versions go with it.
    pub fn delete_policy(&mut self, account: AccountId, arn: &str) -> Result<()> {
        let policy = self.own_policy(account, arn)?;
        if let Some(holder) = self.holders(account, &policy).next() {
            return Err(Code::DeleteConflict.saying(format!("Cannot delete {arn}: detach it from {}.", holder.arn())));
        }
        self.directory.policies.remove(&policy);
        Ok(())
    }

    pub fn retag_policy(&mut self, account: AccountId, arn: &str, add: &Tags, remove: &[&str]) -> Result<()> {
        let mut policy = self.own_policy(account, arn)?;
        policy.tags.retain(|key, _| !remove.iter().any(|gone| gone.eq_ignore_ascii_case(key)));
        add_tags(&mut policy.tags, add)?;
        self.directory.policies.put(policy);
        Ok(())
    }

    fn own_policy(&self, account: AccountId, arn: &str) -> Result<ManagedPolicy> {
        let policy = Some(self.policy(account, arn)?).filter(|policy| policy.account.is_some());
        policy.cloned().ok_or_else(|| Code::InvalidInput.saying(format!("{arn} is built in, and cannot be changed.")))
    }
}

fn other_version(policy: &ManagedPolicy, id: &str) -> Result<usize> {
    policy.others.iter().position(|version| version.id() == id).ok_or_else(|| Error::missing("policy version", id))
}
