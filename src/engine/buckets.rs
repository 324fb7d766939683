//! Making, finding, changing and deleting buckets.

mod shared;

use std::ops::Deref;
use std::sync::Arc;

pub use self::shared::SHARED_BUCKETS;
use super::keys::{self, Table};
use super::records::Origin;
use super::records::{BucketRecord, Change, Summary, Versioning, Visit};
use super::replica::{Link, links_of};
use super::settings::{Ownership, Standing};
use super::{AccountId, BucketId, BucketName, Engine, Error, Result, VersionId};
use crate::limits::{BACKGROUND_STEP, COMMIT_ATTEMPTS};
use crate::meta::{Batch, Read, Revision, Row, Scan};

const VERSION_TABLES: [Table; 3] = [Table::Current, Table::Markers, Table::Older];

/// A bucket's settings as they were when it was read.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub name: BucketName,
    pub(super) revision: Revision,
    settings: Arc<(BucketRecord, Vec<Link>)>,
    /// The request that it was read for, if an event may have to name it.
    pub(super) origin: Option<Arc<Origin>>,
}

impl Deref for Bucket {
    type Target = BucketRecord;

    fn deref(&self) -> &BucketRecord {
        &self.settings.0
    }
}

impl Bucket {
    fn from_row(name: BucketName, row: &Row, site: &str) -> Result<Self> {
        let record = row.record()?;
        let links = links_of(&name, &record, site);
        Ok(Self { name, revision: row.revision, settings: Arc::new((record, links)), origin: None })
    }

    /// Where this site replicates it to.
    pub fn links(&self) -> &[Link] {
        &self.settings.1
    }

    pub(super) fn acting_as(self, other: &Self) -> Self {
        Self { origin: other.origin.clone(), ..self }
    }

    /// Changes with every change to the settings.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn owner_of(&self, version: &Summary) -> AccountId {
        if self.has_acls() { version.owner } else { self.owner }
    }

    pub fn has_acls(&self) -> bool {
        self.ownership != Some(Ownership::BucketOwnerEnforced)
    }

    /// The version that a write takes the place of, if any.
    pub(super) fn replaced_id(&self) -> Option<VersionId> {
        (self.versioning != Versioning::Enabled).then_some(VersionId::Null)
    }

    /// Whether its keys can have delete markers and older versions.
    pub fn has_history(&self) -> bool {
        self.versioning != Versioning::Never
    }
}

/// Of all versions that are objects.
#[derive(Debug, PartialEq, Eq)]
pub struct Usage {
    pub objects: i64,
    pub bytes: i64,
}

impl Engine {
    /// The engine gives the record its id and its time.
    pub async fn create_bucket(&self, name: &BucketName, settings: BucketRecord) -> Result<()> {
        let id = BucketId(u64::from_be_bytes(self.entropy.bytes()));
        let record = BucketRecord { id, created: self.now(), ..settings };
        check_versioning(None, &record)?;
        // A full drive refuses the commit before its check is tried, and an existing bucket must still be told.
        if self.meta.get(keys::bucket(name)).await?.is_some() {
            return Err(Error::BucketExists);
        }
        let mut batch = Batch::default();
        batch.check(keys::bucket(name), None);
        batch.put(keys::bucket(name), &record);
        batch.log(&Change::BucketWritten(id, name.clone()));
        if record.home.is_some() {
            shared::note_change(&mut batch);
        }
        if self.commit(batch).await? { Ok(()) } else { Err(Error::BucketExists) }
    }

    pub async fn bucket(&self, name: &BucketName) -> Result<Bucket> {
        let row = self.meta.get(keys::bucket(name)).await?.ok_or(Error::NoSuchBucket)?;
        match self.buckets.get(name, row.revision) {
            Some(bucket) => Ok(bucket),
            None => Ok(self.buckets.keep(
                name.clone(),
                row.revision,
                Bucket::from_row(name.clone(), &row, &self.site_name)?,
            )),
        }
    }

