//! The master key that the server makes for itself when the config gives no default.
//!
//! Its file is durable before the key is used, readable by its owner alone, and never replaced. The second line is a
//! digest of the first, since a damaged key would look like any other.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::ambient::Entropy;
use crate::config::MasterKey;

pub const NAME: &str = "stowd-generated";
pub const FILE: &str = "master.key";

pub fn read(data: &Path) -> Result<Option<MasterKey>> {
    let path = data.join(FILE);
    let shown = path.display();
    let bytes = match fs::read(&path) {
        // A link to a volume that is not mounted is not an absent key.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read the master key {shown}"))?,
    };
    let damaged = || format!("the master key {shown} is damaged; restore it, since no other key opens its objects");
    parse(&String::from_utf8_lossy(&bytes)).with_context(damaged).map(Some)
}

pub fn create(data: &Path, entropy: &dyn Entropy) -> Result<MasterKey> {
    let path = data.join(FILE);
    let key = BASE64_STANDARD.encode(entropy.bytes::<32>());
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(data)?;
        file.write_all(format!("{key}\n{}\n", digest(&key)).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)?;
        File::open(data)?.sync_all()
    };
    write().with_context(|| format!("cannot write the master key {}", path.display()))?;
    tracing::info!(file = %path.display(), "generated a master key; encrypted objects are lost without it");
    read(data)?.context("the new master key has disappeared")
}

fn parse(text: &str) -> Option<MasterKey> {
    let mut lines = text.lines();
    let key = lines.next()?;
    MasterKey::from_base64(key).filter(|_| lines.next() == Some(&digest(key)))
}

fn digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}
