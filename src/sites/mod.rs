//! Makes one service of several sites. Each keeps a row for every bucket of the group, and a copy of its identities.
//!
//! The primary decides names and identities, and a bucket's home its settings. No site waits for another to agree,
//! so two that were cut off can each have decided something. Then objects are never dropped to settle it.

mod catalog;
mod filling;
mod holders;
pub mod limits;
mod locality;
mod membership;
mod names;
mod peer;
mod protocol;
mod reconcile;
mod records;
mod roster;
mod seal;
mod spent;
mod status;
mod sync;
mod traffic;
mod visit;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use self::filling::FillWatch;
pub use self::holders::{servers, shares_deletes};
use self::locality::Locality;
use self::peer::Peer;
pub use self::protocol::PEER_ROUTE;
use self::records::{Charter, MEMBERSHIP, Membership};
pub use self::roster::{Import, Imported, Roster};
use self::spent::SpentExpiry;
use self::sync::Follower;
use self::traffic::Traffic;
pub use self::visit::{Errand, VOUCHER, Visit, split_voucher};
use crate::ambient::Entropy;
use crate::config::{Credential, Foreign, Settings, SiteSettings};
use crate::engine::records::BucketRecord;
use crate::engine::{Bucket, BucketName, Engine, Error, Result, Worker};
use crate::meta::{Batch, Meta, Revision};
use crate::remotes::{RemoteError, Remotes};

/// What a remote target's credential must be allowed at a peer. It is as good as root there.
pub const PEER_ACTION: &str = "admin:SiteReplicationOperation";

pub struct Parts {
    pub meta: Arc<dyn Meta>,
    pub engine: Arc<Engine>,
    pub remotes: Arc<Remotes>,
    pub roster: Arc<dyn Roster>,
    pub entropy: Arc<dyn Entropy>,
    pub root: Credential,
}

pub struct Sites(Option<Arc<Group>>);

pub struct Group {
    settings: SiteSettings,
    locality: Locality,
    peers: Vec<Arc<Peer>>,
    meta: Arc<dyn Meta>,
    engine: Arc<Engine>,
    roster: Arc<dyn Roster>,
    entropy: Arc<dyn Entropy>,
    /// `None` if root is switched off.
    root: Option<Credential>,
    /// On a shared index it can be a second old, unless `refresh` has just been called.
    charter: ArcSwap<Charter>,
    /// Held while the charter changes. It has the last one whose leavers' buckets are known to be gone.
    charter_turn: tokio::sync::Mutex<Option<Charter>>,
    /// Held while a holder is recorded as filled, until the other sites have been told.
    filling_turn: tokio::sync::Mutex<()>,
    /// Of all buckets and graves, with the revision that it was worked out for.
    digest: Mutex<Option<(Option<Revision>, [u8; 32])>>,
    /// Random for each process. With the next number it names a voucher.
    run: u64,
    next_voucher: AtomicU64,
    traffic: Traffic,
}

/// The primary until a command says otherwise: the one in the config, or else the first by name.
pub fn first_primary(site: &SiteSettings) -> &str {
    if site.primary.is_empty() { site.peers.iter().fold(&site.name, |a, b| a.min(b)) } else { &site.primary }
}

fn unavailable(why: impl Display) -> Error {
    Error::StoreUnavailable(why.to_string())
}

impl Sites {
    /// Waits for no peer.
    pub async fn open(parts: Parts, settings: &Settings) -> anyhow::Result<Arc<Self>> {
        let Some(site) = settings.site.clone() else { return Ok(Arc::new(Self(None))) };
        let Parts { meta, engine, remotes, roster, entropy, root } = parts;
        let peer = |name: &String| remotes.get(name).with_context(|| format!("the peer {name} is no remote target"));
        let peers =
            site.peers.iter().map(|name| Ok(Arc::new(Peer::new(peer(name)?)))).collect::<anyhow::Result<_>>()?;
        let region = settings.region.clone().unwrap_or_default();
        let group = Group {
            charter: ArcSwap::from_pointee(stored_charter(&*meta, &site.name).await?),
            locality: Locality { region, zone: site.zone.clone(), subzone: site.subzone.clone() },
            settings: site,
            root: settings.root_access.then_some(root),
            run: u64::from_be_bytes(entropy.bytes()),
            peers,
            meta,
            engine,
            roster,
            entropy,
            charter_turn: Default::default(),
            filling_turn: Default::default(),
            digest: Mutex::default(),
            next_voucher: AtomicU64::default(),
            traffic: Traffic::default(),
        };
        group.recall_localities().await?;
        match group.adopt_all().await {
            // Only a running server lets the operator make room.
            Err(Error::Full) => tracing::error!("cannot share this site's buckets: the drive is full"),
            result => result.context("cannot share this site's buckets")?,
        }
        Ok(Arc::new(Self(Some(Arc::new(group)))))
    }

