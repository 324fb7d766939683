//! The label says which store a drive belongs to, and how far its index is known to have come.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const FILE: &str = "label.json";

/// The version of the whole store: the drive's layout, the index's keys and the frames. New stores get this one.
/// Format 1 is the same without pools, further classes, compression and targets.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    pub store: Uuid,
    pub engine: String,
    /// A group that the index has committed. It may have committed later ones, but never fewer.
    pub group: u64,
}

impl Label {
    pub fn read(root: &Path) -> anyhow::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
            pool: Option<String>,
            index: Option<String>,
        }

        let path = root.join(FILE);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text
                .map_err(|error| super::with_remedy(error, root, &path))
                .with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged; remove it to have it written anew from the index", path.display());
        let Versioned { format, pool, index } = serde_json::from_slice(&text).with_context(damaged)?;
        if let (FORMAT, Some(pool)) = (format, pool) {
            bail!("{} is a drive of the pool {pool}; give --data a folder of its own", root.display());
        } else if let (FORMAT, Some(index)) = (format, index) {
            bail!(
                "the store in {} has its index on the drives of {index}; start with the config that lists them",
                root.display()
            );
        }
        ensure!(
            format <= FORMAT,
            "{} is a store of format {format}, and this stowd reads up to format {FORMAT}; use a newer stowd",
            root.display()
        );
        serde_json::from_slice(&text).map(Some).with_context(damaged)
    }

    pub fn write(&self, root: &Path) -> io::Result<()> {
        super::write_file(&root.join(FILE), &serde_json::to_vec_pretty(self)?)
    }
}

/// The label of a data folder whose store is on the drives of the default pool. With it, drives that are all
/// unmounted are not taken for new ones, and a start without the config makes no empty store.
#[derive(Serialize, Deserialize)]
pub struct Pointer {
    format: u32,
    pub store: Uuid,
    index: String,
    /// Set once `stowd migrate` has a verified copy on PostgreSQL: the [`GatewayLabel::folder`] that goes with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<i64>,
}

impl Pointer {
    /// `None` if the folder has no label, or another kind.
    pub fn read(root: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(root.join(FILE)).ok()?).ok()
    }

    pub fn write(root: &Path, store: Uuid, successor: Option<i64>) -> io::Result<()> {
        let pointer = Self { format: FORMAT, store, index: "pools.default".into(), successor };
        super::write_file(&root.join(FILE), &serde_json::to_vec_pretty(&pointer)?)
    }
}

/// The label of a gateway's data folder, whose store has its index on PostgreSQL. It reads as a [`Label`] too.
#[derive(Serialize, Deserialize)]
pub struct GatewayLabel {
    #[serde(flatten)]
    label: Label,
    /// Random. The database names by it the folder that holds blobs, if one does.
    pub folder: i64,
}

impl GatewayLabel {
    /// `None` if the folder has no label, or another kind.
    pub fn read(root: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(root.join(FILE)).ok()?).ok()
    }

    pub fn write(root: &Path, store: Uuid, folder: i64) -> io::Result<()> {
        let label = Label { format: FORMAT, store, engine: "postgres".into(), group: 0 };
        super::write_file(&root.join(FILE), &serde_json::to_vec_pretty(&Self { label, folder })?)
    }

    pub fn store(&self) -> Uuid {
        self.label.store
    }
}
