//! How far sites are from each other, and so in which order they are asked.

use std::fmt;

use minicbor::{Decode, Encode};
use wildmatch::WildMatch;

use super::peer::Peer;
use super::{Group, records, unavailable};
use crate::engine::Result;
use crate::meta::{Batch, Outcome};

/// A part that is not set is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Locality {
    #[n(0)]
    pub region: String,
    #[n(1)]
    pub zone: String,
    #[n(2)]
    pub subzone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    SameSubzone,
    SameZone,
    SameRegion,
    OtherRegion,
}

impl Locality {
    /// Two sites with no zone are not taken to share one.
    pub fn distance_to(&self, other: &Self) -> Distance {
        let shares = |own: &str, other: &str| !own.is_empty() && own == other;
        match (shares(&self.zone, &other.zone), shares(&self.subzone, &other.subzone)) {
            _ if self.region != other.region => Distance::OtherRegion,
            (true, true) => Distance::SameSubzone,
            (true, false) => Distance::SameZone,
            (false, _) => Distance::SameRegion,
        }
    }

    /// A pattern has up to three parts, and what it leaves out matches anything.
    fn matches(&self, pattern: &str) -> bool {
        let parts = [&self.region, &self.zone, &self.subzone];
        pattern.splitn(3, '/').zip(parts).all(|(pattern, part)| WildMatch::new(pattern).matches(part))
    }

    /// Lower is sooner.
    fn rank(&self, from: &Self, order: &[String]) -> (usize, Distance) {
        (order.iter().position(|pattern| self.matches(pattern)).unwrap_or(order.len()), from.distance_to(self))
    }
}

impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}/{}/{}", self.region, self.zone, self.subzone).trim_end_matches('/'))
    }
}

impl Group {
    pub fn locality_of(&self, site: &str) -> Locality {
        if site == self.name() {
            return self.locality.clone();
        }
        self.peer(site).map(|peer| peer.locality()).unwrap_or_default()
    }

    pub(super) async fn recall_localities(&self) -> Result<()> {
        for peer in &self.peers {
            let row = self.meta.get(records::locality(&peer.name)).await?;
            peer.view.lock().locality = row.map(|row| row.record()).transpose()?;
        }
        Ok(())
    }

    pub(super) async fn remember_locality(&self, peer: &Peer, locality: Locality) -> Result<()> {
        if peer.view.lock().locality.as_ref() == Some(&locality) {
            return Ok(());
        }
        let mut batch = Batch::freeing_space();
        batch.put(records::locality(&peer.name), &locality);
        if matches!(self.meta.commit(batch).await?, Outcome::Committed(_)) {
            peer.view.lock().locality = Some(locality);
        }
        Ok(())
    }

    /// Fails while a region that no site is known to have could be that of a member.
    pub fn check_regions_known(&self) -> Result<()> {
        match self.peers.iter().find(|peer| self.is_with(&peer.name) && !peer.is_region_known()) {
            Some(peer) => Err(unavailable(format_args!("The site {} has not told its region yet.", peer.name))),
            None => Ok(()),
        }
    }

    pub fn is_up(&self, site: &str) -> bool {
        site == self.name() || self.peer(site).is_ok_and(|peer| peer.is_up())
    }

    /// The other sites among these: those that are up first, then by `readOrder`, then by distance, then as given.
    pub fn by_preference<'s>(&self, sites: impl Iterator<Item = &'s str>) -> Vec<String> {
        let mut sites: Vec<String> = sites.filter(|&site| site != self.name()).map(Into::into).collect();
        sites.sort_by_cached_key(|site| {
            (!self.is_up(site), self.locality_of(site).rank(&self.locality, &self.settings.read_order))
        });
        sites
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordered(order: &[&str]) -> Vec<&'static str> {
        let at = |text: &str| {
            let mut parts = text.split('/').map(String::from);
            let [region, zone, subzone] = [(); 3].map(|()| parts.next().unwrap_or_default());
            Locality { region, zone, subzone }
        };
        let order: Vec<String> = order.iter().map(|&pattern| pattern.into()).collect();
        let mut sites = vec!["us/a/r1", "asia", "eu/b/r1", "eu/a/r2", "eu/a/r1"];
        sites.sort_by_key(|site| at(site).rank(&at("eu/a/r1"), &order));
        sites
    }

    #[test]
    fn sites_are_asked_from_the_subzone_outward() {
        assert_eq!(ordered(&[]), ["eu/a/r1", "eu/a/r2", "eu/b/r1", "us/a/r1", "asia"]);
    }

    #[test]
    fn patterns_come_before_distance_and_what_they_miss_comes_last() {
        assert_eq!(ordered(&["asia/*", "*/b"]), ["asia", "eu/b/r1", "eu/a/r1", "eu/a/r2", "us/a/r1"]);
    }
}
