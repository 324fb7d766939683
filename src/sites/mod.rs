//! A group of sites.

use std::sync::Arc;

use crate::engine::records::BucketRecord;
use crate::engine::{Bucket, BucketName, Result};

#[derive(Default)]
pub struct Sites;

impl Sites {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Brings `record.home` in line with `record.replication`, which has just been changed or removed.
    pub fn apply_replication(&self, _name: &BucketName, _record: &mut BucketRecord, _received_at: Option<&str>) {}

    /// Fails unless this site decides the bucket's settings.
    pub fn check_decides(&self, _bucket: &Bucket) -> Result<()> {
        Ok(())
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        String::new()
    }
}
