//! Accounts, users, groups, roles, policies, keys and sessions.
//!
//! Every look-up first asks the index whether any identity has changed, so a change binds the next request, for
//! temporary credentials too. A read that fails is an error, and never means that something is absent.

mod builtin;
mod directory;
mod edit;
mod error;
#[cfg(test)]
mod golden;
pub mod limits;
mod names;
mod principals;
mod provision;
pub mod records;
mod session;
mod sharing;
mod store;
mod sts;

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub use self::directory::Directory;
pub use self::edit::{Edit, NewKey};
pub use self::error::{Code, Error, Result};
pub use self::names::arn;
use self::principals::{Resolved, Resolver};
pub use self::provision::{NOT_OURS, Provisioned, check_identities};
pub use self::store::GENERATION;
use self::store::Store;
pub use self::sts::{Issued, SessionOrder};
use crate::access::{Accounts, Authorizer, Principal};
use crate::ambient::{Clock, Entropy};
use crate::config::{Credential, Identities, Secret, Settings};
use crate::meta::Meta;
use crate::providers::Logins;
use crate::sites::first_primary;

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
    root_access: bool,
    store: Store,
    provisioned: ArcSwap<Identities>,
    /// Whether the config makes another site the primary.
    is_follower: bool,
    /// Names this run in the lineage.
    author: sharing::Author,
}

/// What an access key stands for, and the secret that its signatures must have been made with.
#[derive(Clone)]
pub struct Key {
    pub principal: Arc<Principal>,
    pub secret: Secret,
}

/// How root stands at the site that a client called.
pub struct Origin {
    /// `None` if it is switched off, or the request cannot rest on it.
    pub root: Option<Credential>,
    pub root_access: bool,
}

#[derive(Debug)]
pub enum KeyError {
    Unknown,
    InvalidToken,
    ExpiredToken,
    Unavailable(String),
}

impl Iam {
    pub async fn open(parts: Parts, settings: &Settings) -> anyhow::Result<Arc<Self>> {
        let iam = Self {
            store: Store::new(parts.meta.clone()),
            root_access: settings.root_access,
            provisioned: ArcSwap::from_pointee(settings.identities.clone()),
            is_follower: settings.site.as_ref().is_some_and(|site| first_primary(site) != site.name),
            author: sharing::Author::default(),
            parts,
        };
        let provision = async {
            if settings.site.is_some() {
                iam.traced().await?;
            }
            iam.provision(&settings.identities, true).await
        };
        match provision.await {
            // Only a running server lets the operator make room.
            Err(error) if error.code == Code::StorageFull => {
                tracing::error!("cannot apply the identities of the provision block: the drive is full")
            }
            result => result?.refused.iter().for_each(|entry| tracing::warn!(entry, "{NOT_OURS}")),
        }
        Ok(Arc::new(iam))
    }

    /// In a group, only the block of the site that the config makes primary changes what exists.
    pub async fn provision(&self, identities: &Identities, applies: bool) -> Result<Provisioned> {
        let change = |edit: &mut Edit<'_>| {
            let old = Directory::clone(edit);
            let refused = match self.is_follower && edit.lineage.as_ref().is_some_and(|it| !it.seen.is_provisional) {
                true => provision::add_missing(edit, identities),
                false => provision::apply(edit, identities).map(|()| Vec::new())?,
            };
            Ok(Provisioned { changed: provision::changed(&old, edit, identities), refused })
        };
        if !applies {
            return self.rehearse(change).await;
        }
        let outcome = self.commit(change, true).await?;
        self.provisioned.store(Arc::new(identities.clone()));
        Ok(outcome)
    }

    /// For a request that another site has passed on, with that site's root credential in the place of this one's.
    pub async fn look_up_under(&self, origin: &Origin, id: &str, token: Option<&str>) -> Result<Key, KeyError> {
        let root = origin.root.as_ref();
        if origin.root_access && root.is_none() && token.is_none() && id != self.parts.root.access_key {
            return self.look_up(id, token).await;
        }
        let directory = self.directory().await.map_err(|error| KeyError::Unavailable(error.message))?;
        let resolver = Resolver { directory: &directory, root, root_access: self.root_access && origin.root_access };
        self.unexpired(resolver.resolve(id, token)?, token)
    }

    pub async fn look_up(&self, access_key: &str, token: Option<&str>) -> Result<Key, KeyError> {
        let snapshot = self.store.snapshot().await.map_err(|error| KeyError::Unavailable(error.message))?;
        let name = Sha256::new().chain_update(access_key.len().to_be_bytes()).chain_update(access_key);
        let name = name.chain_update(token.unwrap_or_default()).finalize().into();
        let resolve = || self.resolver(&snapshot.directory).resolve(access_key, token);
        self.unexpired(snapshot.resolved(name, resolve)?, token)
    }

    fn unexpired(&self, Resolved { key, expires }: Resolved, token: Option<&str>) -> Result<Key, KeyError> {
        if expires.is_some_and(|expires| expires <= self.now()) {
            return Err(if token.is_some() { KeyError::ExpiredToken } else { KeyError::Unknown });
        }
        Ok(key)
    }

    /// As of the latest look-up or change.
    pub fn accounts(&self) -> Arc<Accounts> {
        self.store.last_seen().accounts.clone()
    }

    /// All identities as they are now.
    pub async fn directory(&self) -> Result<Arc<Directory>> {
        Ok(self.store.snapshot().await?.directory.clone())
    }

    /// Commits all that `change` does, or none of it. It runs again if another gateway got in between.
    pub async fn change<T>(&self, change: impl Fn(&mut Edit<'_>) -> Result<T>) -> Result<T> {
        self.commit(change, false).await
    }

    /// What `change` would give. Nothing is stored.
    pub async fn rehearse<T>(&self, change: impl Fn(&mut Edit<'_>) -> Result<T>) -> Result<T> {
        let directory = self.directory().await?;
        change(&mut self.edit(&directory))
    }

    async fn commit<T>(&self, change: impl Fn(&mut Edit<'_>) -> Result<T>, is_provisioning: bool) -> Result<T> {
        let attempt = |old: &Directory| {
            let mut edit = self.edit(old);
            change(&mut edit)
                .map(|value| (self.signed(old, |author| edit.finish().marked(old, author, is_provisioning)), value))
        };
        self.store.change(attempt).await
    }

    fn edit(&self, directory: &Directory) -> Edit<'_> {
        Edit::new(directory.clone(), self.now().into(), self.entropy(), &self.parts.root.access_key)
    }

    /// The access key of the root credential.
    pub fn root_key(&self) -> &str {
        &self.parts.root.access_key
    }

    pub fn logins(&self) -> &Logins {
        &self.parts.logins
    }

    pub fn entropy(&self) -> &dyn Entropy {
        &*self.parts.entropy
    }

    fn now(&self) -> Timestamp {
        self.parts.clock.now()
    }

    fn resolver<'r>(&'r self, directory: &'r Directory) -> Resolver<'r> {
        Resolver { directory, root: Some(&self.parts.root), root_access: self.root_access }
    }
}
