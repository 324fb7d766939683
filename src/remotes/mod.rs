//! Remote targets: the other S3 servers that the config or an administrator has named, and the calls to them.
//!
//! A target that is down never stops the start. No call follows a redirect or goes to a link-local address.

pub mod arn;
mod call;
mod connections;
mod diagnosis;
mod error;
mod health;
pub mod limits;
mod remote;
mod socket;
pub mod stored;
#[cfg(test)]
mod tests;
mod throttle;
mod trust;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::combinators::UnsyncBoxBody;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use self::call::Call;
pub use self::diagnosis::{Expectations, Finding, Problem};
pub use self::error::RemoteError;
use self::limits::{ADDED_TARGETS, REFRESH_INTERVAL};
pub use self::remote::Remote;
use self::stored::{Sealed, StoredTarget};
use crate::ambient::{Clock, Entropy};
use crate::config::{RemoteTargetSettings, Settings};
use crate::kms::{Kms, KmsError};
use crate::meta::{Batch, Meta, MetaError, Outcome, Scan};

pub type RemoteBody = UnsyncBoxBody<Bytes, RemoteError>;

pub struct Remotes {
    meta: Arc<dyn Meta>,
    kms: Arc<Kms>,
    clock: Arc<dyn Clock>,
    entropy: Arc<dyn Entropy>,
    targets: RwLock<BTreeMap<String, Arc<Remote>>>,
    /// Those whose health check is still to be started.
    untended: Mutex<Vec<Arc<Remote>>>,
    added: Notify,
    /// Held while the index and `targets` are being changed.
    turn: tokio::sync::Mutex<()>,
}

/// Why a target was not added or removed.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("There is no remote target {0}.")]
    Unknown(String),
    #[error("The remote target {0} is in the config. Change it there.")]
    InConfig(String),
    #[error("At most {ADDED_TARGETS} remote targets can be added.")]
    TooMany,
    #[error("The change may or may not have been stored.")]
    OutcomeUnknown,
    #[error(transparent)]
    Kms(#[from] KmsError),
    #[error(transparent)]
    Meta(#[from] MetaError),
}

impl Remotes {
    pub async fn open(
        meta: Arc<dyn Meta>,
        settings: &Settings,
        kms: Arc<Kms>,
        clock: Arc<dyn Clock>,
        entropy: Arc<dyn Entropy>,
    ) -> anyhow::Result<Arc<Self>> {
        let rows = meta.scan(Scan::prefix(vec![stored::PREFIX], ADDED_TARGETS)).await?;
        let (targets, untended, added, turn) = Default::default();
        let remotes = Self { meta, kms, clock, entropy, targets, untended, added, turn };
        for (name, target) in &settings.remote_targets {
            remotes.insert(remotes.candidate(name, target.clone()));
        }
        for row in rows {
            let stored: StoredTarget = row.record().context("cannot read the remote targets")?;
            if remotes.get(&stored.name).is_some() {
                tracing::warn!(remote = stored.name, "the config's remote target hides one that was added by command");
            } else {
                remotes.insert(remotes.revive(stored));
            }
        }
        Ok(Arc::new(remotes))
    }

    /// A target can be replaced, so ask again for each piece of work.
    pub fn get(&self, name: &str) -> Option<Arc<Remote>> {
        self.targets.read().get(name).cloned()
    }

    /// By name.
    pub fn all(&self) -> Vec<Arc<Remote>> {
        self.targets.read().values().cloned().collect()
    }

    /// Takes in what other gateways have added, replaced and removed. Comes before a request's use of `get` or `all`.
    pub async fn refresh(&self) -> Result<(), MetaError> {
        if !self.meta.is_shared() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        let rows = self.meta.scan(Scan::prefix(vec![stored::PREFIX], usize::MAX)).await?;
        let added = rows.iter().map(|row| row.record()).collect::<Result<Vec<StoredTarget>, _>>()?;
        for remote in self.all() {
            if !remote.is_from_config() && added.iter().all(|stored| stored.name != remote.name) {
                self.retire(&remote);
            }
        }
        for stored in added {
            if self.get(&stored.name).is_none_or(|known| known.stored().is_some_and(|known| *known != stored)) {
                self.insert(self.revive(stored));
            }
        }
        Ok(())
    }

    async fn keep_refreshing(self: Arc<Self>) {
        while self.meta.is_shared() {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            if let Err(error) = self.refresh().await {
                tracing::debug!(%error, "cannot read the remote targets");
            }
        }
    }

    /// Checks each target's health, and reloads its certificates when they change.
    pub async fn watch(self: Arc<Self>) -> Infallible {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().keep_refreshing());
        loop {
            for remote in std::mem::take(&mut *self.untended.lock()) {
                tasks.spawn(remote.tend());
            }
            tokio::select! {
                () = self.added.notified() => {}
                Some(_) = tasks.join_next() => {}
            }
        }
    }

    /// A target that can be tested, and that nothing else knows of.
    pub fn candidate(&self, name: &str, settings: RemoteTargetSettings) -> Remote {
        Remote::new(name, settings, None, self.clock.clone())
    }

    /// Stores a target, in place of any that was added under this name before.
    pub async fn add(&self, name: &str, settings: &RemoteTargetSettings) -> Result<Arc<Remote>, ChangeError> {
        let _turn = self.turn.lock().await;
        match self.get(name) {
            Some(old) if old.is_from_config() => return Err(ChangeError::InConfig(name.to_owned())),
            Some(_) => {}
            None if self.meta.scan(Scan::prefix(vec![stored::PREFIX], ADDED_TARGETS)).await?.len() < ADDED_TARGETS => {}
            None => return Err(ChangeError::TooMany),
        }
        let (stored, mut batch) =
            (StoredTarget::seal(name, settings, &self.kms, &*self.entropy).await?, Batch::default());
        batch.put(stored::row(name), &stored);
        self.commit(batch).await?;
        Ok(self.insert(self.revive(stored)))
    }

    pub async fn remove(&self, name: &str) -> Result<(), ChangeError> {
        let _turn = self.turn.lock().await;
        let remote = self.get(name).ok_or_else(|| ChangeError::Unknown(name.to_owned()))?;
        if remote.is_from_config() {
            return Err(ChangeError::InConfig(name.to_owned()));
        }
        let mut batch = Batch::freeing_space();
        batch.delete(stored::row(name));
        self.commit(batch).await?;
        self.retire(&remote);
        Ok(())
    }

    fn retire(&self, remote: &Remote) {
        self.targets.write().remove(&remote.name);
        remote.connections.retired.cancel();
    }

    async fn commit(&self, batch: Batch) -> Result<(), ChangeError> {
        match self.meta.commit(batch).await? {
            Outcome::Committed(_) => Ok(()),
            Outcome::Conflict | Outcome::Unknown => Err(ChangeError::OutcomeUnknown),
        }
    }

    fn revive(&self, stored: StoredTarget) -> Remote {
        let (name, settings) = (stored.name.clone(), stored.settings(&*self.entropy));
        let remote = Remote::new(&name, settings, Some(Sealed(stored, self.kms.clone())), self.clock.clone());
        // A local master key opens it at once. Vault is not waited for here.
        remote.signer().now_or_never();
        remote
    }

    fn insert(&self, remote: Remote) -> Arc<Remote> {
        let remote = Arc::new(remote);
        if let Some(old) = self.targets.write().insert(remote.name.clone(), remote.clone()) {
            old.connections.retired.cancel();
        }
        self.untended.lock().push(remote.clone());
        self.added.notify_one();
        remote
    }
}
