//! The operations that take a setting off a bucket. Each succeeds if there is none.

use crate::engine::Bucket;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::{Response, Result};

macro_rules! removers {
    ($($setting:ident),*) => {
        $(pub async fn $setting(call: Call<'_>, bucket: Bucket) -> Result<Response> {
            call.update_bucket(bucket, |record| record.$setting = Default::default()).await?;
            Reply::no_content().done()
        })*
    };
}

removers!(cors, encryption, lifecycle, ownership, policy, public_access_block, tags, website);
