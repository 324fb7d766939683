//! Opens the data folder, the pools and the index, and keeps watch over the drives for as long as the server runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use uuid::Uuid;

use super::{credentials, shared_store};
use crate::ambient::{Clock, Entropy};
use crate::blobs::Blobs;
use crate::blobs::cache::Cache;
use crate::blobs::drive::{Drive, FORMAT, GatewayLabel, LABEL_FILE, Pointer};
use crate::blobs::pool::{DriveSet, Expected};
use crate::blobs::remote::RemoteBlobs;
use crate::blobs::storage::{Pool, Storage};
use crate::config::blocks::notify::Dialect;
use crate::config::{DEFAULT_POOL, MetaEngine, PoolSettings, Settings, StorageSettings};
use crate::engine::{self, Engine};
use crate::kms;
use crate::limits::DRIVE_PATIENCE;
use crate::meta::Meta;
use crate::meta::embedded::Embedded;
use crate::meta::postgres::{Postgres, Purpose};

const CACHE_TIDY: Duration = Duration::from_secs(60);

pub struct Store {
    pub data: Drive,
    pub index: Index,
    pub storage: Arc<Storage>,
    /// The default pool, if the index is on its drives.
    pub home: Option<Arc<DriveSet>>,
    /// They end when this is dropped, so after the index is closed.
    _watchers: JoinSet<()>,
}

pub enum Index {
    Embedded(Arc<Embedded>),
    Shared(Arc<Postgres>),
}

impl Index {
    pub fn meta(&self) -> Arc<dyn Meta> {
        match self {
            Self::Embedded(meta) => meta.clone(),
            Self::Shared(meta) => meta.clone(),
        }
    }

    pub fn store_id(&self) -> Uuid {
        match self {
            Self::Embedded(meta) => meta.store_id(),
            Self::Shared(meta) => meta.store_id(),
        }
    }

    /// See [`Storage::fingerprint`].
    pub fn fingerprint(&self, data: &Drive) -> std::io::Result<u64> {
        if let Self::Shared(meta) = self { Ok(meta.fingerprint()) } else { data.fingerprint() }
    }

    async fn failed(&self) {
        match self {
            Self::Embedded(meta) => meta.failed().await,
            Self::Shared(meta) => meta.failed().await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Embedded(meta) => meta.close().await,
            Self::Shared(meta) => meta.close().await,
        }
    }
}

/// Comes before anything is made or locked. A drive that hangs is left to the opening of its pool.
pub async fn refuse_minio_drives(settings: &StorageSettings) -> Result<()> {
    let of_pools =
        settings.pools.values().flat_map(|pool| if let PoolSettings::Drives(paths) = pool { &paths[..] } else { &[] });
    let paths = of_pools.chain(settings.cache.iter().flat_map(|cache| &cache.drives)).cloned();
    let look = |path: PathBuf| timeout(DRIVE_PATIENCE, spawn_blocking(move || Drive::refuse_minio_data(&path)));
    join_all(paths.map(look).collect::<Vec<_>>()).await.into_iter().flatten().flatten().collect()
}

/// For a command that must not make a store where there is none.
pub fn existing_drive(data: &Path, settings: &Settings) -> Result<Drive> {
    let has_store = settings.database.is_some() || [LABEL_FILE, "index"].iter().any(|name| data.join(name).exists());
    ensure!(has_store, "{} holds no store; name its folder with --data", data.display());
    Drive::open(data)
}

/// A release that knows only format 1 would misread what these store, or trim the log under a target.
fn warn_of_old_format(format: u32, config: &Settings) {
    let StorageSettings { pools, classes, compress, .. } = &config.storage;
    let has_targets = !config.events.targets.is_empty() || !config.remote_targets.is_empty();
    if format < FORMAT && (has_targets || !pools.is_empty() || !classes.is_empty() || compress.is_some()) {
        tracing::warn!(
            "the store has format {format}, which predates pools, classes, compression and targets; run stowd migrate, \
             so that a release without them refuses it"
        );
    }
}

struct Opener<'s> {
    settings: &'s StorageSettings,
    entropy: Arc<dyn Entropy>,
    watchers: JoinSet<()>,
}

