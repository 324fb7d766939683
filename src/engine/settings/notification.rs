//! A bucket's notification rules, and the names that its events go by.

use minicbor::{Decode, Encode};

use crate::engine::records::Event;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct NotificationRule {
    #[n(0)]
    pub id: String,
    /// As it was given.
    #[n(1)]
    pub arn: String,
    /// `ID:KIND`.
    #[n(2)]
    pub target: String,
    #[n(3)]
    pub selection: Selection,
}

/// The events that a rule or a listener asks for.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Selection {
    /// Names, which may end in `:*`.
    #[n(0)]
    pub events: Vec<String>,
    #[n(1)]
    pub prefix: Option<String>,
    #[n(2)]
    pub suffix: Option<String>,
}

/// What happened, MinIO's name for it, and AWS's.
#[rustfmt::skip]
const NAMES: &[(Event, Option<&str>, Option<&str>)] = &[
    (Event::Put, Some("s3:ObjectCreated:Put"), Some("s3:ObjectCreated:Put")),
    (Event::Posted, Some("s3:ObjectCreated:Post"), Some("s3:ObjectCreated:Post")),
    (Event::Copied, Some("s3:ObjectCreated:Copy"), Some("s3:ObjectCreated:Copy")),
    (Event::Completed, Some("s3:ObjectCreated:CompleteMultipartUpload"), Some("s3:ObjectCreated:CompleteMultipartUpload")),
    (Event::Deleted, Some("s3:ObjectRemoved:Delete"), Some("s3:ObjectRemoved:Delete")),
    (Event::MarkerCreated, Some("s3:ObjectRemoved:DeleteMarkerCreated"), Some("s3:ObjectRemoved:DeleteMarkerCreated")),
    (Event::Tagged, Some("s3:ObjectCreated:PutTagging"), Some("s3:ObjectTagging:Put")),
    (Event::Untagged, Some("s3:ObjectCreated:DeleteTagging"), Some("s3:ObjectTagging:Delete")),
    (Event::AclSet, None, Some("s3:ObjectAcl:Put")),
    (Event::RetentionSet, Some("s3:ObjectCreated:PutRetention"), None),
    (Event::LegalHoldSet, Some("s3:ObjectCreated:PutLegalHold"), None),
    (Event::Expired, Some("s3:ObjectRemoved:Delete"), Some("s3:LifecycleExpiration:Delete")),
    (Event::ExpiryMarkerCreated, Some("s3:ObjectRemoved:DeleteMarkerCreated"), Some("s3:LifecycleExpiration:DeleteMarkerCreated")),
    (Event::Transitioned, Some("s3:ObjectTransition:Complete"), Some("s3:LifecycleTransition")),
    // A restore is done as soon as it is asked for.
    (Event::Restored, Some("s3:ObjectRestore:Post"), Some("s3:ObjectRestore:Post")),
    (Event::Restored, Some("s3:ObjectRestore:Completed"), Some("s3:ObjectRestore:Completed")),
    (Event::Replicated, Some("s3:Replication:OperationCompletedReplication"), None),
    (Event::ReplicationFailed, Some("s3:Replication:OperationFailedReplication"), Some("s3:Replication:OperationFailedReplication")),
    (Event::Got, Some("s3:ObjectAccessed:Get"), Some("s3:ObjectAccessed:Get")),
    (Event::Headed, Some("s3:ObjectAccessed:Head"), Some("s3:ObjectAccessed:Head")),
    (Event::RetentionGot, Some("s3:ObjectAccessed:GetRetention"), Some("s3:ObjectAccessed:GetRetention")),
    (Event::LegalHoldGot, Some("s3:ObjectAccessed:GetLegalHold"), Some("s3:ObjectAccessed:GetLegalHold")),
    (Event::AttributesGot, Some("s3:ObjectAccessed:Attributes"), Some("s3:ObjectAccessed:Attributes")),
];

fn covers(pattern: &str, name: &str) -> bool {
    pattern == name
        || pattern
            .strip_suffix(":*")
            .is_some_and(|row| name.rsplit_once(':').is_some_and(|(own, _)| own == row && row != "s3"))
}

impl Event {
    /// The name that says most exactly what happened. `None` for a change that no client can see.
    pub fn name(self) -> Option<&'static str> {
        NAMES.iter().rfind(|(event, ..)| *event == self).and_then(|&(_, minio, aws)| aws.or(minio))
    }
}

impl Selection {
    /// Whether this server ever raises such an event.
    pub fn is_known(pattern: &str) -> bool {
        NAMES.iter().flat_map(|&(_, minio, aws)| minio.into_iter().chain(aws)).any(|name| covers(pattern, name))
    }

    /// The names under which the event is asked for. With `is_aws`, a wildcard takes only what it takes on AWS.
    pub fn names(&self, event: Event, key: &str, is_aws: bool) -> impl Iterator<Item = &'static str> {
        let is_meant = key.starts_with(self.prefix()) && key.ends_with(self.suffix());
        NAMES.iter().filter(move |row| is_meant && row.0 == event).filter_map(move |row| self.name_in(row, is_aws))
    }

    fn name_in(
        &self,
        &(_, minio, aws): &(Event, Option<&'static str>, Option<&'static str>),
        is_aws: bool,
    ) -> Option<&'static str> {
        let is_covered = |name: &&str| self.events.iter().any(|pattern| covers(pattern, name));
        if !is_aws {
            return minio.filter(is_covered).or(aws.filter(is_covered));
        }
        // MinIO's own names still work when they are spelled out, unless AWS means something else by them.
        let is_minios_own = |name: &&str| NAMES.iter().all(|row| row.2 != Some(name));
        aws.filter(is_covered)
            .or(minio.filter(|name| self.events.iter().any(|pattern| pattern == name)).filter(is_minios_own))
    }

    /// Whether one event on some key would be selected by both.
    pub fn overlaps(&self, other: &Self, is_aws: bool) -> bool {
        (self.prefix().starts_with(other.prefix()) || other.prefix().starts_with(self.prefix()))
            && (self.suffix().ends_with(other.suffix()) || other.suffix().ends_with(self.suffix()))
            && NAMES.iter().any(|row| self.name_in(row, is_aws).and(other.name_in(row, is_aws)).is_some())
    }

    fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    fn suffix(&self) -> &str {
        self.suffix.as_deref().unwrap_or_default()
    }
}
