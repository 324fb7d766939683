//! Rewrites a config file in the current version. Secrets and their references stay as written, and none is read.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::error::ConfigError;
use super::file::ConfigFile;
use super::upgrade::CURRENT;

pub struct Migration(ConfigFile);

impl Migration {
    pub fn read(file: &Path) -> Result<Self, ConfigError> {
        ConfigFile::read(file).map(Self)
    }

    /// What the new document leaves out.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    pub fn document(&self) -> String {
        format!("{:#}\n", self.0.document.to_json())
    }

    /// Replaces the file in one step, and returns where its old bytes now are. A current file is left alone.
    pub fn write(&self) -> io::Result<Option<PathBuf>> {
        if self.0.version == CURRENT {
            return Ok(None);
        }
        // A symbolic link stays one: the file behind it is replaced.
        let path = self.0.path.canonicalize()?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        let original = fs::metadata(&path)?;
        let backup = path.with_added_extension(format!("v{}.bak", self.0.version));
        let replacement = stage(folder, self.document().as_bytes(), &original)?;
        stage(folder, &fs::read(&path)?, &original)?.persist_noclobber(&backup).map_err(|failure| {
            io::Error::new(
                failure.error.kind(),
                format!("cannot make the backup {}: {}", backup.display(), failure.error),
            )
        })?;
        File::open(folder)?.sync_all()?;
        replacement.persist(&path)?;
        File::open(folder)?.sync_all()?;
        Ok(Some(backup))
    }
}

/// A durable temporary file with the original's owner and mode, so that exactly the same users can read its secrets.
fn stage(folder: &Path, content: &[u8], original: &Metadata) -> io::Result<NamedTempFile> {
    let mut staged = NamedTempFile::new_in(folder)?;
    staged.write_all(content)?;
    fchown(staged.as_file(), Some(original.uid()), Some(original.gid()))?;
    staged.as_file().set_permissions(original.permissions())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
