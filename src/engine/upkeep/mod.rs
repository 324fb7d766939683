//! Looks after the blobs in pools: deletes their pieces, repairs and moves them, and scrubs all that is stored.
//!
//! A repair writes new pieces under a reserved name, and then swaps the blob's location and lists the old pieces for
//! deletion in one checked commit. So at any crash the blob is whole, and no piece is forgotten.

mod drain;
mod heal;
mod healer;
pub(super) mod ledger;
mod passes;
mod places;
mod repair;
pub mod rows;
mod scrub;
mod sweeper;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::healer::Healer;
pub use self::passes::{PassKind, PassWorker};
pub use self::places::{is_pool_known, note_pool};
pub use self::sweeper::Sweeper;
use super::{Engine, Worker};
use crate::blobs::BlobName;
use crate::blobs::pool::Epoch;
use crate::blobs::storage::Piece;
use crate::limits::SUSPECT_BLOBS;

/// How requests and workers reach the workers here.
#[derive(Default)]
pub(super) struct Signals {
    /// The bad pieces that reads have met, by pool and blob.
    suspects: Mutex<BTreeMap<String, BTreeMap<BlobName, Vec<Piece>>>>,
    on_suspect: watch::Sender<()>,
    /// By pool: a roster's epoch, and why shards could not be moved under it.
    stuck: Mutex<BTreeMap<String, (Epoch, String)>>,
    pub on_trash: watch::Sender<()>,
    on_order: [watch::Sender<()>; 3],
}

impl Signals {
    pub fn suspect(&self, pool: &str, blob: BlobName, pieces: Vec<Piece>) {
        let mut all = self.suspects.lock();
        let suspects = all.entry(pool.into()).or_default();
        if suspects.len() < SUSPECT_BLOBS {
            suspects.insert(blob, pieces);
            self.on_suspect.send_replace(());
        }
    }
}

impl Engine {
    pub fn upkeep_workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        let pools = self.storage.places();
        let sweepers = pools.map(|pool| Box::new(Sweeper::new(self.clone(), pool)) as _);
        let healers = self.storage.drive_sets().map(|set| Box::new(Healer::new(self.clone(), set.clone())) as _);
        let passes = [PassKind::Heal, PassKind::Scrub, PassKind::Drain]
            .map(|kind| Box::new(PassWorker::new(self.clone(), kind)) as _);
        sweepers.chain(healers).chain(passes).collect()
    }
}
