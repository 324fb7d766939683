//! Moves a stopped store's index to another engine, or to the newest format.
//!
//! The source is in charge until a verified copy exists. One durable step then hands over: a barrier in the database,
//! the mirrors' removal from the roster of the drives, or else the data folder's label. What remains can be repeated.
//! At no point would servers start on both.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::store::{self, Index, Store};
use super::{secrets, shared_store};
use crate::ambient::{Clock, Entropy};
use crate::blobs::drive::{self, Drive, FORMAT, GatewayLabel, Label, Pointer};
use crate::blobs::pool::{DriveSet, Expected, MirrorPlace};
use crate::config::{DEFAULT_POOL, DatabaseSettings, MetaEngine, PoolSettings, Settings};
use crate::engine;
use crate::meta::Meta;
use crate::meta::copy::{Copy, Origin, Progress};
use crate::meta::embedded::Embedded;
use crate::meta::postgres::{Barrier, Postgres, Purpose};

const POSTGRES: &str = "postgres";
/// Among the gateways.
const NAME: &str = "stowd migrate";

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
        let drive = store::existing_drive(data, &self.settings)?;
        let label = if Pointer::read(data).is_some() { None } else { Label::read(data)? };
        let has_drives = matches!(self.settings.storage.pools.get(DEFAULT_POOL), Some(PoolSettings::Drives(_)));
        match (&self.target, label) {
            (Target::Postgres(_), _) if is_shared => {
                bail!("the store is on PostgreSQL; to move it to another server, use PostgreSQL's own tools")
            }
            (Target::Embedded(_), _) if has_drives => {
                bail!("the index of a store whose default pool is drives can move to PostgreSQL only")
            }
            (target, Some(label)) if label.engine == target.name() => self.finish(&drive).await,
            _ if has_drives && self.has_left_drives(&drive).await? => self.finish(&drive).await,
            (_, label) => self.start(drive, label).await,
        }
    }

    /// Whether an earlier run ended between disowning the mirrors and writing the label, which is then done here.
    async fn has_left_drives(&self, drive: &Drive) -> Result<bool> {
        let (Some(Pointer { store, successor: Some(folder), .. }), Some(PoolSettings::Drives(paths))) =
            (Pointer::read(drive.root()), self.settings.storage.pools.get(DEFAULT_POOL))
        else {
            return Ok(false);
        };
        let expected = Expected { store: Some(store), may_be_new: false, may_lack_drives: false };
        let set =
            DriveSet::open(DEFAULT_POOL, paths, self.settings.storage.parities, expected, self.entropy.clone()).await?;
        let has_left = set.state().roster.mirrors.is_empty();
        if has_left && self.applies {
            // That roster may not have reached enough drives.
            disown_mirrors(&set).await?;
            GatewayLabel::write(drive.root(), store, folder).context("cannot write the label")?;
        }
        Ok(has_left)
    }

    async fn start(mut self, drive: Drive, label: Option<Label>) -> Result<Migrated> {
        let format = label.as_ref().map_or(FORMAT, |label| label.format);
        if let Some(engine) = label.and_then(|label| MetaEngine::named(&label.engine)) {
            self.settings.engine = engine;
        }
        let (clock, entropy) = (self.clock.clone(), self.entropy.clone());
        let store = Store::open(drive, &self.settings, NAME.into(), Purpose::MoveOut, clock, entropy).await?;
        let migrated = self.hand_over(&store, format).await;
        store.index.close().await;
        let mut migrated = migrated?;
        migrated.leftovers.extend(self.finish(&store.data).await?.leftovers);
        Ok(migrated)
    }

    async fn hand_over(&self, store: &Store, format: u32) -> Result<Migrated> {
        let (source, drive) = (store.index.meta(), &store.data);
        if !self.applies {
            return Ok(Migrated {
                copied: Some(self.pass(Stage::Counting, &*source, None).await?),
                leftovers: Vec::new(),
            });
        }
        let origin = Origin { store: store.index.store_id(), format, trimmed: source.log_bounds().0 };
        let (target, folder) = match &self.target {
            Target::Embedded(engine) => (Index::Embedded(Embedded::open_copy(drive, *engine, origin)?.into()), 0),
            Target::Postgres(database) => {
                // New for each run, so that the label vouches for no copy but the one that this run has verified.
                let folder = i64::from_be_bytes(self.entropy.bytes());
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
            engine::inherit_reservations(copy, store.storage.fingerprint, target.fingerprint(drive)?).await?;
            secrets::share(&*source, drive.root(), || Ok(())).await?;
            secrets::forget(copy).await?;
            secrets::share(copy, drive.root(), || Ok(())).await?;
            if store.home.is_some() {
                engine::note_pool(copy, DEFAULT_POOL, "").await?;
            }
            Ok(copied)
        };
        let copied = copied.await;
        target.close().await;
        let copied = Some(copied.with_context(|| format!("cannot copy the index to {}", self.target.name()))?);

        if let Index::Shared(source) = &store.index {
            source.set_barrier(Some(Barrier::MovedOut)).await?;
        }
        // An embedded index writes the label for as long as it is open.
        store.index.close().await;
        let mut leftovers = Vec::new();
        if let Some(home) = &store.home {
            Pointer::write(drive.root(), origin.store, Some(folder)).context("cannot write the label")?;
            leftovers = disown_mirrors(home).await?;
        }
        let labelled = match &self.target {
            Target::Postgres(_) => GatewayLabel::write(drive.root(), origin.store, folder),
            Target::Embedded(engine) => {
                Label { format, store: origin.store, engine: engine.name().into(), group: 0 }.write(drive.root())
            }
        };
        labelled.context("cannot write the label").map(|()| Migrated { copied, leftovers })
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
        let applicant = shared_store::applicant(drive, &self.settings.storage, NAME.into(), folder, purpose)?;
        let expected = GatewayLabel::read(drive.root()).map(|label| label.store());
        Postgres::open(database, expected, applicant, self.entropy.clone(), |_| Ok(())).await
    }

    /// Puts an old embedded index out of reach, and lets gateways use the new one.
    async fn finish(&self, drive: &Drive) -> Result<Migrated> {
        let mut leftovers = Vec::new();
        if !self.applies {
            return Ok(Migrated::default());
        }
        for engine in MetaEngine::ALL.map(MetaEngine::name).into_iter().filter(|&name| name != self.target.name()) {
            let old = drive.index().join(engine);
            if old.exists() {
                leftovers.push(set_aside(&old, drive.root())?);
            }
        }
        if let (Target::Postgres(database), Some(label)) = (&self.target, GatewayLabel::read(drive.root())) {
            let meta = self.join(drive, database, label.folder, Purpose::Arrive).await?;
            let arrived = meta.set_barrier(None).await;
            meta.close().await;
            arrived?;
        }
        Ok(Migrated { copied: None, leftovers })
    }
}

