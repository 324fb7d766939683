//! Sends each bucket's debts to its targets, takes in what other sites send, and shows how far each target has come.
//!
//! The debts are rows that their writes have committed, so no restart and no outage of any length loses one. The
//! change log only tells the shippers of them sooner than a scan would.

mod bulletin;
mod dispatcher;
mod errand;
mod foreign;
mod limits;
mod peer;
mod post;
mod probe;
mod receiver;
mod route;
mod rules;
mod runs;
mod sent;
mod shipper;
mod status;
mod tombstones;
mod verify;
pub mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use parking_lot::RwLock;
use tokio::sync::{Notify, OnceCell};

use self::bulletin::Bulletin;
use self::dispatcher::Dispatcher;
pub use self::limits::MESSAGE_BYTES;
use self::post::Post;
pub use self::receiver::Receiver;
pub use self::rules::check_overlaps;
pub use self::runs::Runs;
pub use self::status::LinkStatus;
use self::tombstones::TombstoneExpiry;
pub use self::verify::{Difference, Side};
use crate::ambient::Entropy;
use crate::engine::replica::LinkId;
use crate::engine::{Engine, Worker};
use crate::kms::Kms;
use crate::meta::Meta;
use crate::remotes::Remotes;

pub struct Parts {
    pub meta: Arc<dyn Meta>,
    pub engine: Arc<Engine>,
    pub kms: Arc<Kms>,
    pub remotes: Arc<Remotes>,
    pub entropy: Arc<dyn Entropy>,
}

pub struct Replicator {
    parts: Parts,
    /// Empty unless this gateway leads.
    posts: RwLock<BTreeMap<LinkId, Arc<Post>>>,
    /// Every change that was acknowledged before this time has been told to its links.
    horizon: AtomicI64,
    /// Has the dispatcher move the horizon now.
    nudge: Notify,
    /// The id of this run, and the length of the log when it began. A shared index keeps its own.
    run: (u64, u64),
    runs: OnceCell<Runs>,
    pub sent: sent::Sent,
}

impl Replicator {
    pub fn new(parts: Parts) -> Arc<Self> {
        let run = (u64::from_be_bytes(parts.entropy.bytes()), parts.meta.log_bounds().1.sequence);
        let (posts, horizon, nudge, runs) = Default::default();
        Arc::new(Self { parts, posts, horizon, nudge, run, runs, sent: Default::default() })
    }

    /// For the leader, anew in each of its terms.
    pub fn workers(self: &Arc<Self>) -> Vec<Box<dyn Worker>> {
        let mut workers: Vec<Box<dyn Worker>> =
            vec![Box::new(Dispatcher::new(self.clone())), Box::new(TombstoneExpiry::new(self.clone()))];
        if self.parts.meta.is_shared() {
            workers.push(Box::new(Bulletin::new(self.clone())));
        }
        workers
    }
}
