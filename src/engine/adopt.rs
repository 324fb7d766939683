//! Takes in versions that another maker's server has made, with their ids, times and ETags.
//!
//! Each goes where its time belongs, whatever the order of arrival. Nothing that comes this way replaces, changes or
//! deletes what a client has written here since. It raises no event, as its source has done that.

use super::edit::Edit;
use super::history::{Found, Stored};
use super::objects::Content;
use super::records::{Adopted, Body, Event, Provenance, Summary, UploadRecord, Version, Versioning};
use super::replica::{Tombstone, lift_tombstone};
use super::settings::Retention;
use super::{Bucket, Engine, Error, NewObject, ObjectKey, Result, Stamp, Tags, VersionId, keys};
use crate::limits::{COMMIT_ATTEMPTS, PAGE_ENTRIES, STAMP_LEAD};
use crate::meta::{Batch, Scan};

/// In the stamp of a change that was made at the source.
const ELSEWHERE: u32 = 0;

/// A version's tags and locks as its source has them. What is `None` stays as it is.
pub struct Amendment {
    pub tags: Option<Dated<Tags>>,
    pub retention: Option<Dated<Option<Retention>>>,
    pub legal_hold: Option<Dated<bool>>,
    /// Whether the caller may shorten GOVERNANCE retention.
    pub bypass: bool,
}

pub struct Dated<T> {
    pub value: T,
    /// When the source changed it, in microseconds, if it says.
    pub tick: Option<u64>,
}

impl<T: PartialEq> Dated<T> {
    /// A change that was made here yields only to one that is known to be later.
    fn overrules(&self, own: &T, changed: Option<Stamp>) -> bool {
        self.value != *own && changed.is_none_or(|stamp| stamp.site == ELSEWHERE || Some(stamp.tick) < self.tick)
    }
}

impl Provenance {
    /// An id of another stowd holds its stamp. Any other lends some of its bits, which keeps two of one time apart.
    fn stamp(&self) -> Stamp {
        let site = match self.id {
            VersionId::Null => ELSEWHERE,
            VersionId::Uuid([.., a, b, c, d]) => u32::from_be_bytes([a, b, c, d]),
        };
        self.id.stamp().unwrap_or(Stamp { tick: self.tick, site })
    }
}

impl Version {
    /// It is adopted again after its deletion. Sites that took the deletion must take it again, and those that still
    /// have the old copy must take its tags, ACL and locks.
    fn revive(&mut self, gone: &Tombstone) {
        let changed = Some(Stamp { site: ELSEWHERE, ..gone.stamp });
        (self.tags_stamp, self.acl_stamp, self.hold_stamp) = (changed, changed, changed);
        // With this stamp, its next deletion asks a foreign target for a bypass.
        self.retention_stamp = changed.filter(|_| self.attributes.retention.or(gone.locks.retention).is_some());
        self.trail.get_or_insert_default().revived = Some(gone.stamp);
    }
}

impl Engine {
    /// Returns the key's versions, once it is known that this one is new to them.
    pub(super) async fn admit_adopted(&self, new: &NewObject, source: &Provenance) -> Result<Found> {
        let invalid = |why: &str| Err(Error::InvalidRequest(why.into()));
        let stamp = source.stamp();
        if source.id != VersionId::Null && new.bucket.versioning == Versioning::Never {
            return invalid("The bucket needs versioning to keep a version's id.");
        } else if u128::from(stamp.tick.saturating_sub(self.stamp_after(None).tick)) > STAMP_LEAD.as_micros() {
            return invalid("The version was written by a clock more than a day ahead of this server's.");
        }
        let found = self.find(&new.bucket, &new.key, Some(source.id), false).await?;
        if let Some(Stored { version: own, .. }) = found.peek(Some(source.id)) {
            let is_alike = source.etag.is_none_or(|etag| own.summary.etag == Some(etag));
            match source.id {
                VersionId::Uuid(_) if !is_alike => {
                    return invalid("This server has other bytes under the version's id.");
                }
                VersionId::Null if own.summary.stamp > stamp => return Err(Error::PreconditionFailed("versionId")),
                VersionId::Null if own.adopted.is_none() => {
                    return invalid("An object that was written to this server has the key, and is not replaced.");
                }
                VersionId::Null if !is_alike || own.summary.modified != source.modified => {}
                _ => return Err(Error::PreconditionFailed("versionId")),
            }
        }
        let latest = found.latest.as_ref().map(Stored::summary);
        self.admit(&new.condition, latest.filter(|latest| latest.stamp < stamp))?;
        Ok(found)
    }

    /// Like `try_push`. A version that is here already fails its precondition.
    pub(super) async fn try_adopt(
        &self,
        new: &mut NewObject,
        source: Provenance,
        content: &Content,
        event: Event,
    ) -> Result<Option<Summary>> {
        let found = self.admit_adopted(new, &source).await?;
        let NewObject { bucket, key, owner, attributes, class, .. } = new;
        let (replaced, latest, stamp) = (found.peek(Some(source.id)), found.latest.as_ref(), source.stamp());
        let (holder, tombstone) = self.find_stamped(bucket, key, stamp, false).await?;
        if holder.stamped(stamp).is_some_and(|holder| holder.summary().id != source.id) {
            return Err(Error::InvalidRequest("Another version of the key has the same time and a like id.".into()));
        }
        let etag = content.etag.map(|own| source.etag.unwrap_or(own));
        let summary = Summary {
            id: source.id,
            stamp,
            owner: *owner,
            size: content.size,
            etag,
            checksum: content.checksum.clone(),
            class: *class,
            ..Summary::placeholder(source.modified)
        };
        let mut version = Version::new(summary, content.body, attributes.clone(), content.upload);
        version.adopted = Some(Adopted { own_etag: content.etag.filter(|&own| Some(own) != etag) });
        bucket.lay_trail(key, &mut version, event);
        if source.is_replica {
            version.trail.get_or_insert_default().is_replica = true;
        }
        if let Some(row) = &tombstone {
            version.revive(&row.record()?);
        }
        let mut batch = content.batch.clone();
        lift_tombstone(bucket, key, stamp, tombstone.as_ref(), &mut batch);
        let mut edit = Edit::new(bucket, key, latest, batch, self.guard(false)).second_hand();
        match replaced {
            Some(replaced) => edit.replace(latest, replaced, &version)?,
            None => edit.insert(latest, &version),
        }
        let batch = edit.finish(self, event, &version);
        Ok(self.commit_in(bucket, batch).await?.then_some(version.summary))
    }

