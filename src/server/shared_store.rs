//! Opens an index on PostgreSQL for a gateway, and ties the gateway's data folder to it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::ambient::Entropy;
use crate::blobs::drive::{Drive, GatewayLabel, Label, Pointer};
use crate::config::{DatabaseSettings, PoolSettings, StorageSettings};
use crate::meta::postgres::{Applicant, Postgres, Purpose};

pub async fn open(
    data: &Drive,
    database: &DatabaseSettings,
    storage: &StorageSettings,
    name: String,
    purpose: Purpose,
    entropy: Arc<dyn Entropy>,
) -> Result<Postgres> {
    let root = data.root();
    let label = GatewayLabel::read(root);
    if label.is_none() && (Pointer::read(root).is_some() || Label::read(root)?.is_some() || has_files(&data.index())?) {
        bail!(
            "{} holds a store with an index of its own; move that to PostgreSQL with stowd migrate, or give --data \
             an empty folder",
            root.display()
        );
    }
    let folder = label.as_ref().map_or_else(|| i64::from_be_bytes(entropy.bytes()), |label| label.folder);
    let applicant = applicant(data, storage, name, folder, purpose)?;
    // Before the store names this folder as its home, so that a crash between the two locks nobody out.
    let mark = |store| {
        let marked = GatewayLabel::write(root, store, folder).and_then(|()| data.make_folders());
        marked.with_context(|| format!("cannot write to {}", root.display()))
    };
    Postgres::open(database, label.map(|label| label.store()), applicant, entropy, mark).await
}

pub fn applicant(
    data: &Drive,
    storage: &StorageSettings,
    name: String,
    folder: i64,
    purpose: Purpose,
) -> Result<Applicant> {
    let has_blobs = storage.writes_to_data_folder() || has_files(&data.root().join("blobs"))?;
    Ok(Applicant {
        name,
        folder,
        locked_folder: folder ^ data.fingerprint()?.cast_signed(),
        has_blobs,
        is_alone: has_blobs || storage.pools.values().any(|pool| matches!(pool, PoolSettings::Drives(_))),
        accepts_lost_home: storage.accepts_lost_drives,
        purpose,
    })
}

pub fn has_files(folder: &Path) -> std::io::Result<bool> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        if !entry.file_type()?.is_dir() || has_files(&entry.path())? {
            return Ok(true);
        }
    }
    Ok(false)
}