    /// Up to `limit` of the buckets that `keep` accepts, by name, and whether there are more.
    pub async fn list_buckets(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
        keep: impl Fn(&Bucket) -> bool,
    ) -> Result<(Vec<Bucket>, bool)> {
        let mut scan = Scan::prefix(keys::bucket_prefix(prefix), BACKGROUND_STEP).after(&keys::bucket_prefix(after));
        let mut buckets = Vec::new();
        loop {
            let rows = self.meta.scan(scan.clone()).await?;
            for row in &rows {
                let bucket = Bucket::from_row(keys::bucket_name(&row.key)?, row, &self.site_name)?;
                if keep(&bucket) {
                    if buckets.len() == limit {
                        return Ok((buckets, true));
                    }
                    buckets.push(bucket);
                }
            }
            match rows.last() {
                Some(last) if rows.len() == scan.limit => scan = scan.after(&last.key),
                _ => return Ok((buckets, false)),
            }
        }
    }

    /// Applies `change` to the bucket's newest settings.
    pub async fn update_bucket<E: From<Error>>(
        &self,
        mut bucket: Bucket,
        change: impl Fn(&mut BucketRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        for _ in 0..COMMIT_ATTEMPTS {
            let mut record = BucketRecord::clone(&bucket);
            change(&mut record)?;
            if record == *bucket {
                return Ok(());
            }
            check_versioning(Some(&bucket), &record)?;
            let mut batch = Batch::default();
            if let Some(home) = &mut record.home {
                (home.serial, home.standing) = (home.serial + 1, Standing::Made);
                shared::note_change(&mut batch);
            }
            add_settings(&bucket, &record, &mut batch);
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended.into())
    }

    /// Unfinished uploads do not keep a bucket, as on AWS. They are collected after it.
    pub async fn delete_bucket(&self, mut bucket: Bucket) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            if self.has_versions(&bucket).await? {
                return Err(Error::BucketNotEmpty);
            }
            let mut batch = Batch::freeing_space();
            VERSION_TABLES.iter().for_each(|table| batch.check_prefix_empty(table.prefix(bucket.id, "")));
            batch.delete(keys::bucket(&bucket.name));
            batch.log(&Change::BucketDeleted(bucket.id, bucket.name.clone()));
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    /// Delete markers count.
    pub async fn has_versions(&self, bucket: &Bucket) -> Result<bool> {
        let scans = VERSION_TABLES.map(|table| Read::Scan(Scan::prefix(table.prefix(bucket.id, ""), 1)));
        Ok(self.meta.read_each(scans).await?.iter().any(|rows| !rows.is_empty()))
    }

    pub async fn usage(&self, bucket: &Bucket) -> Result<Usage> {
        let counters = [keys::object_count(bucket.id), keys::byte_count(bucket.id)].map(Read::Counter);
        let [objects, bytes] = self.meta.read_each(counters).await?.map(|rows| rows.first().map_or(Ok(0), Row::count));
        Ok(Usage { objects: objects?, bytes: bytes? })
    }
}

/// Replication and Object Lock need versioning, and a lock cannot be turned off.
fn check_versioning(old: Option<&BucketRecord>, new: &BucketRecord) -> Result<()> {
    let had_lock = old.is_some_and(|old| old.lock.is_some());
    match (new.lock, new.versioning) {
        (Some(_), Versioning::Enabled) => Ok(()),
        _ if had_lock => Err(Error::InvalidBucketState(
            "An Object Lock configuration is present on this bucket, so the versioning state cannot be changed.",
        )),
        (Some(_), _) => Err(Error::InvalidBucketState(
            "Versioning must be 'Enabled' on the bucket to apply an Object Lock configuration",
        )),
        (None, Versioning::Never | Versioning::Suspended) if new.replication.is_some() => {
            Err(Error::InvalidBucketState(
                "A replication configuration is present on this bucket, so you cannot change the versioning state. To change the versioning state, first delete the replication configuration.",
            ))
        }
        (None, _) => Ok(()),
    }
}

fn add_settings(bucket: &Bucket, record: &BucketRecord, batch: &mut Batch) {
    // Lifecycle rules are one way to make room on a full drive.
    let has_new_rules = record.lifecycle.is_some() && record.lifecycle != bucket.lifecycle;
    batch.frees_space |= has_new_rules;
    batch.put(keys::bucket(&bucket.name), record);
    batch.log(&Change::BucketWritten(bucket.id, bucket.name.clone()));
    if has_new_rules {
        batch.put(keys::walk(bucket.id), &Visit { bucket: bucket.id, name: bucket.name.clone(), key: String::new() });
    }
}
