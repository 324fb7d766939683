//! Moves a stopped store's index to another engine.
//!
//! The source is in charge until a verified copy exists. Writing the data folder's label then hands over, and what
//! remains can be repeated. At no point would servers start on both.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use uuid::Uuid;

use super::store::{Index, Store};
use super::{secrets, shared_store};
use crate::ambient::{Clock, Entropy};
use crate::blobs::drive::{self, Drive, GatewayLabel, Label, POOL_FORMAT, Pointer};
use crate::blobs::pool::{DriveSet, Expected, MirrorPlace};
use crate::config::{DEFAULT_POOL, DatabaseSettings, MetaEngine, PoolSettings, Settings};
use crate::engine;
use crate::meta::Meta;
use crate::meta::copy::{Copy, Origin, Progress};
use crate::meta::embedded::Embedded;
use crate::meta::postgres::{Applicant, Barrier, Postgres, Purpose};

const POSTGRES: &str = "postgres";

pub enum Target {
    Embedded(MetaEngine),
    Postgres(DatabaseSettings),
}

impl Target {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Embedded(engine) => engine.name(),
            Self::Postgres(_) => POSTGRES,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Counting,
    Copying,
    Verifying,
}

pub struct Migration<'m> {
    /// Those that the store is served with now.
    pub settings: Settings,
    pub target: Target,
    pub applies: bool,
    pub on_progress: &'m dyn Fn(Stage, Progress),
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

#[derive(Default)]
pub struct Migrated {
    /// `None` if an earlier run had already handed over.
    pub copied: Option<Progress>,
    /// Folders with the index as it was, which nothing needs.
    pub leftovers: Vec<PathBuf>,
}

