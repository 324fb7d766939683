//! How much a bucket may hold.

use minicbor::{Decode, Encode};

/// Both count every version that is an object, at its own size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Quota {
    #[n(0)]
    pub bytes: Option<u64>,
    #[n(1)]
    pub objects: Option<u64>,
}
