//! What a run is asked to do.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use crate::limits::PARTS;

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
    /// Delete all the objects, 1,000 in each request
    Delete,
    /// 60% GET, 15% HEAD, 15% PUT, 5% DELETE and 5% LIST
    Mixed,
}

/// What lets the server check a body.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Nothing,
    /// Its SHA-256 is in the signature.
    Signature,
    /// It is sent in chunks, with a CRC32 after them, as AWS's SDKs do over TLS.
    Trailer,
}

pub struct Plan {
    pub workload: Workload,
    pub size: u64,
    pub connections: u16,
    pub duration: Duration,
    /// How many objects to read from or, for `Put`, to write over and over.
    pub objects: Option<u64>,
    pub proof: Proof,
    /// Whether writes ask for SSE-S3.
    pub encrypt: bool,
    /// Makes every write a multipart upload.
    pub part_size: Option<u64>,
    /// How many bytes a timed read asks for, if not the whole object.
    pub range: Option<u64>,
    /// Whether each object is read a single time, so that no read can find it in a cache that an earlier one filled.
    pub once: bool,
    /// Whether the run waits for its caller before and after the timed phase.
    pub paced: bool,
    /// Whether what the run wrote stays.
    pub keep: bool,
}

impl Plan {
    /// Refuses options that the workload would not use.
    pub fn check(&self) -> Result<()> {
        let reads = self.workload == Workload::Get;
        ensure!(reads || !self.once, "--once is for the get workload");
        if let Some(range) = self.range {
            ensure!(reads, "--range is for the get workload");
            ensure!((1..=self.size).contains(&range), "--range must be from one byte to --size");
        }
        if let Some(part_size) = self.part_size {
            let fits = part_size > 0 && self.size.div_ceil(part_size) <= PARTS.into();
            ensure!(fits, "--part-size must cut --size into at most {PARTS} parts");
        }
        Ok(())
    }

    /// How many objects are written before the clock starts.
    pub(super) fn preloaded(&self) -> u64 {
        let most = match self.workload {
            Workload::Put => return 0,
            Workload::Delete => 10_000,
            _ => 1000,
        };
        self.objects.unwrap_or((DEFAULT_SET_BYTES / self.size.max(1)).clamp(4, most))
    }

    /// How many keys the timed writes go round, if they are not all new.
    pub(super) fn overwritten(&self) -> Option<u64> {
        self.objects.filter(|_| self.workload == Workload::Put)
    }

    #[cfg(test)]
    pub(super) fn plain(workload: Workload, size: u64) -> Self {
        Self {
            workload,
            size,
            connections: 1,
            duration: Duration::ZERO,
            objects: None,
            proof: Proof::Nothing,
            encrypt: false,
            part_size: None,
            range: None,
            once: false,
            paced: false,
            keep: false,
        }
    }
}
