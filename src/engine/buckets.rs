//! Making, finding, changing and deleting buckets.

use std::ops::Deref;
use std::sync::Arc;

use super::keys::{self, Table};
use super::records::{BucketRecord, Change, Versioning};
use super::{AccountId, BucketId, BucketName, Engine, Error, Result, Tags};
use crate::limits::{BACKGROUND_STEP, COMMIT_ATTEMPTS};
use crate::meta::{Batch, Read, Revision, Row, Scan};

/// A bucket's settings as they were when it was read.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub name: BucketName,
    pub(super) revision: Revision,
    record: Arc<BucketRecord>,
}

impl Deref for Bucket {
    type Target = BucketRecord;

    fn deref(&self) -> &BucketRecord {
        &self.record
    }
}

impl Bucket {
    fn from_row(name: BucketName, row: &Row) -> Result<Self> {
        Ok(Self { name, revision: row.revision, record: Arc::new(row.record()?) })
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
    pub async fn create_bucket(
        &self,
        name: &BucketName,
        owner: AccountId,
        region: Option<String>,
        tags: Tags,
    ) -> Result<()> {
        let id = BucketId(u64::from_be_bytes(self.entropy.bytes()));
        let record = BucketRecord { id, owner, created: self.now(), region, versioning: Versioning::Never, tags };
        // A full drive refuses the commit before its check is tried, and an existing bucket must still be told.
        if self.meta.get(keys::bucket(name)).await?.is_some() {
            return Err(Error::BucketExists);
        }
        let mut batch = Batch::default();
        batch.check(keys::bucket(name), None);
        batch.put(keys::bucket(name), &record);
        batch.log(&Change::BucketWritten(id, name.clone()));
        if self.commit(batch).await? { Ok(()) } else { Err(Error::BucketExists) }
    }

    pub async fn bucket(&self, name: &BucketName) -> Result<Bucket> {
        let row = self.meta.get(keys::bucket(name)).await?.ok_or(Error::NoSuchBucket)?;
        Bucket::from_row(name.clone(), &row)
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
                let bucket = Bucket::from_row(keys::bucket_name(&row.key)?, row)?;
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
    pub async fn update_bucket(
        &self,
        mut bucket: Bucket,
        change: impl Fn(&mut BucketRecord) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            let mut record = BucketRecord::clone(&bucket);
            change(&mut record)?;
            if record == *bucket {
                return Ok(());
            }
            let mut batch = Batch::default();
            batch.put(keys::bucket(&bucket.name), &record);
            batch.log(&Change::BucketWritten(bucket.id, bucket.name.clone()));
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    /// Unfinished uploads do not keep a bucket, as on AWS. They are collected after it.
    pub async fn delete_bucket(&self, mut bucket: Bucket) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            let prefixes = [Table::Current, Table::Markers, Table::Older].map(|table| table.prefix(bucket.id, ""));
            let rows = self.meta.read_each(prefixes.clone().map(|prefix| Read::Scan(Scan::prefix(prefix, 1)))).await?;
            if rows.iter().any(|rows| !rows.is_empty()) {
                return Err(Error::BucketNotEmpty);
            }
            let mut batch = Batch::freeing_space();
            prefixes.into_iter().for_each(|prefix| batch.check_prefix_empty(prefix));
            batch.delete(keys::bucket(&bucket.name));
            batch.log(&Change::BucketDeleted(bucket.id, bucket.name.clone()));
            if self.commit_in(&mut bucket, batch).await? {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    pub async fn usage(&self, bucket: &Bucket) -> Result<Usage> {
        let counters = [keys::object_count(bucket.id), keys::byte_count(bucket.id)].map(Read::Counter);
        let [objects, bytes] = self.meta.read_each(counters).await?.map(|rows| rows.first().map_or(Ok(0), Row::count));
        Ok(Usage { objects: objects?, bytes: bytes? })
    }
}
