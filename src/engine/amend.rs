//! Changes to a version that leave its bytes alone: tags, ACL, locks, restores and the wrapping of its key.
//!
//! Each takes the version as it was read and authorized, and changes that version or none.

use super::edit::Edit;
use super::lifecycle::midnight_after;
use super::records::{Event, Summary, Version};
use super::settings::{Acl, Envelope, Retention};
use super::{Bucket, Engine, Error, ObjectKey, Result, Stamp, Tags};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::Batch;

/// One version of one key.
pub struct Target<'t> {
    pub bucket: Bucket,
    pub key: &'t ObjectKey,
    pub version: &'t Summary,
}

impl Engine {
    pub async fn set_tags(&self, target: Target<'_>, tags: Tags) -> Result<()> {
        let event = if tags.pairs().is_empty() { Event::Untagged } else { Event::Tagged };
        self.amend(target, event, |version| {
            version.attributes.tags = tags.clone();
            self.restamp(&mut version.tags_stamp, &version.summary)
        })
        .await
    }

    pub async fn set_acl(&self, target: Target<'_>, acl: Option<Acl>) -> Result<()> {
        self.amend(target, Event::AclSet, |version| {
            version.attributes.acl.clone_from(&acl);
            self.restamp(&mut version.acl_stamp, &version.summary)
        })
        .await
    }

    pub async fn set_retention(&self, target: Target<'_>, retention: Option<Retention>, bypass: bool) -> Result<()> {
        self.amend(target, Event::RetentionSet, |version| {
            self.guard(bypass).allow_retention(version.attributes.retention, retention)?;
            version.attributes.retention = retention;
            self.restamp(&mut version.retention_stamp, &version.summary)
        })
        .await
    }

    pub async fn set_legal_hold(&self, target: Target<'_>, is_on: bool) -> Result<()> {
        let is_replicated = !target.bucket.links().is_empty();
        self.amend(target, Event::LegalHoldSet, |version| {
            let floor = version.last_hold().max(Some(version.summary.stamp));
            // A version keeps a mark for each number that has held it, so this is always the site's.
            let stamp = Stamp { site: self.stamps.site, ..self.stamp_after(floor) };
            if is_replicated || version.trail.is_some() {
                version.mark_hold(is_on, stamp);
            }
            (version.attributes.legal_hold, version.hold_stamp) = (Some(is_on), Some(stamp));
            Ok(())
        })
        .await
    }

    /// `envelope` must hold the same data key as the one that it replaces.
    pub async fn set_envelope(&self, target: Target<'_>, envelope: Envelope) -> Result<()> {
        self.amend(target, Event::Rewrapped, |version| {
            version.attributes.encryption = Some(envelope.clone());
            Ok(())
        })
        .await
    }

    /// Every class can be read at once, so this only records what clients look for before they read.
    pub async fn restore(&self, target: Target<'_>, days: u32) -> Result<()> {
        self.amend(target, Event::Restored, |Version { summary, .. }| {
            summary.restored_until = Some(midnight_after(self.now(), days));
            if summary.class.is_archive() { Ok(()) } else { Err(Error::NotArchived(summary.class)) }
        })
        .await
    }

    fn restamp(&self, stamp: &mut Option<Stamp>, version: &Summary) -> Result<()> {
        *stamp = Some(self.stamp_after(stamp.or(Some(version.stamp))));
        Ok(())
    }

    async fn amend(&self, target: Target<'_>, event: Event, change: impl Fn(&mut Version) -> Result<()>) -> Result<()> {
        let Target { mut bucket, key, version: read } = target;
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&bucket, key, Some(read.id), false).await?;
            let mut edit = Edit::new(&bucket, key, found.latest.as_ref(), Batch::default(), self.guard(false));
            let stored = found.select(Some(read.id)).ok_or(Error::NoSuchKey { marker: None })?;
            // A `null` version can have been replaced by another since it was read.
            if stored.summary().stamp != read.stamp {
                return Err(Error::Contended);
            }
            let mut version = stored.version.clone();
            change(&mut version)?;
            edit.rewrite(&stored, &version);
            let batch = edit.finish(self, event, &version);
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }
}
