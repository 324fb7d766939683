//! Puts the keys of a versioned bucket back as they were at some time, by adding versions and destroying none.
//!
//! A key that already is as it was gets nothing, so a rewind that was cut short can simply be run again. An old version
//! is brought back as it is stored, so without its key and without moving a blob.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::history::Stored;
use super::objects::Content;
use super::records::{Body, Event, Summary, Version, Versioning};
use super::{
    Attributes, Bucket, Engine, Error, ListQuery, NewObject, ObjectKey, Result, Time, VersionId, keys, manifest,
};
use crate::limits::{COMMIT_ATTEMPTS, PAGE_ENTRIES};
use crate::meta::Batch;

/// Enough to share the commits' syncs.
const CONCURRENT_KEYS: usize = 32;

pub struct Rewind<'r> {
    pub prefix: &'r str,
    pub to: Time,
    /// Without this, it is only planned.
    pub apply: bool,
}

pub struct RewindPage {
    pub keys: usize,
    pub undos: Vec<Undo>,
    /// The key after which the next page starts, if there is one.
    pub next: Option<String>,
}

/// What is done to one key.
pub struct Undo {
    pub key: String,
    /// The version that comes back. `None` if the key had no object, and gets a delete marker.
    pub restored: Option<Summary>,
}

/// A key, and the version that was its current one.
struct Past {
    key: String,
    is_current: bool,
    then: Option<Summary>,
}

impl Engine {
    /// Works through the keys of one page of versions.
    pub async fn rewind(&self, bucket: &Bucket, order: &Rewind<'_>, after: &str) -> Result<RewindPage> {
        check_versioning(bucket)?;
        self.check_delete()?;
        if order.to < bucket.created || order.to > self.now() {
            let created = bucket.created.timestamp();
            return Err(Error::InvalidRequest(format!(
                "The time must lie between {created}, when the bucket was made, and now."
            )));
        }
        let (pasts, has_more) = self.pasts(bucket, order, after).await?;
        let (keys, next) = (pasts.len(), pasts.last().filter(|_| has_more).map(|past| past.key.clone()));
        let changed: Vec<_> = pasts.into_iter().filter(|past| !past.is_current).collect();
        let undos = stream::iter(changed).map(|past| self.undo(bucket, order, past)).buffered(CONCURRENT_KEYS);
        Ok(RewindPage { keys, undos: undos.try_collect::<Vec<_>>().await?.into_iter().flatten().collect(), next })
    }

    /// Reads on past the page while its last key has shown no version that is old enough.
    async fn pasts(&self, bucket: &Bucket, order: &Rewind<'_>, after: &str) -> Result<(Vec<Past>, bool)> {
        let (mut pasts, mut within) = (Vec::<Past>::new(), None::<VersionId>);
        loop {
            let marker = pasts.last().map_or(after, |past| &past.key).to_owned();
            let query = ListQuery { prefix: order.prefix, delimiter: "", marker: &marker, limit: PAGE_ENTRIES };
            let (page, is_sequel) = (self.list_versions(bucket, &query, within).await?, within.is_some());
            for (key, (version, is_latest)) in page.entries.into_iter().filter_map(|it| Some((it.key, it.item?))) {
                if pasts.last().is_none_or(|past| past.key != key) {
                    if is_sequel {
                        return Ok((pasts, true));
                    }
                    pasts.push(Past { key, is_current: false, then: None });
                }
                within = Some(version.id);
                if let Some(past) = pasts.last_mut().filter(|past| past.then.is_none() && version.modified <= order.to)
                {
                    (past.is_current, past.then) = (is_latest, Some(version));
                }
            }
            if !page.is_truncated || pasts.last().is_none_or(|past| past.then.is_some()) {
                return Ok((pasts, page.is_truncated));
            }
        }
    }

    async fn undo(&self, bucket: &Bucket, order: &Rewind<'_>, past: Past) -> Result<Option<Undo>> {
        let restored = past.then.filter(|then| !then.is_marker());
        let (key, id) = (ObjectKey::new(past.key.clone())?, restored.as_ref().map(|then| then.id));
        let _queued = self.lock_key(bucket.id, &key).await;
        let mut new = NewObject::plain(bucket.clone(), key, bucket.owner);
        for _ in 0..COMMIT_ATTEMPTS {
            // With versioning suspended, the new version would destroy the `null` one.
            check_versioning(&new.bucket)?;
            let found = self.find(&new.bucket, &new.key, id, order.apply).await?;
            let now = found.latest.as_ref().map(|latest| &latest.version).filter(|now| !now.summary.is_marker());
            let then = id.and_then(|id| found.peek(Some(id)));
            let is_done = match (id, then, now) {
                (None, _, None) => return Ok(None),
                // It has been deleted for good since it was listed.
                (Some(_), None, _) => return Ok(None),
                (_, Some(then), Some(now)) if is_alike(&new.bucket, &then.version, now) => return Ok(None),
                _ if !order.apply => true,
                (_, Some(then), _) => self.try_restore(&mut new, then).await?,
                (_, None, _) => self.try_push_marker(&mut new, Batch::default(), Event::MarkerCreated).await?.is_some(),
            };
            if is_done {
                return Ok(Some(Undo { key: past.key, restored }));
            }
        }
        Err(Error::Contended)
    }

    async fn try_restore(&self, new: &mut NewObject, old: &Stored) -> Result<bool> {
        let (Version { summary, attributes, .. }, mut batch) = (&old.version, Batch::default());
        // While its row stands, its body has not been released.
        batch.check_row(&old.row);
        let body = match old.version.body {
            Body::Empty => Body::Empty,
            Body::Inline(id) => {
                let (copy, row) = (self.new_body_id(), old.body.as_ref().ok_or_else(|| manifest::missing(id))?);
                batch.put_raw(keys::body(copy), None, row.value.clone());
                Body::Inline(copy)
            }
            Body::Manifest(id) => {
                batch.add(keys::shares(id), 1);
                Body::Manifest(id)
            }
        };
        (new.owner, new.class, new.attributes) = (summary.owner, summary.class, carried(&new.bucket, attributes));
        let (size, etag, checksum) = (summary.size, old.version.own_etag(), summary.checksum.clone());
        let content = Content { body, size, etag, checksum, upload: None, batch };
        Ok(self.try_push(new, &content, Event::Copied).await?.is_some())
    }
}

fn check_versioning(bucket: &Bucket) -> Result<()> {
    match bucket.versioning {
        Versioning::Enabled => Ok(()),
        _ => Err(Error::InvalidBucketState("Versioning must be 'Enabled' on the bucket to rewind it.")),
    }
}

/// Locks belong to one version, and a public ACL stays behind if no client could set it now.
fn carried(bucket: &Bucket, attributes: &Attributes) -> Attributes {
    let acl = attributes.acl.clone().filter(|acl| !bucket.blocks(acl));
    Attributes { retention: None, legal_hold: None, acl, ..attributes.clone() }
}

/// The class is left out, since lifecycle rules move the two at different times.
fn is_alike(bucket: &Bucket, a: &Version, b: &Version) -> bool {
    let (x, y) = (&a.summary, &b.summary);
    (a.own_etag(), x.size, &x.checksum, x.owner) == (b.own_etag(), y.size, &y.checksum, y.owner)
        && carried(bucket, &a.attributes) == carried(bucket, &b.attributes)
}
