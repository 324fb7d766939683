//! Moves objects to another master key, or to a newer version of one, without touching their data.

use futures_util::{StreamExt, stream};

use super::records::Summary;
use super::settings::Envelope;
use super::{Bucket, Engine, Error, ListQuery, ObjectKey, Result, Target, VersionId};
use crate::kms::{Kms, KmsError, WrappedKey};
use crate::limits::PAGE_ENTRIES;

/// Calls to the key service that are under way at once.
const CONCURRENT_REWRAPS: usize = 16;

pub struct Rewrap<'r> {
    /// Only objects under this master key. `None` takes all.
    pub from: Option<&'r str>,
    /// `None` keeps each object under its master key, at that key's newest version.
    pub to: Option<&'r str>,
    /// Without this, objects are only counted.
    pub apply: bool,
}

pub struct RewrapPage {
    pub seen: usize,
    /// Those that were rewrapped, or would be.
    pub matched: usize,
    /// Where the next page starts, if there is one.
    pub next: Option<(String, VersionId)>,
}

impl Engine {
    /// Works through one page of the bucket's versions. Objects under a customer's key are left alone.
    pub async fn rewrap(
        &self,
        kms: &Kms,
        bucket: &Bucket,
        order: &Rewrap<'_>,
        after: Option<&(String, VersionId)>,
    ) -> Result<RewrapPage> {
        let query =
            ListQuery { prefix: "", delimiter: "", marker: after.map_or("", |(key, _)| key), limit: PAGE_ENTRIES };
        let page = self.list_versions(bucket, &query, after.map(|&(_, id)| id)).await?;
        let versions: Vec<(String, Summary)> =
            page.entries.into_iter().filter_map(|entry| Some((entry.key, entry.item?.0))).collect();
        let next = versions.last().filter(|_| page.is_truncated).map(|(key, version)| (key.clone(), version.id));

        let seen = versions.len();
        let work = stream::iter(versions).map(|(key, version)| self.rewrap_version(kms, bucket, order, key, version));
        let (mut results, mut matched) = (work.buffer_unordered(CONCURRENT_REWRAPS), 0);
        while let Some(result) = results.next().await {
            match result {
                Ok(is_match) => matched += usize::from(is_match),
                // It is a delete marker, or was deleted or replaced meanwhile.
                Err(Error::NoSuchKey { .. } | Error::NoSuchVersion | Error::IsDeleteMarker { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(RewrapPage { seen, matched, next })
    }

    async fn rewrap_version(
        &self,
        kms: &Kms,
        bucket: &Bucket,
        order: &Rewrap<'_>,
        key: String,
        listed: Summary,
    ) -> Result<bool> {
        let key = ObjectKey::new(key)?;
        let version = self.look_at_object(bucket, &key, Some(listed.id)).await?.stored.version;
        let Some(old @ Envelope { key_id: Some(key_id), .. }) = &version.attributes.encryption else {
            return Ok(false);
        };
        if order.from.is_some_and(|from| from != key_id) {
            return Ok(false);
        }
        if order.apply {
            let data_key = kms.unwrap(&WrappedKey { key_id: key_id.clone(), sealed: old.sealed.clone() }).await?;
            let wrapped = kms.wrap(order.to.unwrap_or(key_id), &data_key).await?;
            // The old envelope is the only way to the data, so it goes only once the new one is seen to open.
            if kms.unwrap(&wrapped).await? != data_key {
                return Err(KmsError::WrongKey(wrapped.key_id).into());
            }
            let WrappedKey { key_id, sealed } = wrapped;
            let envelope = Envelope { key_id: Some(key_id), sealed, ..old.clone() };
            self.set_envelope(Target { bucket: bucket.clone(), key: &key, version: &version.summary }, envelope)
                .await?;
        }
        Ok(true)
    }
}
