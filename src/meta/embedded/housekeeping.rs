//! The thread that keeps the label recent, the ballast in place and the engine compact.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Store;
use super::layout::State;
use crate::blobs::drive::{Label, Space};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Housekeeper {
    pub store: Arc<dyn Store>,
    pub space: Arc<Space>,
    pub failed: CancellationToken,
    /// `None` for a mirror, whose pool keeps the label.
    pub label: Option<KeptLabel>,
}

pub struct KeptLabel {
    pub state: watch::Receiver<State>,
    pub root: PathBuf,
    pub label: Label,
}

impl Housekeeper {
    /// Works until the sender of `stop` is dropped, which follows the last commit, and then closes the store.
    pub fn run(mut self, stop: &Receiver<()>) {
        let mut had_room = true;
        while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) && !self.failed.is_cancelled() {
            self.update_label();
            self.space.set_index_headroom(self.store.headroom());
            if let Err(error) = self.space.shed_ballast_if_tight().and_then(|()| self.space.restore_ballast()) {
                tracing::warn!(%error, "cannot keep the ballast");
            }
            match (had_room, self.space.has_room(0)) {
                (true, Ok(false)) => tracing::warn!("the drive is full: writes are refused until objects are deleted"),
                (false, Ok(true)) => tracing::info!("the drive has room again"),
                _ => {}
            }
            had_room = self.space.has_room(0).unwrap_or(had_room);
            if let Err(error) = self.store.tidy(&self.space) {
                tracing::error!(%error, "the index has stopped working");
                self.failed.cancel();
            }
        }
        if !self.failed.is_cancelled() {
            self.update_label();
            if let Err(error) = self.store.close() {
                tracing::warn!(%error, "the index was not closed; the next start will recover it");
            }
        }
    }

    fn update_label(&mut self) {
        let Some(KeptLabel { state, root, label }) = &mut self.label else { return };
        let group = state.borrow().group;
        if std::mem::replace(&mut label.group, group) != group
            && let Err(error) = label.write(root)
        {
            // An older label is still a true one.
            tracing::warn!(%error, "cannot update the drive's label");
        }
    }
}
