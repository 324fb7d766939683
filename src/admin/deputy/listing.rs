//! Lists a bucket's objects or versions.

use serde_json::json;

use super::{Answer, Deputy, Failure, Params, Result};
use crate::engine::BucketName;
use crate::limits::PAGE_ENTRIES;
use crate::outbound::s3::{Listing, Page};

pub fn list<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let Page { items, next } =
            page(deputy, &Listing { has_folders: !params.flag("recursive")?, ..order(params)? }).await?;
        Ok(json!({"items": items, "next": next}))
    })
}

pub fn order(params: &Params) -> Result<Listing<'_>> {
    let (bucket, [prefix, after]) =
        (params.text("bucket")?, ["prefix", "after"].map(|it| params.get(it).unwrap_or("")));
    BucketName::new(bucket).map_err(Failure::invalid)?;
    let (has_versions, limit) = (params.flag("versions")?, params.parsed("limit")?.unwrap_or(PAGE_ENTRIES));
    if limit == 0 || (has_versions && !after.is_empty() && !after.contains('/')) {
        return Err(Failure::invalid("limit must be above zero, and after the next of an earlier page."));
    }
    Ok(Listing { bucket, prefix, has_folders: false, has_versions, limit, after })
}

pub async fn page(deputy: &Deputy, listing: &Listing<'_>) -> Result<Page> {
    Page::parse(&deputy.fetch(listing.request()).await?.1).map_err(Failure::internal)
}
