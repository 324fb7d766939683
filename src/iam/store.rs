//! Keeps the directory in step with the index.
//!
//! Every change checks and rewrites one row, the generation. So changes are serial across gateways, and one get tells
//! whether what is in memory is current. Only a change that was made elsewhere causes a reload.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::directory::PREFIX;
use super::limits::ROWS_PER_SCAN;
use super::principals::Resolved;
use super::sharing::lineage;
use super::{Code, Directory, Error, KeyError, Result};
use crate::access::{Account, Accounts};
use crate::limits::{CACHED_ROWS, COMMIT_ATTEMPTS};
use crate::meta::{Meta, Outcome, Read, Revision, Scan};

pub const GENERATION: [u8; 1] = [PREFIX];

pub struct Snapshot {
    /// `None` until the first change.
    generation: Option<Revision>,
    pub directory: Arc<Directory>,
    pub accounts: Arc<Accounts>,
    /// By a digest of the access key and the token.
    resolved: RwLock<HashMap<[u8; 32], Resolved>>,
}

impl Snapshot {
    fn new(generation: Option<Revision>, directory: Directory) -> Arc<Self> {
        let accounts =
            directory.accounts().map(|it| Account { id: it.id, name: it.name.clone(), email: it.email.clone() });
        let accounts = Arc::new(accounts.collect());
        Arc::new(Self { generation, directory: Arc::new(directory), accounts, resolved: RwLock::default() })
    }

    pub fn resolved(
        &self,
        name: [u8; 32],
        resolve: impl FnOnce() -> Result<Resolved, KeyError>,
    ) -> Result<Resolved, KeyError> {
        if let Some(kept) = self.resolved.read().get(&name) {
            return Ok(kept.clone());
        }
        let resolved = resolve()?;
        let mut kept = self.resolved.write();
        if kept.len() >= CACHED_ROWS {
            kept.clear();
        }
        kept.insert(name, resolved.clone());
        Ok(resolved)
    }
}

pub struct Store {
    meta: Arc<dyn Meta>,
    latest: ArcSwap<Snapshot>,
    /// Held while `latest` is being replaced.
    turn: Mutex<()>,
}

impl Store {
    pub fn new(meta: Arc<dyn Meta>) -> Self {
        Self { meta, latest: ArcSwap::new(Snapshot::new(None, Directory::default())), turn: Mutex::new(()) }
    }

    pub fn last_seen(&self) -> Arc<Snapshot> {
        self.latest.load_full()
    }

    pub async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.if_current().await? {
            return Ok(snapshot);
        }
        let _turn = self.turn.lock().await;
        Box::pin(self.catch_up()).await
    }

    /// Writes nothing if `attempt` returns the directory as it got it.
    pub async fn change<T>(&self, attempt: impl Fn(&Directory) -> Result<(Directory, T)>) -> Result<T> {
        let _turn = self.turn.lock().await;
        for _ in 0..COMMIT_ATTEMPTS {
            let old = self.catch_up().await?;
            let (new, value) = attempt(&old.directory)?;
            let mut batch = new.changes_from(&old.directory);
            if let Some(lineage) = &new.lineage {
                lineage.add_changes(old.directory.lineage.as_deref(), &mut batch);
            }
            if batch.writes.is_empty() {
                return Ok(value);
            }
            batch.check(GENERATION.into(), old.generation);
            batch.put_raw(GENERATION.into(), None, Bytes::new());
            match self.meta.commit(batch).await? {
                Outcome::Committed(generation) => {
                    self.latest.store(Snapshot::new(Some(generation), new));
                    return Ok(value);
                }
                Outcome::Conflict => {}
                Outcome::Unknown => {
                    return Err(Code::ServiceUnavailable.saying("The change may or may not have been stored."));
                }
            }
        }
        Err(contended())
    }

    async fn if_current(&self) -> Result<Option<Arc<Snapshot>>> {
        let generation = self.meta.get(GENERATION.into()).await?.map(|row| row.revision);
        Ok(Some(self.last_seen()).filter(|snapshot| snapshot.generation == generation))
    }

    async fn catch_up(&self) -> Result<Arc<Snapshot>> {
        for _ in 0..COMMIT_ATTEMPTS {
            if let Some(snapshot) = self.if_current().await? {
                return Ok(snapshot);
            }
            // A change between two pages leaves the generation of the first behind, so that the load is not used.
            let (generation, directory) = self.load().await?;
            if self.meta.get(GENERATION.into()).await?.map(|row| row.revision) == generation {
                self.latest.store(Snapshot::new(generation, directory));
                return Ok(self.last_seen());
            }
        }
        Err(contended())
    }

    async fn load(&self) -> Result<(Option<Revision>, Directory)> {
        let scan = Scan::prefix(vec![PREFIX], ROWS_PER_SCAN);
        let [generation, mut rows] =
            self.meta.read_each([Read::Get(GENERATION.into()), Read::Scan(scan.clone())]).await?;
        let mut directory = Directory::default();
        while let Some(last) = rows.last() {
            rows.iter().try_for_each(|row| directory.load(&row.key, &row.value))?;
            rows = self.meta.scan(scan.clone().after(&last.key)).await?;
        }
        let scan = Scan::prefix(vec![lineage::PREFIX], ROWS_PER_SCAN);
        rows = self.meta.scan(scan.clone()).await?;
        while let Some(last) = rows.last() {
            let lineage = Arc::make_mut(directory.lineage.get_or_insert_default());
            rows.iter().try_for_each(|row| lineage.load(row))?;
            rows = self.meta.scan(scan.clone().after(&last.key)).await?;
        }
        Ok((generation.first().map(|row| row.revision), directory))
    }
}

fn contended() -> Error {
    Code::ConcurrentModification.saying("Other requests keep changing identities. Please try again.")
}
