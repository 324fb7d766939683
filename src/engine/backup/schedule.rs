//! Takes backups into a folder as the config says, and deletes those whose blobs are no longer held.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::cannot_write;
use crate::blobs::drive::create_folder;
use crate::config::BackupSettings;
use crate::engine::{Engine, Error, Result, Time, Worker};
use crate::meta::backup::{self, Header};

/// A try that fails can have read the whole index.
const RETRY: Duration = Duration::from_secs(10 * 60);

pub struct Schedule {
    engine: Arc<Engine>,
    shelf: Shelf,
    pause: Duration,
}

/// One store's backups in the folder. Every call blocks.
#[derive(Clone)]
struct Shelf {
    settings: BackupSettings,
    store: Uuid,
}

impl Shelf {
    fn backups(&self) -> io::Result<Vec<(PathBuf, Header)>> {
        create_folder(&self.settings.folder)?;
        let mut all = backup::in_folder(&self.settings.folder)?;
        all.retain(|(_, header)| header.origin().store == self.store);
        Ok(all)
    }

    /// It takes the place of one that a crash has left.
    fn new_file(&self) -> io::Result<NamedTempFile> {
        let name = format!("{}.partial", self.store);
        let _ = fs::remove_file(self.settings.folder.join(&name));
        tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(&self.settings.folder)
    }

    /// Deletes those that had run out when the newest began.
    fn prune(&self, header: Header) -> io::Result<()> {
        let expired = self.backups()?.into_iter().filter(|(_, old)| old.kept_until() <= header.taken());
        expired.map(|(path, _)| path).try_for_each(fs::remove_file)
    }
}

impl Schedule {
    pub fn new(engine: Arc<Engine>, settings: BackupSettings, store: Uuid) -> Self {
        Self { engine, shelf: Shelf { settings, store }, pause: RETRY }
    }

    async fn on_shelf<T: Send + 'static>(
        &self,
        work: impl FnOnce(Shelf) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let shelf = self.shelf.clone();
        spawn_blocking(move || work(shelf)).await?.map_err(cannot_write)
    }

    /// Returns how long it is until the next may be due.
    async fn back_up_if_due(&self) -> Result<Duration> {
        let BackupSettings { every, keep, .. } = self.shelf.settings;
        let (files, holds) = (self.on_shelf(|shelf| shelf.backups()).await?, self.engine.holds().await?);
        // One that was released, or taken in a history that a restore has undone, is no backup to rely on.
        let is_held = |taken: &Time| holds.iter().any(|hold| hold.taken == *taken);
        let last = files.iter().map(|(_, header)| Time::from(header.taken())).rfind(is_held);
        // One from the future counts for nothing.
        let age = last.and_then(|last| u64::try_from(self.engine.now().0 - last.0).ok());
        if let Some(left) = age.and_then(|age| every.checked_sub(Duration::from_millis(age))) {
            return Ok(left);
        }
        let file = self.on_shelf(|shelf| shelf.new_file()).await?;
        let backup = self.engine.begin_backup(keep).await?;
        let (id, (header, file)) = (backup.id(), backup.write_to(file).await?);
        let named =
            self.on_shelf(move |shelf| backup::keep(file, &shelf.settings.folder.join(header.file_name()))).await;
        if named.is_err() {
            self.engine.release_hold(id).await?;
        }
        named?;
        self.on_shelf(move |shelf| shelf.prune(header)).await?;
        tracing::info!(file = header.file_name(), "took a backup");
        Ok(Duration::ZERO)
    }
}

#[async_trait]
impl Worker for Schedule {
    fn name(&self) -> &'static str {
        "backup"
    }

    async fn step(&mut self) -> Result<bool> {
        self.pause = match self.back_up_if_due().await {
            Ok(pause) => pause,
            Err(error @ Error::Unavailable) => return Err(error),
            Err(error) => {
                tracing::error!(folder = %self.shelf.settings.folder.display(), %error, "the backup has failed");
                self.shelf.settings.every
            }
        };
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(self.pause.min(RETRY)).await;
    }
}
