//! A local drive: a folder that holds a label, `index/` and `blobs/`, and that one process uses at a time.

mod denied;
mod files;
mod hints;
mod label;
mod space;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, bail};
use twox_hash::XxHash3_64;

pub use denied::with_remedy;
pub use files::{DriveBlobs, Folder, NewFile};
pub use hints::{read_cached, release_written};
pub use label::{FILE as LABEL_FILE, FORMAT, GatewayLabel, Label, Pointer};
pub use space::{Room, Space};

/// Exists from the start of formatting to its end, so that a half-made store is told from a damaged one.
const FORMATTING: &str = "formatting";

const MINIO_MARK: &str = ".minio.sys";

/// On a drive of a pool, the copies of what the server has generated.
pub const SECRETS: &str = "secrets";

pub struct Drive {
    /// Whether `blobs/` was there when the folder was taken.
    pub had_blobs: bool,
    root: PathBuf,
    space: Arc<Space>,
    _lock: File,
}

impl Drive {
    /// Takes the folder for this process, making it if need be.
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let shown = root.display();
        Self::refuse_minio_data(root)?;
        create_folder(root).with_context(|| format!("cannot make the data folder {shown}"))?;
        Self::lock(root)
    }

    pub fn refuse_minio_data(root: &Path) -> anyhow::Result<()> {
        if root.join(MINIO_MARK).exists() {
            bail!(
                "{} holds MinIO's data, which stowd cannot read in place; nothing was changed. Keep MinIO running, \
                 start stowd on empty folders, and copy everything with `stowd import http://OLD:9000 --apply`. \
                 docs/migration.md has the steps",
                root.display()
            );
        }
        Ok(())
    }

    /// Takes a folder that exists for this process.
    pub fn lock(root: &Path) -> anyhow::Result<Self> {
        let (shown, root) = (root.display(), std::path::absolute(root)?);
        let path = root.join("lock");
        let lock = File::options().create(true).append(true).open(&path);
        let lock = lock.map_err(|error| with_remedy(error, &root, &path));
        let lock = lock.with_context(|| format!("cannot write to the data folder {shown}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                had_blobs: root.join("blobs").exists(),
                space: Arc::new(Space::new(&root)?),
                root,
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => {
                bail!("{shown} is in use by another stowd process; stop that one, or give this one another folder")
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {shown}")),
        }
    }

    /// Whether a folder is absent, or has nothing of a store in it, be it stowd's or MinIO's.
    pub fn holds_nothing(root: &Path) -> io::Result<bool> {
        [label::FILE, "index", "blobs", SECRETS, MINIO_MARK]
            .iter()
            .try_fold(true, |none, name| Ok(none && !root.join(name).try_exists()?))
    }

    pub fn holds_no_files(&self) -> io::Result<bool> {
        self.make_folders()?;
        Ok(fs::read_dir(self.index())?.chain(fs::read_dir(self.root.join("blobs"))?).next().is_none())
    }

    pub fn make_folders(&self) -> io::Result<()> {
        create_folder(&self.index())?;
        create_folder(&self.root.join("blobs"))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The same from start to start, and different for a copy of the folder or a snapshot at another path.
    pub fn fingerprint(&self) -> io::Result<u64> {
        let (folder, path) = (self.root.metadata()?, self.root.canonicalize()?);
        let facts = format!(
            "{:?} {:?} {path:?}",
            folder.ino(),
            folder.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        );
        Ok(XxHash3_64::oneshot(facts.as_bytes()))
    }

    pub fn index(&self) -> PathBuf {
        self.root.join("index")
    }

    pub fn blobs(&self) -> DriveBlobs {
        DriveBlobs(self.files())
    }

    pub fn files(&self) -> Arc<Folder> {
        Folder::new(self.root.join("blobs"), self.space.clone())
    }

    pub fn space(&self) -> &Arc<Space> {
        &self.space
    }

    /// Whether no store was ever completed here.
    pub fn is_blank(&self) -> io::Result<bool> {
        let has = |name| self.root.join(name).try_exists();
        Ok(has(FORMATTING)? || !(has(label::FILE)? || has("index")? || has("blobs")?))
    }

    /// Lays out a blank drive. The store counts as made once `make_index` has returned its label.
    pub fn format<T>(&self, make_index: impl FnOnce() -> anyhow::Result<(Label, T)>) -> anyhow::Result<T> {
        let marker = self.root.join(FORMATTING);
        write_file(&marker, b"")?;
        if self.index().try_exists()? {
            fs::remove_dir_all(self.index())?;
        }
        self.make_folders()?;
        let (label, index) = make_index()?;
        label.write(&self.root)?;
        fs::remove_file(marker)?;
        sync(&self.root)?;
        Ok(index)
    }
}

/// `None` if there is no such file.
pub fn read_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// Replaces a small file atomically and durably. Only its owner can read it.
pub fn write_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(temporary, path)?;
    path.parent().map_or(Ok(()), sync)
}

/// Makes a folder and its missing parents durably, for their owner alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .map_err(|error| with_remedy(error, &path, &path))?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync)
}

/// Makes a file's contents, or a folder's entries, durable.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
