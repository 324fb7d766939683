//! Opens a stopped store for `stowd fsck`, with an engine that runs no worker.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::store::{self, Store};
use crate::ambient::{Clock, Entropy};
use crate::config::Settings;
use crate::engine::fsck::{Checked, Observer, Options};
use crate::meta::postgres::Purpose;

pub async fn fsck(
    data: &Path,
    settings: &Settings,
    options: Options,
    observer: &mut dyn Observer,
    clock: Arc<dyn Clock>,
    entropy: Arc<dyn Entropy>,
) -> Result<Checked> {
    let drive = store::existing_drive(data, settings)?;
    let store =
        Store::open(drive, settings, "stowd fsck".into(), Purpose::Check, clock.clone(), entropy.clone()).await?;
    let checked = store.engine(settings, clock, entropy).fsck(options, observer).await;
    store.index.close().await;
    Ok(checked?)
}
