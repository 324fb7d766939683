//! Accounts, users, groups, roles, policies and keys.

use std::sync::Arc;

use crate::access::{Account, Accounts, Authorizer, Principal};
use crate::ambient::{Clock, Entropy};
use crate::config::{Credential, Secret, Settings};
use crate::engine::AccountId;
use crate::meta::Meta;
use crate::providers::Logins;

pub struct Parts {
    pub meta: Arc<dyn Meta>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub authorizer: Arc<Authorizer>,
    pub logins: Logins,
    pub root: Credential,
}

pub struct Iam {
    parts: Parts,
    root: Arc<Principal>,
    accounts: Arc<Accounts>,
}

/// What an access key stands for, and the secret that its signatures must have been made with.
pub struct Key {
    pub principal: Arc<Principal>,
    pub secret: Secret,
}

#[derive(Debug)]
pub enum KeyError {
    Unknown,
    InvalidToken,
    ExpiredToken,
    Unavailable(String),
}

impl Iam {
    pub async fn open(parts: Parts, _: &Settings) -> anyhow::Result<Arc<Self>> {
        let root = Arc::new(Principal::root(AccountId::FIRST, &parts.root.access_key));
        let accounts =
            Arc::new([Account { id: AccountId::FIRST, name: "root".into(), email: None }].into_iter().collect());
        Ok(Arc::new(Self { parts, root, accounts }))
    }

    pub async fn look_up(&self, access_key: &str, token: Option<&str>) -> Result<Key, KeyError> {
        let root = &self.parts.root;
        if access_key != root.access_key || root.expires.is_some_and(|expires| expires <= self.parts.clock.now()) {
            return Err(KeyError::Unknown);
        } else if token.is_some() {
            return Err(KeyError::InvalidToken);
        }
        Ok(Key { principal: self.root.clone(), secret: root.secret_key.clone() })
    }

    pub fn accounts(&self) -> Arc<Accounts> {
        self.accounts.clone()
    }
}
