//! What the engines of several gateways have to know of each other, and the reads that a request makes ahead.

use std::collections::BTreeSet;

use bytes::Bytes;
use minicbor::{Decode, Encode};

use super::history::reads_of_versions;
use super::pins::Holds;
use super::records::BodyId;
use super::{BucketName, Engine, ObjectKey, Result, VersionId, keys};
use crate::meta::postgres::Member;
use crate::meta::{self, Gateway, Key, Read, Record, records};

/// What a gateway publishes with each heartbeat.
#[derive(Debug, PartialEq, Encode, Decode)]
pub struct Presence {
    /// Its reservations carry this.
    #[n(0)]
    pub run: u64,
    /// Up to here in the log, `pinned` has every released manifest that it may still read.
    #[n(1)]
    pub horizon: u64,
    #[n(2)]
    pub pinned: Vec<BodyId>,
    /// Absent from a release that does not keep the counters of `held`.
    #[n(3)]
    pub keeps_counts: Option<bool>,
}

records!(Presence => 1);

impl Member for Engine {
    fn report(&self) -> Bytes {
        let Holds { horizon, pinned } = self.pins.holds(self.meta.log_bounds().1.sequence);
        Presence { run: self.run, horizon, pinned: pinned.into_iter().collect(), keeps_counts: Some(true) }.to_stored()
    }

    fn lapse(&self) {
        self.reservations.distrust_unused();
    }
}

/// What a request is expected to do with an object.
pub struct Intent<'i> {
    pub key: &'i ObjectKey,
    pub step: Step,
}

pub enum Step {
    Read { id: Option<VersionId>, with_bytes: bool },
    Write { is_conditional: bool },
}

impl Engine {
    pub fn is_shared(&self) -> bool {
        self.meta.is_shared()
    }

    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        Ok(self.meta.gateways().await?)
    }

    pub(super) async fn all_keep_counts(&self) -> Result<bool> {
        for gateway in self.gateways().await?.iter().filter(|gateway| !gateway.report.is_empty()) {
            if Presence::from_stored(&gateway.report)?.keeps_counts.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The runs that hold a lease, and what they all hold back. This process's reads see the log up to `head`.
    pub(super) async fn company(&self, head: u64) -> Result<(BTreeSet<u64>, Holds)> {
        let gateways = self.gateways().await?;
        let (mut runs, mut holds) = (BTreeSet::from([self.run]), self.pins.holds(head));
        // One that has not reported yet has served nothing.
        for gateway in gateways.iter().filter(|gateway| !gateway.is_this && !gateway.report.is_empty()) {
            let Presence { run, horizon, pinned, .. } = Presence::from_stored(&gateway.report)?;
            runs.insert(run);
            holds.horizon = holds.horizon.min(horizon);
            holds.pinned.extend(pinned);
        }
        Ok((runs, holds))
    }

    /// Runs a request with `row`, its bucket and its object's rows read in one round trip. Those of the object are a
    /// guess from the bucket as it was last seen, and a wrong guess costs only another read.
    pub async fn foreseeing<F: Future>(
        &self,
        row: Key,
        bucket: Option<&BucketName>,
        intent: Option<Intent<'_>>,
        request: F,
    ) -> Result<F::Output> {
        let (mut reads, mut look) = (Vec::new(), None);
        match bucket.and_then(|name| self.buckets.last_seen(name)).zip(intent) {
            Some((bucket, Intent { key, step: Step::Read { id, with_bytes } })) => {
                look = with_bytes.then(|| self.pins.look(self.meta.log_bounds().1.sequence));
                let places;
                (reads, places) = reads_of_versions(&bucket, key, id, with_bytes);
                // A manifest links to the location of its first blob.
                reads.extend(places.into_iter().flatten().filter_map(|(_, body)| body).map(Read::Follow));
            }
            Some((bucket, Intent { key, step: Step::Write { is_conditional } })) => {
                (reads, _) = reads_of_versions(&bucket, key, bucket.replaced_id(), false);
                if is_conditional || self.worm {
                    reads.extend(reads_of_versions(&bucket, key, None, false).0);
                }
            }
            None => {}
        }
        reads.extend([row].into_iter().chain(bucket.map(keys::bucket)).map(Read::Get));
        let done = meta::foresee(&*self.meta, reads, request).await;
        drop(look);
        Ok(done?)
    }
}