impl Migration<'_> {
    pub async fn run(self, data: &Path) -> Result<Migrated> {
        let is_shared = self.settings.database.is_some();
        let has_label = data.join(drive::LABEL_FILE).exists();
        ensure!(is_shared || has_label, "{} holds no store; name its folder with --data", data.display());
        let drive = Drive::open(data)?;
        let label = if Pointer::read(data).is_some() { None } else { Label::read(data)? };
        let has_drives = matches!(self.settings.storage.pools.get(DEFAULT_POOL), Some(PoolSettings::Drives(_)));
        match (&self.target, label) {
            (Target::Postgres(_), _) if is_shared => {
                bail!("the store is on PostgreSQL; to move it to another server, use PostgreSQL's own tools")
            }
            (Target::Embedded(_), _) if has_drives => {
                bail!("the index of a store whose default pool is drives can move to PostgreSQL only")
            }
            (target, Some(label)) if label.engine == target.name() => self.finish(&drive, None).await,
            (_, label) => self.start(drive, label).await,
        }
    }

    async fn start(mut self, drive: Drive, label: Option<Label>) -> Result<Migrated> {
        let format = label.as_ref().map_or(POOL_FORMAT, |label| label.format);
        if let Some(engine) = label.and_then(|label| MetaEngine::named(&label.engine)) {
            self.settings.engine = engine;
        }
        let (clock, entropy) = (self.clock.clone(), self.entropy.clone());
        let store =
            Store::open(drive, &self.settings, Applicant::MIGRATION.into(), Purpose::MoveOut, clock, entropy).await?;
        let copied = self.hand_over(&store, format).await;
        store.index.close().await;
        let copied = Some(copied?);
        Ok(Migrated { copied, ..self.finish(&store.data, store.home.clone()).await? })
    }

    async fn hand_over(&self, store: &Store, format: u32) -> Result<Progress> {
        let (source, drive) = (store.index.meta(), &store.data);
        if !self.applies {
            return self.pass(Stage::Counting, &*source, None).await;
        }
        // Opening may have raised it.
        let format = Label::read(drive.root()).ok().flatten().map_or(format, |label| label.format);
        let origin = Origin { store: store.index.store_id(), format, trimmed: source.log_bounds().0 };
        let (target, folder) = match &self.target {
            Target::Embedded(engine) => (Index::Embedded(Embedded::open_copy(drive, *engine, origin)?.into()), 0),
            Target::Postgres(database) => {
                // Any number that a rerun comes to again.
                let folder = origin.store.as_u64_pair().0.cast_signed();
                let meta = self.join(drive, database, folder, Purpose::MoveIn(origin)).await?;
                (Index::Shared(meta.into()), folder)
            }
        };
        let copied = async {
            let copy = &*target.meta();
            let copied = self.pass(Stage::Copying, &*source, Some(copy)).await?;
            let differences = self.pass(Stage::Verifying, &*source, Some(copy)).await?.differences;
            ensure!(
                differences == 0,
                "the copy differs from the index in {differences} places; nothing was handed over"
            );
            secrets::share(&*source, drive.root(), || Ok(())).await?;
            secrets::share(copy, drive.root(), || Ok(())).await.map(|()| copied)
        };
        let copied = copied.await;
        target.close().await;
        let copied = copied?;

        if let Index::Shared(source) = &store.index {
            source.set_barrier(Some(Barrier::MovedOut)).await?;
        }
        // An embedded index writes the label for as long as it is open.
        store.index.close().await;
        let labelled = match &self.target {
            Target::Postgres(_) => GatewayLabel::write(drive.root(), origin.store, folder),
            Target::Embedded(engine) => {
                Label { format, store: origin.store, engine: engine.name().into(), group: 0 }.write(drive.root())
            }
        };
        labelled.context("cannot write the label").map(|()| copied)
    }

    async fn pass(
        &self,
        stage: Stage,
        source: &(dyn Meta + 'static),
        target: Option<&(dyn Meta + 'static)>,
    ) -> Result<Progress> {
        let on_progress = &|progress| (self.on_progress)(stage, progress);
        Copy { source, target, except: secrets::PREFIX, writes: stage == Stage::Copying, on_progress }.run().await
    }

    async fn join(
        &self,
        drive: &Drive,
        database: &DatabaseSettings,
        folder: i64,
        purpose: Purpose,
    ) -> Result<Postgres> {
        let applicant =
            shared_store::applicant(drive, &self.settings.storage, Applicant::MIGRATION.into(), folder, purpose)?;
        let expected = GatewayLabel::read(drive.root()).map(|label| label.store());
        Postgres::open(database, expected, applicant, self.entropy.clone(), |_| Ok(())).await
    }

    /// Puts the old index out of reach, and then lets gateways use the new one. `home` is the default pool, if it is open.
    async fn finish(&self, drive: &Drive, home: Option<Arc<DriveSet>>) -> Result<Migrated> {
        let mut leftovers = Vec::new();
        if !self.applies {
            return Ok(Migrated::default());
        }
        for engine in MetaEngine::ALL.map(MetaEngine::name).into_iter().filter(|&name| name != self.target.name()) {
            let old = drive.index().join(engine);
            if old.exists() {
                let name = |number| drive.root().join(format!("old-index-{number}"));
                let aside = (1..).map(name).find(|path| !path.exists()).unwrap_or_default();
                fs::rename(&old, &aside).with_context(|| format!("cannot rename {}", old.display()))?;
                leftovers.push(aside);
            }
        }
        if let (Target::Postgres(database), Some(label)) = (&self.target, GatewayLabel::read(drive.root())) {
            let meta = self.join(drive, database, label.folder, Purpose::Arrive).await?;
            let arrived = async {
                if let Some(PoolSettings::Drives(paths)) = self.settings.storage.pools.get(DEFAULT_POOL) {
                    leftovers.extend(self.disown_mirrors(home, paths, label.store()).await?);
                    engine::note_pool(&meta, DEFAULT_POOL, "").await?;
                }
                meta.set_barrier(None).await
            };
            let arrived = arrived.await;
            meta.close().await;
            arrived?;
        }
        Ok(Migrated { copied: None, leftovers })
    }

    /// Returns the folders that the mirrors were in.
    async fn disown_mirrors(
        &self,
        home: Option<Arc<DriveSet>>,
        paths: &[PathBuf],
        store: Uuid,
    ) -> Result<Vec<PathBuf>> {
        let expected = Expected { store: Some(store), may_be_new: false, may_lack_drives: false };
        let set = match home {
            Some(set) => set,
            None => {
                DriveSet::open(DEFAULT_POOL, paths, self.settings.storage.parities, expected, self.entropy.clone())
                    .await?
            }
        };
        let roster = set.state().roster.clone();
        set.amend(|roster| roster.mirrors.clear()).await?;
        let folder = |place: &MirrorPlace| Some(roster.member(place.drive)?.path.join("index").join(&place.folder));
        Ok(roster.mirrors.iter().filter_map(folder).collect())
    }
}
