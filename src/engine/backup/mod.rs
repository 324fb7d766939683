//! Backups of the index while the server serves. Blobs are not copied: a hold keeps those that a backup needs.

mod holds;
mod loading;
mod schedule;

use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

pub use self::holds::Hold;
pub use self::loading::load_backup;
pub use self::schedule::Schedule;
use super::{Engine, Error, Result, Time, keys};
use crate::meta::backup::{Header, Writer};
use crate::meta::{Batch, Dumped};

/// Rows of bodies are large.
const ROWS_UNDER_WAY: usize = 64;

/// A backup whose hold is in force, and whose snapshot is still to be taken.
pub struct Backup {
    engine: Arc<Engine>,
    hold: Hold,
}

fn cannot_write(error: io::Error) -> Error {
    Error::Internal(format!("cannot write the backup: {error}"))
}

impl Engine {
    pub async fn begin_backup(self: &Arc<Self>, keep: Duration) -> Result<Backup> {
        let (taken, mut batch) = (self.now(), Batch::freeing_space());
        let until = Time(taken.0.saturating_add(keep.as_millis().try_into().unwrap_or(i64::MAX)));
        let id = u64::from_be_bytes(self.entropy.bytes());
        let hold = Hold { id, taken, until, run: self.run, first_unneeded: None };
        self.holds().await?.iter().filter(|old| old.until <= taken).for_each(|old| batch.delete(old.key()));
        batch.put(hold.key(), &hold);
        self.commit(batch).await.map(|_| Backup { engine: self.clone(), hold })
    }
}

impl Backup {
    pub fn id(&self) -> u64 {
        self.hold.id
    }

    /// `out` may block. After a failure the hold is let go.
    pub async fn write_to<W: Write + Send + 'static>(self, mut out: W) -> Result<(Header, W)> {
        let written = async {
            let Some(folder) = self.engine.meta.spool_for_dumps() else { return self.write(out).await };
            let (header, mut spool) = self.write(tempfile::tempfile_in(folder).map_err(cannot_write)?).await?;
            let copy = move || spool.rewind().and_then(|()| io::copy(&mut spool, &mut out)).map(|_| out);
            Ok((header, spawn_blocking(copy).await?.map_err(cannot_write)?))
        };
        let written = written.await;
        if written.is_err() {
            // Otherwise it runs out.
            let _ = self.engine.release_hold(self.hold.id).await;
        }
        written
    }

    async fn write<W: Write + Send + 'static>(&self, out: W) -> Result<(Header, W)> {
        let (Self { engine, hold }, (sender, mut dumped)) = (self, mpsc::channel(ROWS_UNDER_WAY));
        // The key that seals sessions cannot be replaced if it leaks, but a group of sites would miss it.
        let left_out =
            [keys::SECRETS, keys::LOGINS].into_iter().chain(engine.site_name.is_empty().then_some(keys::SEALING_KEYS));
        let left_out = Vec::from_iter(left_out);
        let encode = async move {
            let Some(Dumped::Origin(origin)) = dumped.recv().await else { return Ok(None) };
            let first_unneeded = engine.reservations.next_serial();
            let header = Header::new(origin, hold.taken.timestamp(), hold.until.timestamp());
            let writer = spawn_blocking(move || {
                let mut writer = Writer::new(out, &header)?;
                std::iter::from_fn(|| dumped.blocking_recv())
                    .filter(
                        |item| !matches!(item, Dumped::Row(row) if left_out.iter().any(|it| row.key.starts_with(it))),
                    )
                    .try_for_each(|item| writer.add(item))
                    .map(|()| writer)
            });
            Ok::<_, Error>(Some((header, first_unneeded, writer.await?.map_err(cannot_write)?)))
        };
        let (encoded, dump) = tokio::join!(encode, engine.meta.dump(sender));
        let (encoded, ()) = (encoded?, dump?);
        let (header, first_unneeded, writer) = encoded.ok_or_else(|| Error::Internal("the dump is empty".into()))?;

        // The end mark comes last, so that no whole backup exists whose blobs were not held throughout.
        let row = engine.meta.get(hold.key()).await?.filter(|_| engine.now() < hold.until);
        let mut batch = Batch::freeing_space();
        row.iter().for_each(|row| batch.check_row(row));
        batch.put(hold.key(), &Hold { first_unneeded: Some(first_unneeded), ..*hold });
        if row.is_none() || !engine.commit(batch).await? {
            return Err(Error::InvalidRequest("The backup ran out, or was released, while it was taken.".into()));
        }
        Ok((header, spawn_blocking(move || writer.finish()).await?.map_err(cannot_write)?))
    }
}
