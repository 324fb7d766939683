//! One copy of the index, on one drive of a pool. Once it has failed, or its drive was out, it is never used again.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;

use anyhow::ensure;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::super::housekeeping::Housekeeper;
use super::super::open::{open_store, spawn};
use super::super::view::View;
use super::super::{Store, Writes};
use crate::blobs::drive::{LABEL_FILE, create_folder};
use crate::blobs::pool::{MirrorPlace, Online, PoolLabel};
use crate::config::MetaEngine;
use crate::meta::MetaError;

pub struct Mirror {
    pub drive: Arc<Online>,
    pub place: MirrorPlace,
    /// `None` only while it is dropped.
    store: Option<Arc<dyn Store>>,
    failed: CancellationToken,
    /// Dropping the sender stops the thread, which closes the store unless it has failed.
    housekeeper: Mutex<Option<(SyncSender<()>, JoinHandle<()>)>>,
}

impl Mirror {
    pub async fn open(
        drive: Arc<Online>,
        folder: String,
        engine: MetaEngine,
        is_new: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let own = drive.clone();
        let opened = drive.at_length(move || {
            let (drive, failed) = (own, CancellationToken::new());
            let (path, space) = (drive.path.join("index").join(&folder), drive.space.clone());
            PoolLabel::confirm(&drive.path, drive.id)?;
            space.shed_ballast_if_tight()?;
            if is_new {
                create_folder(&path)?;
            } else {
                // Both engines would make an empty store where there is none.
                ensure!(path.read_dir().is_ok_and(|mut files| files.next().is_some()), "{} is missing", path.display());
            }
            let store = open_store(&path, engine)?;
            space.restore_ballast()?;
            let housekeeper = Housekeeper { store: store.clone(), space, failed: failed.clone(), label: None };
            let (running, stop) = std::sync::mpsc::sync_channel(0);
            let thread = spawn("housekeeper", &failed, move || housekeeper.run(&stop))?;
            let place = MirrorPlace { drive: drive.number, engine: engine.name().into(), folder };
            Ok(Arc::new(Self { drive, place, store: Some(store), failed, housekeeper: Some((running, thread)).into() }))
        });
        opened.await?
    }

    pub(in super::super) fn store(&self) -> Arc<dyn Store> {
        self.store.clone().expect("the mirror has not been dropped")
    }

    pub fn is_sound(&self) -> bool {
        self.drive.is_in() && !self.failed.is_cancelled()
    }

    pub fn fail(&self, why: impl std::fmt::Display) {
        if self.is_sound() {
            tracing::error!(drive = %self.drive.path.display(), %why, "a mirror of the index has failed");
        }
        self.failed.cancel();
    }

    /// `None` if the drive is out.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn View) -> Result<T, MetaError> + Send + 'static,
    ) -> Option<Result<T, MetaError>> {
        let store = self.store();
        self.drive.promptly(move || work(&*store.view())).await.ok()
    }

    /// If the mirror is sound afterwards, it has the writes.
    pub async fn apply(&self, writes: Writes) {
        let (store, folder) = (self.store(), self.drive.path.join("index").join(&self.place.folder));
        let (label, space) = (self.drive.path.join(LABEL_FILE), self.drive.space.clone());
        let applied = self.drive.promptly(move || {
            if !space.has_room(0).unwrap_or(true) {
                space.shed_ballast_if_tight().map_err(MetaError::failed)?;
            }
            store.apply(writes)?;
            // Writes to files that were removed, or detached with their drive, go on succeeding.
            label.metadata().and(folder.metadata()).map(drop).map_err(MetaError::failed)
        });
        if let Err(error) = applied.await.map_err(MetaError::failed).flatten() {
            self.fail(error);
        }
    }

    pub async fn close(&self) {
        let Some((running, thread)) = self.housekeeper.lock().take().filter(|_| self.is_sound()) else { return };
        drop(running);
        let _ = self.drive.at_length(move || thread.join()).await;
    }
}

impl Drop for Mirror {
    /// Closing an engine that has failed can hang, and closing one whose drive is gone could write to the mount point.
    fn drop(&mut self) {
        self.failed.cancel();
        if let Some(housekeeper) = self.housekeeper.get_mut().take() {
            let store = self.store.take();
            std::thread::spawn(move || drop((housekeeper, store)));
        }
    }
}
