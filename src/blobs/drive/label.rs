//! The label says which store a drive belongs to, and how far its index is known to have come.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) const FILE: &str = "label.json";

/// The version of the whole store: the drive's layout, the index's keys and the frames.
pub const FORMAT: u32 = 1;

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
        }

        let path = root.join(FILE);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged; remove it to have it written anew from the index", path.display());
        let Versioned { format } = serde_json::from_slice(&text).with_context(damaged)?;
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
