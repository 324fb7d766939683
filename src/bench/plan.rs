//! What a run is asked to do.

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

/// As many objects as can each have content of their own.
pub const MAX_OBJECTS: u64 = super::content::PERIOD as u64;

/// Keeps the default set of large objects quick to write and small enough for the page cache.
const DEFAULT_SET_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Write objects
    Put,
    /// Read objects chosen at random
    Get,
    /// Ask for the size of objects chosen at random
    Head,
    /// List pages of up to 1,000 keys
    List,
    /// 60% GET, 15% HEAD, 15% PUT, 5% DELETE and 5% LIST
    Mixed,
}

pub struct Plan {
    pub workload: Workload,
    pub size: u64,
    pub connections: u16,
    pub duration: Duration,
    /// How many objects to read from or, for `Put`, to write over and over.
    pub objects: Option<u64>,
    pub signed_payload: bool,
}

impl Plan {
    /// How many objects are written before the clock starts.
    pub(super) fn preloaded(&self) -> u64 {
        match self.workload {
            Workload::Put => 0,
            _ => self.objects.unwrap_or((DEFAULT_SET_BYTES / self.size.max(1)).clamp(4, 1000)),
        }
    }

    /// How many keys the timed writes go round, if they are not all new.
    pub(super) fn overwritten(&self) -> Option<u64> {
        self.objects.filter(|_| self.workload == Workload::Put)
    }
}
