//! A bucket's replication rules. `engine::replica` applies them.

use minicbor::{Decode, Encode};

use super::{Filter, FilterForm, StorageClass};
use crate::engine::{BucketName, Time};
use crate::remotes::arn;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Replication {
    /// Only read back. The target's credential takes its place.
    #[n(0)]
    pub role: String,
    #[n(1)]
    pub rules: Vec<ReplicationRule>,
    /// Tells these rules from equal ones that were removed for a while.
    #[n(2)]
    pub saved: Time,
}

/// A switch is `None` if the rule does not mention it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ReplicationRule {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub is_enabled: bool,
    #[n(2)]
    pub priority: Option<i32>,
    #[n(3)]
    pub filter: Filter,
    /// The name of a remote target.
    #[n(4)]
    pub target: String,
    #[n(5)]
    pub bucket: BucketName,
    #[n(6)]
    pub class: Option<StorageClass>,
    /// The target's master key for SSE-KMS objects.
    #[n(7)]
    pub key_id: Option<String>,
    #[n(8)]
    pub markers: Option<bool>,
    #[n(9)]
    pub deletes: Option<bool>,
    #[n(10)]
    pub existing: Option<bool>,
    #[n(11)]
    pub replica_changes: Option<bool>,
    #[n(12)]
    pub kms_objects: Option<bool>,
    /// Only read back. Metrics are always on.
    #[n(13)]
    pub metrics: Option<bool>,
}

impl ReplicationRule {
    /// One for everything under `prefix`, with existing objects and delete markers.
    pub fn whole(id: String, target: String, bucket: BucketName, prefix: Option<String>) -> Self {
        let (form, tags) = (FilterForm::Single, Default::default());
        Self {
            id,
            is_enabled: true,
            priority: None,
            filter: Filter { form, prefix, tags, larger_than: None, smaller_than: None },
            target,
            bucket,
            class: None,
            key_id: None,
            markers: Some(true),
            deletes: None,
            existing: Some(true),
            replica_changes: None,
            kms_objects: None,
            metrics: None,
        }
    }

    pub fn arn(&self) -> String {
        format!("{}{}:{}", arn::START, self.target, self.bucket)
    }

    /// As on AWS, a rule of the first form, which has no `Filter`, takes them unasked.
    pub fn takes_markers(&self) -> bool {
        self.markers.unwrap_or(self.filter.form == FilterForm::Bare)
    }

    pub fn takes_deletes(&self) -> bool {
        self.deletes == Some(true)
    }

    pub fn takes_existing(&self) -> bool {
        self.existing == Some(true)
    }
}
