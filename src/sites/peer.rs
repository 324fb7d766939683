//! Another site of the group, and what was last heard from it.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::limits::GREETING_DEADLINE;
use super::locality::Locality;
use super::protocol::Greeting;
use super::roster::Imported;
use super::visit::Replays;
use crate::engine::BucketName;
use crate::remotes::Remote;

pub struct Peer {
    pub name: String,
    pub remote: Arc<Remote>,
    pub view: Mutex<View>,
    pub replays: Mutex<Replays>,
    /// Held while this site catches up with it.
    pub compared: tokio::sync::Mutex<Compared>,
    /// Cancelled once the first attempt to catch up with it is over, however that went.
    pub tried: CancellationToken,
    pub wake: Notify,
}

#[derive(Clone, Default)]
pub struct View {
    pub greeting: Option<Greeting>,
    /// As it is stored, from an earlier greeting.
    pub locality: Option<Locality>,
    /// When it last asked this site anything.
    pub heard: Option<Instant>,
    /// Why the last greeting failed.
    pub outage: Option<String>,
    /// Why this site could not catch up with it, though it answered.
    pub failure: Option<String>,
    /// Names that mean one bucket there and another here.
    pub bucket_clashes: Vec<BucketName>,
    pub identities: Imported,
}

/// The digests, this site's and the peer's, that were last compared in full. While they stay, nothing is new.
#[derive(Default)]
pub struct Compared {
    pub buckets: Option<[[u8; 32]; 2]>,
    pub identities: Option<[[u8; 32]; 2]>,
    /// Who merges depends on it.
    pub primary: String,
}

impl Peer {
    pub fn new(remote: Arc<Remote>) -> Self {
        let (view, replays, compared, tried, wake) = Default::default();
        Self { name: remote.name.clone(), remote, view, replays, compared, tried, wake }
    }

    /// One that has not been tried yet counts as up.
    pub fn is_up(&self) -> bool {
        self.view.lock().outage.is_none()
    }

    pub fn heard_from(&self) {
        self.view.lock().heard = Some(Instant::now());
        if !self.is_up() {
            self.wake.notify_one();
        }
    }

    /// One that has just started is asking already, a moment before it is next asked.
    pub fn may_answer(&self) -> bool {
        let has_asked = self.view.lock().heard.is_some_and(|heard| heard.elapsed() < GREETING_DEADLINE);
        has_asked || self.is_up() || self.remote.is_up()
    }

    /// Until it has first answered, only the region in its remote target is known.
    pub fn locality(&self) -> Locality {
        let view = self.view.lock();
        let told = view.greeting.as_ref().map(|greeting| &greeting.locality).or(view.locality.as_ref()).cloned();
        told.unwrap_or_else(|| Locality { region: self.remote.region.clone(), ..Locality::default() })
    }

    pub fn is_region_known(&self) -> bool {
        let view = self.view.lock();
        view.greeting.is_some() || view.locality.is_some() || !self.remote.region.is_empty()
    }

    pub fn note_outage(&self, outage: Option<String>) {
        let before = std::mem::replace(&mut self.view.lock().outage, outage.clone());
        match (before, outage) {
            (None, Some(cause)) => tracing::warn!(site = self.name, cause, "a site of the group cannot be reached"),
            (Some(_), None) => tracing::info!(site = self.name, "a site of the group is back"),
            _ => {}
        }
    }

    pub fn note_failure(&self, failure: Option<String>) {
        let before = std::mem::replace(&mut self.view.lock().failure, failure.clone());
        if let Some(cause) = failure.filter(|cause| Some(cause) != before.as_ref()) {
            tracing::error!(site = self.name, cause, "cannot catch up with a site of the group");
        }
    }
}
