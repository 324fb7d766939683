//! Opens the index on a drive, and refuses one that is not the drive's own or has lost commits.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, bail, ensure};

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::committer::Committer;
use super::fjall_store::FjallStore;
use super::housekeeping::{Housekeeper, KeptLabel};
use super::layout::{STATE_KEY, State, log_key};
use super::sled_store::SledStore;
use super::{Embedded, Index, Store, Writes};
use crate::ambient::Entropy;
use crate::blobs::drive::{self, Drive, FORMAT, Label, Space};
use crate::config::MetaEngine;
use crate::limits::COMMIT_QUEUE;
use crate::meta::copy::Origin;
use crate::meta::{LogPosition, MetaError, Record};

impl Embedded {
    /// Opens the drive's index, or makes one if the drive is blank.
    pub fn open(drive: &Drive, engine: MetaEngine, entropy: &dyn Entropy) -> anyhow::Result<Self> {
        drive.space().shed_ballast_if_tight()?;
        let (store, state) = if drive.is_blank()? {
            drive.format(|| create(drive, engine, entropy).map(|made| (label(&made.1, engine), made)))?
        } else {
            recover(drive, engine)?
        };
        // The first round writes the label, in case it is missing or behind.
        let label = Label { group: 0, ..label(&state, engine) };
        Self::run(drive.space(), store, state, Some((drive.root(), label)))
    }

    /// Gives a stopped store the newest format. The label comes first, since older releases look there first.
    pub fn raise_format(drive: &Drive, engine: MetaEngine) -> anyhow::Result<()> {
        let (store, state) = recover(drive, engine)?;
        let state = State { format: FORMAT, ..state };
        label(&state, engine).write(drive.root()).context("cannot write the label")?;
        store.apply(vec![(STATE_KEY.to_vec(), Some(state.to_stored()))])?;
        Ok(store.close()?)
    }

    /// Opens or makes an index beside the drive's own, to be filled as a copy. It leaves the label alone. Rows of an
    /// earlier try stay, and the log starts anew.
    pub fn open_copy(drive: &Drive, engine: MetaEngine, origin: Origin) -> anyhow::Result<Self> {
        Self::open_copy_in(&drive.index().join(engine.name()), drive.space(), engine, origin, 1)
    }

    /// The same in any folder. A new index counts its groups on from `group`.
    pub fn open_copy_in(
        path: &Path,
        space: &Arc<Space>,
        engine: MetaEngine,
        origin: Origin,
        group: u64,
    ) -> anyhow::Result<Self> {
        drive::create_folder(path)?;
        let store = open_store(path, engine)?;
        let (earlier, mut writes) = {
            let view = store.view();
            let log = view.range(&log_key(0), &log_key(u64::MAX)).map(|row| Ok((row?.0.to_vec(), None)));
            let writes = log.collect::<Result<Writes, MetaError>>()?;
            (view.get(STATE_KEY)?.map(|state| State::from_stored(&state)).transpose()?, writes)
        };
        let (id, LogPosition { epoch, sequence }) = (origin.store.into_bytes(), origin.trimmed);
        ensure!(earlier.is_none_or(|it| it.store == id), "{} is the index of another store", path.display());
        let (group, revision) = earlier.map_or((group, 0), |it| (it.group, it.revision));
        let state = State {
            store: id,
            format: origin.format,
            epoch,
            group,
            revision,
            log_head: sequence,
            log_trimmed: sequence,
            keeps_counts: Some(true),
        };
        writes.push((STATE_KEY.to_vec(), Some(state.to_stored())));
        store.apply(writes)?;
        Self::run(space, store, state, None)
    }

