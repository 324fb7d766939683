//! A pool of drives inside the test's own process, and an index that is mirrored on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stowd::ambient::System;
use stowd::blobs::pool::{DriveSet, Expected};
use stowd::config::{MetaEngine, Parities};
use stowd::meta::embedded::Embedded;
use tempfile::TempDir;

use super::{files, new_folder};

pub async fn drive_set(folder: &Path, drives: usize, parity: u16) -> Arc<DriveSet> {
    let paths: Vec<PathBuf> = (1..=drives).map(|number| folder.join(number.to_string())).collect();
    let (parities, expected) = (
        Parities { standard: Some(parity), reduced: None },
        Expected { store: None, may_be_new: true, may_lack_drives: false },
    );
    DriveSet::open("default", &paths, parities, expected, Arc::new(System)).await.unwrap()
}

/// Starts again if the engine's own threads remove a file meanwhile.
pub fn copy_tree(from: &Path, to: &Path) {
    for file in files(from).into_iter().filter(|file| !file.ends_with("ballast")) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        if let Err(error) = fs::copy(file, copy) {
            assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
            fs::remove_dir_all(to).unwrap();
            return copy_tree(from, to);
        }
    }
}

/// Three mirrors on six drives. Nothing watches the drives, so the labels change only with the roster.
pub struct Mirrored {
    pub meta: Embedded,
    pub set: Arc<DriveSet>,
    pub folder: Arc<TempDir>,
}

impl Mirrored {
    pub async fn open(folder: Arc<TempDir>) -> Self {
        let set = drive_set(folder.path(), 6, 2).await;
        Self { meta: Embedded::open_mirrored(set.clone(), MetaEngine::Fjall).await.unwrap(), set, folder }
    }

    pub fn mirror_drives(&self) -> Vec<String> {
        self.set.state().roster.mirrors.iter().map(|mirror| mirror.drive.to_string()).collect()
    }

    /// The drives as a killed process would leave them, without the `lost` ones. No write may be under way.
    pub fn crash_image(&self, lost: &[String]) -> Arc<TempDir> {
        let image = new_folder();
        for drive in (1..=6).map(|number| number.to_string()).filter(|drive| !lost.contains(drive)) {
            copy_tree(&self.folder.path().join(&drive), &image.path().join(&drive));
            ["index", "blobs"]
                .iter()
                .for_each(|name| fs::create_dir_all(image.path().join(&drive).join(name)).unwrap());
        }
        image
    }
}
