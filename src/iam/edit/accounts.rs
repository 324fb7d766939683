//! Makes and removes accounts.

use super::Edit;
use crate::engine::AccountId;
use crate::iam::limits::{EMAIL_CHARS, NAME_CHARS};
use crate::iam::names::check_name;
use crate::iam::records::AccountRecord;
use crate::iam::{Code, Error, Result};

/// The least number with twelve digits.
const LOWEST_ID: u64 = 100_000_000_000;

pub fn check_account_name(name: &str) -> Result<()> {
    check_name("account", name, NAME_CHARS)?;
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::invalid("An account's name cannot be a number, which would be taken for an id."));
    }
    Ok(())
}

pub fn check_email(email: &str) -> Result<()> {
    if email.len() > EMAIL_CHARS || !email.contains('@') || email.contains(char::is_control) {
        return Err(Error::invalid("An e-mail address has the form NAME@DOMAIN."));
    }
    Ok(())
}

impl Edit<'_> {
    /// The id is random, so that an account made under an old name gets nothing that was granted to the old one.
    pub fn create_account(&mut self, name: &str, email: Option<&str>) -> Result<AccountId> {
        check_account_name(name)?;
        if self.account(name).is_ok() {
            return Err(Error::taken("account", name));
        }
        let id = loop {
            let id = AccountId(LOWEST_ID + u64::from_be_bytes(self.entropy.bytes()) % (9 * LOWEST_ID));
            if self.accounts.get(&id.to_string()).is_none() {
                break id;
            }
        };
        self.directory.accounts.put(AccountRecord { id, name: name.into(), email: None, created: self.now });
        self.set_email(name, email)?;
        Ok(id)
    }

    /// An ACL can name an account by its address, so no two have the same.
    pub fn set_email(&mut self, name: &str, email: Option<&str>) -> Result<()> {
        let account = self.other_account(name)?;
        if let Some(email) = email {
            let has_it =
                |other: &AccountRecord| other.email.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(email));
            check_email(email)?;
            if self.accounts().any(|other| other.id != account.id && has_it(other)) {
                return Err(Error::taken("account with the address", email));
            }
        }
        self.directory.accounts.put(AccountRecord { email: email.map(Into::into), ..account });
        Ok(())
    }

    /// Its root user's keys go with it.
    pub fn delete_account(&mut self, name: &str) -> Result<()> {
        let account = self.other_account(name)?;
        let prefix = format!("{}/", account.id);
        if self.entities.under(prefix.clone()).next().is_some() || self.policies.under(prefix).next().is_some() {
            return Err(Code::DeleteConflict.saying("Remove the account's users, groups, roles and policies first."));
        }
        self.delete_keys_of(account.id, None)?;
        self.directory.accounts.remove(&account);
        Ok(())
    }

    fn other_account(&self, name: &str) -> Result<AccountRecord> {
        let account = Some(self.account(name)?).filter(|account| account.id != AccountId::FIRST);
        account
            .cloned()
            .ok_or_else(|| Error::invalid("The first account belongs to the root credential, and is fixed."))
    }
}
