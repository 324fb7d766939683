//! What the engine does that is hard to reach over HTTP.

mod census;
mod collection;
mod compression;
mod convergence;
mod faults;
mod feed;
mod fsck;
mod holds;
mod lifecycle;
mod model;
mod survey;
mod tiering;
mod transfers;
mod unknown;
mod versions;

use bytes::Bytes;

use crate::store::Seeded;

/// Too large to be kept inline.
fn large(seed: u32) -> Bytes {
    Seeded::new(seed).body(150_000)
}

/// Too long for one buffer.
fn long(seed: u32) -> Bytes {
    Seeded::new(seed).body(600_000)
}