    pub async fn adopt_marker(&self, new: NewObject) -> Result<()> {
        if !new.bucket.has_history() {
            return Err(Error::InvalidRequest("The bucket needs versioning to keep a delete marker.".into()));
        }
        self.check_delete()?;
        let batch = Batch::freeing_space();
        let marker = Content { body: Body::Empty, size: 0, etag: None, checksum: None, upload: None, batch };
        self.push(new, &marker, Event::MarkerCreated).await.map(drop)
    }

    /// The upload that an earlier import began for this very version, so that its parts are not sent again.
    pub(super) async fn adopted_upload(&self, record: &UploadRecord, new: &NewObject) -> Result<Option<UploadRecord>> {
        let uploads = Scan::prefix(keys::Table::Uploads.of(new.bucket.id, new.key.as_str()), PAGE_ENTRIES);
        let method = |upload: &UploadRecord| upload.attributes.encryption.as_ref().map(|envelope| envelope.method);
        let locks = |upload: &UploadRecord| (upload.attributes.retention, upload.attributes.legal_hold);
        for row in self.meta.scan(uploads).await? {
            let old: UploadRecord = row.record()?;
            if (old.provenance, old.checksum, old.class) == (record.provenance, record.checksum, record.class)
                && (method(&old), locks(&old), &old.attributes.tags)
                    == (method(record), locks(record), &record.attributes.tags)
            {
                return Ok(Some(old));
            }
        }
        Ok(None)
    }

    pub async fn revise(
        &self,
        mut bucket: Bucket,
        key: &ObjectKey,
        id: VersionId,
        news: &Amendment,
    ) -> Result<Summary> {
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&bucket, key, Some(id), false).await?;
            let stored = found.peek(Some(id)).filter(|it| !it.summary().is_marker()).ok_or(Error::NoSuchVersion)?;
            let version = self.revised(&bucket, stored.version.clone(), news)?;
            if version == stored.version {
                return Ok(version.summary);
            }
            let mut edit =
                Edit::new(&bucket, key, found.latest.as_ref(), Batch::default(), self.guard(false)).second_hand();
            edit.rewrite(stored, &version);
            let batch = edit.finish(self, Event::Merged, &version);
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(version.summary);
            }
        }
        Err(Error::Contended)
    }

    fn revised(&self, bucket: &Bucket, mut version: Version, news: &Amendment) -> Result<Version> {
        if version.adopted.is_none() {
            return Err(Error::PreconditionFailed("versionId"));
        }
        let floor = [version.tags_stamp, version.retention_stamp, version.last_hold(), Some(version.summary.stamp)];
        let stamp = Stamp { site: ELSEWHERE, ..self.stamp_after(floor.into_iter().flatten().max()) };
        let own = version.attributes.clone();
        if let Some(tags) = news.tags.as_ref().filter(|it| it.overrules(&own.tags, version.tags_stamp)) {
            (version.attributes.tags, version.tags_stamp) = (tags.value.clone(), Some(stamp));
        }
        if let Some(new) = news.retention.as_ref().filter(|it| it.overrules(&own.retention, version.retention_stamp)) {
            self.guard(news.bypass).allow_retention(own.retention, new.value)?;
            (version.attributes.retention, version.retention_stamp) = (new.value, Some(stamp));
        }
        let is_held = own.legal_hold == Some(true);
        if let Some(hold) = news.legal_hold.as_ref().filter(|it| it.overrules(&is_held, version.hold_stamp)) {
            if !bucket.links().is_empty() || version.trail.is_some() {
                version.mark_hold(hold.value, stamp);
            }
            (version.attributes.legal_hold, version.hold_stamp) = (Some(hold.value), Some(stamp));
        }
        Ok(version)
    }

    /// Destroys a version that its source no longer has. One that was not adopted fails its precondition.
    pub async fn disown(&self, mut bucket: Bucket, key: &ObjectKey, id: VersionId, bypass: bool) -> Result<()> {
        let _queued = self.lock_key(bucket.id, key).await;
        for _ in 0..COMMIT_ATTEMPTS {
            let found = self.find(&bucket, key, Some(id), false).await?;
            let Some(stored) = found.peek(Some(id)) else { return Ok(()) };
            if stored.version.adopted.is_none() {
                return Err(Error::PreconditionFailed("versionId"));
            }
            let (batch, guard) = (Batch::freeing_space(), self.guard(bypass));
            let mut edit = Edit::new(&bucket, key, found.latest.as_ref(), batch, guard).second_hand();
            edit.destroy(stored)?;
            self.promote_next(&bucket, key, stored, &mut edit).await?;
            let batch = edit.finish(self, Event::Deleted, &stored.version);
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }
}