    /// `None` with no `site` block.
    pub fn group(&self) -> Option<&Group> {
        self.0.as_deref()
    }

    /// For the leader, anew in each of its terms.
    pub fn workers(&self) -> Vec<Box<dyn Worker>> {
        let Some(group) = &self.0 else { return Vec::new() };
        let mut workers: Vec<Box<dyn Worker>> = vec![Box::new(FillWatch::new(group.clone()))];
        if group.meta.is_shared() {
            workers.push(Box::new(SpentExpiry(group.clone())));
        }
        workers
    }

    /// For every gateway, since each routes by its own view of the peers. What they store is checked, so they can race.
    pub fn local_workers(&self) -> Vec<Box<dyn Worker>> {
        let follow = |group: &Arc<Group>, peer: &Arc<Peer>| -> Box<dyn Worker> {
            Box::new(Follower { group: group.clone(), peer: peer.clone() })
        };
        self.0.iter().flat_map(|group| group.peers.iter().map(move |peer| follow(group, peer))).collect()
    }

    /// See [`Group::refresh`].
    pub async fn refresh(&self) -> Result<()> {
        let Some(group) = self.group() else { return Ok(()) };
        group.refresh().await
    }

    /// Makes holders of the sites that the record's rules name. `received_at` is the site that was asked for them.
    pub fn apply_replication(&self, name: &BucketName, record: &mut BucketRecord, received_at: Option<&str>) {
        if let Some(group) = self.group() {
            group.name_holders(name, record, received_at);
        }
    }

    /// Fails if another site is the bucket's home.
    pub fn check_decides(&self, bucket: &Bucket) -> Result<()> {
        self.group().map_or(Ok(()), |group| group.check_decides(bucket))
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.group().map(Group::metrics).unwrap_or_default()
    }
}

/// Buckets name their sites, so a store keeps the name that it first had.
async fn stored_charter(meta: &dyn Meta, name: &str) -> anyhow::Result<Charter> {
    if meta.get(MEMBERSHIP.into()).await?.is_none() {
        // Another gateway may be first.
        let mut batch = Batch::freeing_space();
        batch.check(MEMBERSHIP.into(), None);
        batch.put(MEMBERSHIP.into(), &Membership { name: name.into(), charter: Charter::default() });
        meta.commit(batch).await?;
    }
    let row = meta.get(MEMBERSHIP.into()).await?.context("cannot store this site's name")?;
    let stored: Membership = row.record()?;
    ensure!(stored.name == name, "site.name is {name}, but this store is that of the site {}", stored.name);
    Ok(stored.charter)
}

impl Group {
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn redirects(&self) -> bool {
        self.settings.foreign == Foreign::Redirect
    }

    pub fn endpoint_of(&self, site: &str) -> Result<&str> {
        Ok(&self.peer(site)?.remote.endpoint)
    }

    fn peer(&self, site: &str) -> Result<&Peer> {
        let unknown = || Error::InvalidRequest(format!("The site {site} is not in site.peers of {}.", self.name()));
        self.peers.iter().find(|peer| peer.name == site).map(Arc::as_ref).ok_or_else(unknown)
    }
}

/// Why a request needs another site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Primary,
    Home,
    Holder,
}

impl Role {
    /// What a client is told, with the way out.
    pub fn absence(self, site: &str, cause: &RemoteError) -> String {
        let (role, advice) = match self {
            Self::Primary => (
                "is the primary, and decides bucket names and identities",
                "or make another site the primary with: stowd admin site promote",
            ),
            Self::Home => (
                "is the bucket's home, and decides its settings and conditional writes",
                "or make another holder the home with: stowd admin site rehome",
            ),
            Self::Holder => ("has what was asked for", "since no other site that is up can answer"),
        };
        let doubt = if matches!(cause, RemoteError::Unreachable(_)) { "" } else { " It may have got the request." };
        format!("The site {site} {role}. It cannot be reached: {cause}.{doubt} Wait for it, {advice}")
    }
}