impl Opener<'_> {
    async fn drives(
        &mut self,
        name: &str,
        paths: &[PathBuf],
        data: &Path,
        expected: Expected,
    ) -> Result<Arc<DriveSet>> {
        let shared = paths.iter().find(|path| data.starts_with(path));
        ensure!(
            shared.is_none(),
            "the data folder {} is on a drive of the pool {name}; give --data a folder of its own",
            data.display()
        );
        let set = DriveSet::open(name, paths, self.settings.parities, expected, self.entropy.clone()).await?;
        let watched = set.clone();
        self.watchers.spawn(async move { match watched.watch().await {} });
        Ok(set)
    }

    async fn home(&mut self, data: &Drive, paths: &[PathBuf], engine: MetaEngine) -> Result<(Arc<DriveSet>, Embedded)> {
        let (root, store) = (data.root(), Pointer::read(data.root()).map(|pointer| pointer.store));
        ensure!(
            GatewayLabel::read(root).is_none(),
            "the store in {} has its index on PostgreSQL; set metadata.engine to \"postgres\"",
            root.display()
        );
        ensure!(
            store.is_some() || data.is_blank()?,
            "{} holds a store of its own, which pools.default would hide; give --data an empty folder, or give the \
             pool another name and map storage classes to it",
            root.display()
        );
        let set = self
            .drives(
                DEFAULT_POOL,
                paths,
                root,
                Expected { store, may_be_new: store.is_none(), may_lack_drives: self.settings.accepts_lost_drives },
            )
            .await?;
        let meta = Embedded::open_mirrored(set.clone(), engine).await?;
        if store.is_none() {
            Pointer::write(root, set.store, None).with_context(|| format!("cannot write to {}", root.display()))?;
        }
        set.restore_vital(credentials::FILE, root, true).await?;
        set.restore_vital(kms::KEY_FILE, root, false).await?;
        Ok((set, meta))
    }

    async fn further(&mut self, name: &str, paths: &[PathBuf], data: &Drive, index: &Index) -> Result<Arc<DriveSet>> {
        let meta = &*index.meta();
        let is_known = engine::is_pool_known(meta, name).await?;
        let set = self.drives(
            name,
            paths,
            data.root(),
            Expected {
                store: Some(index.store_id()),
                may_be_new: !is_known,
                may_lack_drives: self.settings.accepts_lost_drives,
            },
        );
        let set = set.await?;
        if !set.state().roster.is_formed {
            set.amend(|roster| roster.is_formed = true).await?;
        }
        if !is_known {
            engine::note_pool(meta, name, "").await?;
        }
        Ok(set)
    }
}

impl Store {
    /// Waits for no remote store, so one that is down does not stop the start.
    pub async fn open(
        data: Drive,
        config: &Settings,
        name: String,
        purpose: Purpose,
        clock: Arc<dyn Clock>,
        entropy: Arc<dyn Entropy>,
    ) -> Result<Self> {
        let (settings, engine) = (&config.storage, config.engine);
        let mut opener = Opener { settings, entropy, watchers: JoinSet::new() };
        let (home, index) = match (&config.database, settings.pools.get(DEFAULT_POOL)) {
            (Some(database), _) => {
                let meta = shared_store::open(&data, database, settings, name, purpose, opener.entropy.clone()).await?;
                (None, Index::Shared(Arc::new(meta)))
            }
            (None, Some(PoolSettings::Drives(paths))) => {
                let (set, meta) = opener.home(&data, paths, engine).await?;
                (Some(set), Index::Embedded(Arc::new(meta)))
            }
            _ => {
                let meta = Embedded::open(&data, engine, &*opener.entropy)?;
                warn_of_old_format(meta.format(), config);
                (None, Index::Embedded(Arc::new(meta)))
            }
        };
        let cache = settings.cache.as_ref().map(|cache| Cache::open(cache, clock)).transpose()?;
        let mut pools = BTreeMap::new();
        for (name, pool) in &settings.pools {
            let pool = match (pool, &home) {
                (PoolSettings::Drives(_), Some(home)) if name == DEFAULT_POOL => Pool::Drives(home.clone()),
                (PoolSettings::Drives(paths), _) => Pool::Drives(opener.further(name, paths, &data, &index).await?),
                (PoolSettings::Remote(remote), _) => {
                    let blobs = RemoteBlobs::new(name, remote)?.spilling_to(data.root().into());
                    let direct: Arc<dyn Blobs> = Arc::new(blobs);
                    Pool::Remote {
                        cached: cache.as_ref().map_or(direct.clone(), |cache| cache.around(direct.clone())),
                        direct,
                    }
                }
            };
            pools.insert(name.clone(), pool);
        }
        if let Some(cache) = cache {
            opener.watchers.spawn(async move {
                loop {
                    cache.tidy().await;
                    tokio::time::sleep(CACHE_TIDY).await;
                }
            });
        }
        let fingerprint = index.fingerprint(&data)?;
        let storage = Storage::new(settings.clone(), Arc::new(data.blobs()), pools, fingerprint);
        Ok(Self { data, index, storage, home, _watchers: opener.watchers })
    }

    pub fn engine(&self, settings: &Settings, clock: Arc<dyn Clock>, entropy: Arc<dyn Entropy>) -> Arc<Engine> {
        let aws_targets = settings.events.targets.iter().filter(|(_, target)| target.dialect == Dialect::Aws);
        Engine::new(engine::Parts {
            meta: self.index.meta(),
            storage: self.storage.clone(),
            clock,
            entropy,
            site: self.index.store_id().as_fields().0,
            site_name: settings.site.as_ref().map(|site| site.name.clone()).unwrap_or_default(),
            upload_expiry: settings.upload_expiry,
            worm: settings.worm,
            aws_targets: aws_targets.map(|(name, _)| name.clone()).collect(),
        })
    }

    /// Returns when only a new process can go on.
    pub async fn failed(&self) {
        let mut outdated: FuturesUnordered<_> = self.storage.drive_sets().map(|set| set.outdated()).collect();
        tokio::select! {
            () = self.index.failed() => {}
            Some(()) = outdated.next() => {}
        }
    }

    /// Follows the making of any secret that the server generates, and comes before its first use.
    pub async fn keep_secrets(&self) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        home.keep_vitals(&[credentials::FILE, kms::KEY_FILE], self.data.root()).await
    }
}
