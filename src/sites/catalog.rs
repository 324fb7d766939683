//! Reads this site's rows of the group's buckets and graves.

use sha2::{Digest, Sha256};

use super::Group;
use super::limits::{BUCKETS_PER_PAGE, GRAVE_MILLIS};
use super::records::{self, GRAVES, Grave};
use crate::engine::records::BucketRecord;
use crate::engine::{Bucket, BucketName, Error, Result, SHARED_BUCKETS};
use crate::meta::{Batch, Key, Scan};

impl Group {
    pub async fn find(&self, name: &BucketName) -> Result<Option<Bucket>> {
        match self.engine.bucket(name).await {
            Err(Error::NoSuchBucket) => Ok(None),
            bucket => bucket.map(Some),
        }
    }

    pub(super) async fn buckets(&self, keep: impl Fn(&Bucket) -> bool) -> Result<Vec<Bucket>> {
        Ok(self.engine.list_buckets("", "", usize::MAX, keep).await?.0)
    }

    pub(super) async fn page_of_buckets(&self, after: &str) -> Result<Vec<(BucketName, BucketRecord)>> {
        let (buckets, _) =
            self.engine.list_buckets("", after, BUCKETS_PER_PAGE, |bucket| bucket.home.is_some()).await?;
        Ok(buckets.iter().map(|bucket| (bucket.name.clone(), bucket.shared())).collect())
    }

    pub(super) async fn graves(&self, prefix: Key, after: &[u8]) -> Result<Vec<Grave>> {
        let rows = self.meta.scan(Scan::prefix(prefix, BUCKETS_PER_PAGE).after(after)).await?;
        Ok(rows.iter().map(|row| row.record()).collect::<Result<_, _>>()?)
    }

    pub(super) fn is_forgotten(&self, grave: &Grave) -> bool {
        self.engine.now().0.saturating_sub(grave.deleted.0) > GRAVE_MILLIS
    }

    /// The same at two sites that know the same. It is worked out again only after a change, and old graves go then.
    pub(super) async fn digest_of_buckets(&self) -> Result<[u8; 32]> {
        let revision = self.meta.get(SHARED_BUCKETS.into()).await?.map(|row| row.revision);
        if let Some((_, digest)) = self.digest.lock().filter(|(kept, _)| *kept == revision) {
            return Ok(digest);
        }
        let (mut digest, mut after) = (Sha256::new(), String::new());
        loop {
            let page = self.page_of_buckets(&after).await?;
            let Some((last, _)) = page.last() else { break };
            after = last.to_string();
            digest.update(minicbor::to_vec(&page).map_err(|error| Error::Internal(error.to_string()))?);
        }
        let mut after = Vec::new();
        loop {
            let (page, mut forgotten) = (self.graves(GRAVES.into(), &after).await?, Batch::freeing_space());
            let Some(last) = page.last() else { break };
            after = records::grave(&last.name, last.birth);
            for grave in &page {
                let key = records::grave(&grave.name, grave.birth);
                if self.is_forgotten(grave) { forgotten.delete(key) } else { digest.update(key) }
            }
            if !forgotten.writes.is_empty() {
                self.meta.commit(forgotten).await?;
            }
        }
        let digest = digest.finalize().into();
        *self.digest.lock() = Some((revision, digest));
        Ok(digest)
    }
}
