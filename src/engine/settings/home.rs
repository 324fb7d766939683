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
}

impl Home {
    /// The home first.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        [&self.site].into_iter().chain(&self.holders).map(String::as_str)
    }
}
