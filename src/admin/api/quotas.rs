//! The admin routes for the quotas of buckets.

use serde_json::{Value, json};

use super::objects::bucket;
use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::engine::settings::Quota;
use crate::engine::{self, Bucket};
use crate::iam::Result;
use crate::iam::limits::PAGE_ITEMS;

async fn describe(parts: &Parts, bucket: &Bucket) -> Result<Value> {
    let (held, quota) = (parts.engine.usage(bucket).await.map_err(engine_error)?, bucket.quota.unwrap_or_default());
    Ok(json!({
        "bucket": bucket.name.as_str(), "objects": held.objects, "quotaObjects": quota.objects,
        "bytes": held.bytes, "quotaBytes": quota.bytes,
    }))
}

/// Every bucket of every account, with a quota or not.
pub fn list<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let after = call.params.get("after").unwrap_or_default();
        let (buckets, has_more) =
            parts.engine.list_buckets("", after, PAGE_ITEMS, |_| true).await.map_err(engine_error)?;
        let items = futures_util::future::try_join_all(buckets.iter().map(|bucket| describe(parts, bucket))).await?;
        Ok(json!({"items": items, "next": buckets.last().filter(|_| has_more).map(|last| last.name.as_str())}))
    })
}

pub fn show<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move { describe(parts, &bucket(call, parts).await?).await })
}

/// A limit that is left out is lifted.
pub fn set<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let quota = Quota { bytes: call.params.parsed("bytes")?, objects: call.params.parsed("objects")? };
        let changed = parts.engine.update_bucket(bucket(call, parts).await?, |record| {
            record.quota = Some(quota).filter(|&quota| quota != Quota::default());
            Ok::<_, engine::Error>(())
        });
        changed.await.map_err(engine_error)?;
        show(call, parts).await
    })
}
