//! The rows of buckets that a group of sites shares. Each returns whether it was committed: if not, something changed.

use bytes::Bytes;

use super::{Bucket, VERSION_TABLES, add_settings};
use crate::engine::keys::{self, Table};
use crate::engine::records::{BucketRecord, Change};
use crate::engine::{BucketId, BucketName, Engine, Result};
use crate::meta::{Batch, Read, Scan};

/// This row is rewritten with each of them, so that one get tells whether any has changed.
pub const SHARED_BUCKETS: &[u8] = b"G";

pub(super) fn note_change(batch: &mut Batch) {
    batch.put_raw(SHARED_BUCKETS.into(), None, Bytes::new());
}

impl Bucket {
    /// Its record without the id, which each site has its own of.
    pub fn shared(&self) -> BucketRecord {
        BucketRecord { id: BucketId::default(), ..BucketRecord::clone(self) }
    }

    pub fn birth(&self) -> Option<u64> {
        self.home.as_ref().map(|home| home.birth)
    }
}

impl Engine {
    /// Gives the bucket settings that were decided elsewhere. It keeps its objects.
    pub async fn store_bucket(&self, bucket: &Bucket, settings: BucketRecord, mut batch: Batch) -> Result<bool> {
        add_settings(bucket, &BucketRecord { id: bucket.id, ..settings }, &mut batch);
        self.note_beside_bucket(&bucket.name, Some(bucket), batch).await
    }

    /// Deletes `old`, which must be empty, and makes `new` under its name.
    pub async fn replace_bucket(
        &self,
        name: &BucketName,
        old: Option<&Bucket>,
        new: Option<BucketRecord>,
        mut batch: Batch,
    ) -> Result<bool> {
        if let Some(old) = old {
            VERSION_TABLES.iter().for_each(|table| batch.check_prefix_empty(table.prefix(old.id, "")));
            batch.delete(keys::bucket(name));
            batch.log(&Change::BucketDeleted(old.id, name.clone()));
        }
        if let Some(new) = new {
            let id = BucketId(u64::from_be_bytes(self.entropy.bytes()));
            batch.put(keys::bucket(name), &BucketRecord { id, ..new });
            batch.log(&Change::BucketWritten(id, name.clone()));
        }
        self.note_beside_bucket(name, old, batch).await
    }

    /// Commits the batch if the name still has this row, or still has none.
    pub async fn note_beside_bucket(&self, name: &BucketName, row: Option<&Bucket>, mut batch: Batch) -> Result<bool> {
        batch.check(keys::bucket(name), row.map(|bucket| bucket.revision));
        note_change(&mut batch);
        self.commit(batch).await
    }

    /// Whether it has a version or an unfinished upload here.
    pub async fn is_in_use(&self, bucket: &Bucket) -> Result<bool> {
        let [uploads] =
            self.meta.read_each([Read::Scan(Scan::prefix(Table::Uploads.prefix(bucket.id, ""), 1))]).await?;
        Ok(!uploads.is_empty() || self.has_versions(bucket).await?)
    }
}
