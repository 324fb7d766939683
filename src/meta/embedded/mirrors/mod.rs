//! The index on parity + 1 drives of a pool, so that it outlives as many drives as the data does.
//!
//! A group goes to every mirror. It is acknowledged once the roster names only mirrors that have it, and at least
//! two of them. So each mirror in the roster has all that was acknowledged, and none is more than a group ahead.

mod commit;
mod hot_rows;
mod mirror;
mod open;
mod rebuild;

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use self::hot_rows::HotRows;
use self::mirror::Mirror;
use super::view::View;
use crate::blobs::pool::DriveSet;
use crate::config::MetaEngine;
use crate::meta::{BULK, MetaError, Read, Row};

pub struct Mirrors {
    set: Arc<DriveSet>,
    engine: MetaEngine,
    /// Reads go to the first that is sound.
    current: RwLock<Vec<Arc<Mirror>>>,
    /// Held around every write. It holds the mirror that is being built, which gets each group too.
    writing: tokio::sync::Mutex<Option<Arc<Mirror>>>,
    hot_rows: HotRows,
    on_loss: Notify,
    on_gain: watch::Sender<()>,
    /// Set when no mirror is left. The next start may find one.
    failed: CancellationToken,
}

impl Mirrors {
    fn sound(&self) -> Vec<Arc<Mirror>> {
        self.current.read().iter().filter(|mirror| mirror.is_sound()).cloned().collect()
    }

    fn wanted(&self) -> usize {
        let roster = &self.set.state().roster;
        roster.parity.min(roster.active().count() / 2) + 1
    }

    /// Commits wait until this is dropped, and their drives are not taken for hung meanwhile.
    pub(super) async fn pause_commits(&self) -> impl Send + use<'_> {
        self.writing.lock().await
    }

    pub(super) fn first(&self) -> Result<Arc<Mirror>, MetaError> {
        let first = self.current.read().iter().find(|mirror| mirror.is_sound()).cloned();
        first.ok_or_else(|| {
            self.failed.cancel();
            MetaError::Closed
        })
    }

    /// A mirror's drive may hang, so no read of it runs on the runtime's own threads.
    pub(super) async fn answer(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        let read = |reads: Vec<Read>| self.read(move |view| view.answer(reads.clone()));
        match &reads[..] {
            [Read::Get(key)] if key.first() != Some(&BULK) => {
                Ok(vec![self.hot_rows.get(key, async { Ok(read(reads.clone()).await?.concat()) }).await?])
            }
            _ => read(reads).await,
        }
    }

    /// Runs `work` again on the next mirror if one is damaged or its drive hangs.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn View) -> Result<T, MetaError> + Send + Sync + 'static,
    ) -> Result<T, MetaError> {
        let work = Arc::new(work);
        loop {
            let (mirror, work) = (self.first()?, work.clone());
            match mirror.read(move |view| work(view)).await {
                Some(Err(error @ MetaError::Failed(_))) if self.sound().len() > 1 => mirror.fail(error),
                Some(result) => return result,
                None if mirror.is_sound() => return Err(MetaError::Damaged("a read has panicked".into())),
                None => {}
            }
            self.on_loss.notify_one();
        }
    }

    /// Makes the roster name the sound mirrors and no others. Returns how many they are, or `None` if it cannot.
    ///
    /// While they are too few for a write it names the lost ones too, which lack nothing that was acknowledged.
    async fn settle(&self) -> Option<usize> {
        self.first().ok()?;
        let places = || self.sound().iter().map(|mirror| mirror.place.clone()).collect::<Vec<_>>();
        let (mut named, enough) = (places(), self.wanted().min(2));
        if !self.set.is_settled() || self.set.state().roster.mirrors != named {
            let amended = self.set.amend(|roster| {
                named = places();
                if named.len() >= enough {
                    (roster.mirrors, roster.is_formed) = (named.clone(), true);
                }
            });
            amended.await.ok()?;
        }
        (named.len() >= enough || self.set.can_change()).then_some(named.len())
    }
}
