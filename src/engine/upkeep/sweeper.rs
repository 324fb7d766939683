//! Deletes the pieces that one pool no longer needs. Those on a drive or in a store that is out wait for it,
//! and those that a backup needs wait for the end of its hold.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::rows;
use crate::blobs::storage::Shelf;
use crate::engine::{Engine, Result, Time, Worker};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Row, Scan};

const RETRY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Left {
    Nothing,
    NotDue,
    Refused,
}

pub struct Sweeper {
    engine: Arc<Engine>,
    pool: String,
    on_trash: watch::Receiver<()>,
    left: Left,
    /// How long leftovers wait. It grows, since calls to a remote store can cost money.
    retry: Duration,
    /// How long it took to find the first row, behind those that were deleted and not yet compacted away.
    seek_time: Duration,
}

impl Sweeper {
    pub fn new(engine: Arc<Engine>, pool: &str) -> Self {
        let on_trash = engine.signals.on_trash.subscribe();
        Self { engine, pool: pool.into(), on_trash, left: Left::Nothing, retry: RETRY, seek_time: Duration::ZERO }
    }

    /// Returns what is left, and how long the first read took.
    async fn sweep(&self, shelf: Shelf) -> Result<(Left, Duration)> {
        let (engine, started, mut seek_time) = (&self.engine, Instant::now(), None);
        let mut scan = Scan::prefix(rows::trash_on(&shelf), BACKGROUND_STEP);
        loop {
            let rows = engine.meta.scan(scan.clone()).await?;
            let seek_time = *seek_time.get_or_insert_with(|| started.elapsed());
            let not_yet = rows::trash_from(&shelf, Time(engine.now().0 + 1));
            let due = &rows[..rows.partition_point(|row| row.key < not_yet)];
            let Some(last) = due.last() else {
                return Ok((if rows.is_empty() { Left::Nothing } else { Left::NotDue }, seek_time));
            };
            if let Ok(set) = engine.storage.drive_set(&shelf.pool) {
                if set.online(shelf.drive).is_none() {
                    return Ok((Left::Refused, seek_time));
                }
                // One mirror can show a repair that the others lack. Once any later batch is committed, all have it.
                engine.commit(Batch::freeing_space()).await?;
            }
            let judged = rows::trash_from(&shelf, rows::UNHELD);
            let (new, put_off) = due.split_at(due.partition_point(|row| row.key < judged));
            let names = |rows: &[Row]| Vec::from_iter(rows.iter().filter_map(|row| rows::last_name_in(&row.key)));
            let mut batch = Batch::freeing_space();
            let unheld = engine.spare_held(&shelf, names(new), &mut batch).await?;
            if let Err(error) = engine.storage.delete(&shelf, [unheld, names(put_off)].concat()).await {
                tracing::debug!(%error, "deleted blobs wait for their pool");
                return Ok((Left::Refused, seek_time));
            }
            due.iter().for_each(|row| batch.delete(row.key.to_vec()));
            engine.commit(batch).await?;
            scan = scan.after(&last.key);
        }
    }
}

#[async_trait]
impl Worker for Sweeper {
    fn name(&self) -> &'static str {
        "sweeper"
    }

    async fn step(&mut self) -> Result<bool> {
        self.on_trash.mark_unchanged();
        let swept =
            try_join_all(self.engine.storage.shelves(&self.pool).into_iter().map(|shelf| self.sweep(shelf))).await?;
        self.left = swept.iter().map(|&(left, _)| left).max().unwrap_or(Left::Nothing);
        self.seek_time = swept.iter().map(|&(_, time)| time).sum();
        Ok(false)
    }

    async fn wait(&mut self) {
        // Other gateways list pieces too, and cannot say so.
        let is_polling = self.left != Left::Nothing || self.engine.is_shared();
        tokio::select! {
            _ = self.on_trash.changed() => self.retry = RETRY,
            () = sleep(self.retry), if is_polling => {
                let backs_off = self.left == Left::Refused && self.engine.storage.drive_set(&self.pool).is_err();
                self.retry = if backs_off { (self.retry * 3 / 2).min(100 * RETRY) } else { RETRY };
            }
        }
        sleep((4 * self.seek_time).min(20 * RETRY)).await;
    }
}
