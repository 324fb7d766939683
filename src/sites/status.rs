//! The group as this site sees it.

use super::Group;
use super::peer::{Peer, View};
use crate::engine::{Bucket, Result};

pub struct Status {
    pub epoch: u64,
    pub sites: Vec<SiteStatus>,
    /// Each says what is wrong and what to do.
    pub problems: Vec<String>,
    /// Clashes that have been settled since the start.
    pub notes: Vec<String>,
}

pub struct SiteStatus {
    pub name: String,
    pub locality: String,
    pub is_primary: bool,
    /// `this site`, `in step`, `differs`, `down` or `left`.
    pub state: &'static str,
    /// The buckets whose home it is.
    pub homes: usize,
    /// The other buckets that it holds.
    pub copies: usize,
}

impl Group {
    pub async fn status(&self) -> Result<Status> {
        self.catch_up().await;
        self.refresh().await?;
        let (ours, buckets) = (self.greeting().await?, self.buckets(|_| true).await?);
        let describe = |name: &str, state| {
            let homes = || buckets.iter().filter_map(|bucket: &Bucket| bucket.home.as_ref());
            SiteStatus {
                name: name.into(),
                locality: self.locality_of(name).to_string(),
                is_primary: name == ours.primary,
                state: if ours.charter.left.iter().any(|site| site == name) { "left" } else { state },
                homes: homes().filter(|home| home.site == name).count(),
                copies: homes().filter(|home| home.site != name && home.has(name)).count(),
            }
        };
        let (mut sites, mut notes) = (vec![describe(self.name(), "this site")], Vec::new());
        for peer in &self.peers {
            let View { greeting, outage, identities, .. } = peer.view.lock().clone();
            let state = match greeting.filter(|_| outage.is_none()) {
                Some(it) if (it.buckets, it.identities) == (ours.buckets, ours.identities) => "in step",
                Some(_) => "differs",
                None => "down",
            };
            sites.push(describe(&peer.name, state));
            if !identities.is_blocked && !identities.clashes.is_empty() {
                let names = identities.clashes.join(", ");
                notes.push(format!(
                    "These differed between this site and {}, and the group's stand: {names}.",
                    peer.name
                ));
            }
        }
        Ok(Status { epoch: ours.charter.epoch, sites, problems: self.problems(), notes })
    }

    /// As of the last contact with each peer.
    pub fn problems(&self) -> Vec<String> {
        self.peers.iter().flat_map(|peer| self.problems_with(peer)).collect()
    }

    pub(super) fn problems_with(&self, peer: &Peer) -> Vec<String> {
        let (site, View { greeting, outage, failure, bucket_clashes, identities, .. }) =
            (&peer.name, peer.view.lock().clone());
        if !self.is_with(site) {
            return Vec::new();
        } else if let Some(cause) = outage {
            return vec![format!("{site} cannot be reached: {cause}")];
        }
        let mut problems: Vec<_> =
            failure.iter().map(|cause| format!("Cannot catch up with {site}: {cause}")).collect();
        let other = greeting.filter(|it| it.charter == *self.charter() && it.primary != self.primary());
        problems.extend(other.map(|it| {
            format!(
                "{site} takes {} for the primary. Give every site the same site.primary, or promote one.",
                it.primary
            )
        }));
        problems.extend(bucket_clashes.iter().map(|name| {
            format!("{site} knows another bucket named {name}. Empty and delete one, or replicate each to the other.")
        }));
        if identities.is_blocked {
            problems.push(format!(
                "{site} shares no identities, because it has others under these names: {}. See stowd admin site join {site}.",
                identities.clashes.join(", ")
            ));
        }
        problems
    }
}