/// Gives a stopped store the newest format, if `applies`. Returns the format that it had.
pub fn raise_format(data: &Path, settings: &Settings, applies: bool) -> Result<u32> {
    let drive = store::existing_drive(data, settings)?;
    // No store on a pool of drives or on PostgreSQL has had an older one.
    if settings.database.is_some() || Pointer::read(data).is_some() {
        return Ok(FORMAT);
    }
    let label = Label::read(data)?.context("the store has no label; start the server once, which writes one")?;
    if let Some(engine) = MetaEngine::named(&label.engine).filter(|_| applies) {
        Embedded::raise_format(&drive, engine)?;
    }
    Ok(label.format)
}

/// Moves an index to where no server looks, in the folder `root`. Returns its new path.
pub(super) fn set_aside(index: &Path, root: &Path) -> Result<PathBuf> {
    let name = |number| root.join(format!("old-index-{number}"));
    let aside = (1..).map(name).find(|path| !path.exists()).unwrap_or_default();
    let moved = fs::rename(index, &aside).and_then(|()| drive::sync(root));
    moved.map(|()| aside).with_context(|| format!("cannot rename {}", index.display()))
}

/// Returns the folders that the mirrors were in.
async fn disown_mirrors(set: &DriveSet) -> Result<Vec<PathBuf>> {
    let roster = set.state().roster.clone();
    set.amend(|roster| roster.mirrors.clear()).await?;
    let folder = |place: &MirrorPlace| Some(roster.member(place.drive)?.path.join("index").join(&place.folder));
    Ok(roster.mirrors.iter().filter_map(folder).collect())
}
