//! How accounts are named in ACLs and listings.

use std::collections::BTreeMap;

use crate::engine::AccountId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub id: AccountId,
    /// Shown as `DisplayName`.
    pub name: String,
    pub email: Option<String>,
}

/// All accounts, as they were at one moment.
#[derive(Debug, Default)]
pub struct Accounts(BTreeMap<AccountId, (Account, String)>);

impl FromIterator<Account> for Accounts {
    fn from_iter<I: IntoIterator<Item = Account>>(accounts: I) -> Self {
        Self(
            accounts
                .into_iter()
                .map(|account| (account.id, account.id.canonical_id(), account))
                .map(|(id, text, account)| (id, (account, text)))
                .collect(),
        )
    }
}

impl Accounts {
    /// The account and its canonical id.
    pub fn get(&self, id: AccountId) -> Option<(&Account, &str)> {
        self.0.get(&id).map(|(account, canonical)| (account, canonical.as_str()))
    }

    pub fn by_canonical_id(&self, text: &str) -> Option<AccountId> {
        self.0.values().find(|(_, canonical)| canonical == text).map(|(account, _)| account.id)
    }

    pub fn by_email(&self, email: &str) -> Option<AccountId> {
        let has_it = |account: &&Account| account.email.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(email));
        self.iter().find(has_it).map(|account| account.id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Account> {
        self.0.values().map(|(account, _)| account)
    }
}
