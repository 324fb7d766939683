//! Makes the buckets that the config, the environment and the flags name. Doing it again changes nothing.

use anyhow::Context;

use crate::config::Settings;
use crate::engine::records::{BucketRecord, Versioning};
use crate::engine::{AccountId, BucketName, Engine, Error};

pub fn check_bucket_names(settings: &Settings) -> anyhow::Result<()> {
    settings
        .buckets
        .keys()
        .try_for_each(|name| BucketName::new(name).map(drop).with_context(|| format!("bucket \"{name}\"")))
}

pub async fn buckets(engine: &Engine, settings: &Settings) -> anyhow::Result<()> {
    for (name, seed) in &settings.buckets {
        match bucket(engine, name, seed.versioning, settings).await {
            // Only a running server lets the operator make room.
            Err(Error::Full) => tracing::error!(bucket = name, "cannot set up the bucket: the drive is full"),
            result => result.with_context(|| format!("cannot set up bucket \"{name}\""))?,
        }
    }
    Ok(())
}

async fn bucket(engine: &Engine, name: &str, versioning: Option<bool>, settings: &Settings) -> Result<(), Error> {
    let (name, region) = (BucketName::new(name)?, settings.region.clone());
    match engine.create_bucket(&name, BucketRecord { owner: AccountId::FIRST, region, ..BucketRecord::default() }).await
    {
        Err(Error::BucketExists) => {}
        result => result?,
    }
    let change = |bucket: &mut BucketRecord| {
        bucket.versioning = match (versioning, bucket.versioning) {
            (Some(true), _) => Versioning::Enabled,
            (Some(false), Versioning::Enabled) => Versioning::Suspended,
            (_, unchanged) => unchanged,
        };
        Ok(())
    };
    let bucket = engine.bucket(&name).await?;
    // In a group only its home decides a bucket's settings.
    if bucket.home.as_ref().zip(settings.site.as_ref()).is_some_and(|(home, site)| home.site != site.name) {
        return Ok(());
    }
    engine.update_bucket(bucket, change).await
}