    fn run(
        space: &Arc<Space>,
        store: Arc<dyn Store>,
        state: State,
        label: Option<(&Path, Label)>,
    ) -> anyhow::Result<Self> {
        let space = space.clone();
        space.set_index_headroom(store.headroom());
        space.restore_ballast().context("cannot reserve the ballast")?;

        let (queue, jobs) = mpsc::channel(COMMIT_QUEUE);
        let (publish, published) = watch::channel(state);
        let failed = CancellationToken::new();
        let label = label.map(|(root, label)| KeptLabel { state: published.clone(), root: root.into(), label });
        let housekeeper = Housekeeper { store: store.clone(), space: space.clone(), failed: failed.clone(), label };
        let committer = Committer { store: store.clone(), space, state: publish, failed: failed.clone() };

        let (running, stop) = std::sync::mpsc::sync_channel(0);
        let housekeeper = spawn("housekeeper", &failed, move || housekeeper.run(&stop))?;
        let closed = CancellationToken::new();
        let on_end = closed.clone().drop_guard();
        spawn("committer", &failed, move || {
            committer.run(jobs);
            drop((running, committer));
            let _ = housekeeper.join();
            drop(on_end);
        })?;
        let index = Index::Single { store, stalls: Arc::default() };
        Ok(Self { index, state: published, queue, failed, closed })
    }
}

/// A thread whose panic counts as a failure of the index.
pub(super) fn spawn(
    name: &str,
    failed: &CancellationToken,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<thread::JoinHandle<()>> {
    let failed = failed.clone();
    thread::Builder::new().name(name.into()).spawn(move || {
        let on_panic = failed.drop_guard();
        work();
        on_panic.disarm();
    })
}

fn label(state: &State, engine: MetaEngine) -> Label {
    Label {
        format: state.format,
        store: Uuid::from_bytes(state.store),
        engine: engine.name().into(),
        group: state.group,
    }
}

pub(super) fn open_store(path: &Path, engine: MetaEngine) -> anyhow::Result<Arc<dyn Store>> {
    let store: anyhow::Result<Arc<dyn Store>> = match engine {
        MetaEngine::Fjall => FjallStore::open(path).map(|store| Arc::new(store) as _),
        MetaEngine::Sled => SledStore::open(path).map(|store| Arc::new(store) as _),
    };
    store.with_context(|| format!("cannot open the index in {}", path.display()))
}

pub(super) fn new_state(entropy: &dyn Entropy) -> State {
    State {
        store: uuid::Builder::from_random_bytes(entropy.bytes()).into_uuid().into_bytes(),
        format: FORMAT,
        epoch: u64::from_be_bytes(entropy.bytes()),
        group: 1,
        revision: 0,
        log_head: 0,
        log_trimmed: 0,
        keeps_counts: Some(true),
    }
}

fn create(drive: &Drive, engine: MetaEngine, entropy: &dyn Entropy) -> anyhow::Result<(Arc<dyn Store>, State)> {
    let path = drive.index().join(engine.name());
    drive::create_folder(&path)?;
    let store = open_store(&path, engine)?;
    let state = new_state(entropy);
    store.apply(vec![(STATE_KEY.to_vec(), Some(state.to_stored()))])?;
    Ok((store, state))
}

fn recover(drive: &Drive, engine: MetaEngine) -> anyhow::Result<(Arc<dyn Store>, State)> {
    let root = drive.root().display();
    let label = Label::read(drive.root())?;
    if let Some(Label { engine: made_with, .. }) = &label {
        ensure!(
            made_with == engine.name(),
            "the store in {root} was made with {made_with}; set metadata.engine to \"{made_with}\""
        );
    }

    // Both engines would make an empty store where there is none.
    let path = drive.index().join(engine.name());
    let missing = || {
        let path = path.display();
        format!(
            "the index is missing from {path}; put it back, bring a backup back with stowd restore, or start on an empty folder"
        )
    };
    ensure!(path.read_dir().is_ok_and(|mut files| files.next().is_some()), missing());
    let store = open_store(&path, engine)?;
    let state = State::from_stored(&store.view().get(STATE_KEY)?.with_context(missing)?)?;
    ensure!(state.format <= FORMAT, "the index in {root} has format {}; use a newer stowd", state.format);

    match label {
        None => tracing::warn!("the drive has no label; writing one from its index"),
        Some(label) if label.store.as_bytes() != &state.store => bail!(
            "the label in {root} is that of store {}, but the index belongs to store {}",
            label.store,
            Uuid::from_bytes(state.store)
        ),
        Some(label) if label.group > state.group => bail!(
            "the index in {root} is behind its label (group {}, not {}), so it has lost writes that were \
             acknowledged; put the right index back, or remove label.json to go on without them",
            state.group,
            label.group
        ),
        Some(_) => {}
    }
    Ok((store, state))
}
