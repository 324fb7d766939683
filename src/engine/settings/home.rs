//! Where in a group of sites a bucket is held.

use minicbor::{Decode, Encode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Home {
    /// It decides the bucket's settings and its conditional writes.
    #[n(0)]
    pub site: String,
    /// The other sites that hold its objects.
    #[n(1)]
    pub holders: Vec<String>,
    /// Random. It tells the bucket, at every site, from any other that has or had its name.
    #[n(2)]
    pub birth: u64,
    /// Counts the moves of the home. Settings of a later term outrank all of an earlier one.
    #[n(3)]
    pub term: u64,
    /// Counts the changes to the settings.
    #[n(4)]
    pub serial: u64,
    #[n(5)]
    pub standing: Standing,
    /// The holders that no rule names, because their rule leads to the home.
    #[n(6)]
    pub implied: Vec<String>,
    /// Sites that were holders, and may still have objects.
    #[n(7)]
    pub former: Vec<String>,
    /// The holders that have been sent all that the bucket had before them.
    #[n(8)]
    pub filled: Vec<String>,
}

/// Of two buckets with one name, the one that stands higher keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Standing {
    /// It was empty when its site brought it into the group, as one from a config is.
    #[default]
    #[n(0)]
    Seeded,
    #[n(1)]
    SeededAtPrimary,
    /// Somebody has asked for it, or used it.
    #[n(2)]
    Made,
}

impl Home {
    /// The home first.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        [&self.site].into_iter().chain(&self.holders).map(String::as_str)
    }

    pub fn has(&self, site: &str) -> bool {
        self.sites().any(|holder| holder == site)
    }

    pub fn is_filled(&self, site: &str) -> bool {
        site == self.site || self.filled.iter().any(|holder| holder == site)
    }

    /// The old home stays a holder.
    pub fn move_to(&mut self, site: &str) {
        self.filled.push(self.site.clone());
        self.filled.retain(|holder| holder != site);
        self.holders.push(std::mem::replace(&mut self.site, site.into()));
        self.holders.retain(|holder| holder != site);
        self.holders.sort();
        (self.term, self.standing) = (self.term + 1, Standing::Made);
    }
}
