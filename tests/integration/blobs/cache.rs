//! What the cache spares the remote store, and that nothing on a cache drive can fail a read.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use stowd::blobs::cache::Cache;
use stowd::config::CacheSettings;
use tempfile::TempDir;

use super::mock::{Mock, listing};
use super::*;
use crate::harness::Stowd;
use crate::store::{ManualClock, files, new_folder};

const SIZE: usize = 3 * MIB + 10;
const DAY: i64 = 24 * 60 * 60;

fn open(folder: &Path, clock: Arc<ManualClock>) -> Arc<Cache> {
    let drives = vec![folder.join("a"), folder.join("b")];
    let settings = CacheSettings { drives, expiry: Duration::from_hours(48), max_use: 100, exclude: Vec::new() };
    Cache::open(&settings, clock).unwrap()
}

pub fn around_stowd() -> ((Stowd, Arc<TempDir>), Arc<dyn Blobs>) {
    let ((store, remote), folder) = (remote::in_stowd(), new_folder());
    let blobs = open(folder.path(), Arc::default()).around(remote);
    ((store, folder), blobs)
}

/// A cache in front of a store that has one blob.
struct Rig {
    body: Bytes,
    store: Mock,
    folder: Arc<TempDir>,
    clock: Arc<ManualClock>,
    cache: Arc<Cache>,
}

impl Rig {
    fn new() -> Self {
        let (body, folder, clock) = (Seeded::new(1).body(SIZE), new_folder(), Arc::<ManualClock>::default());
        let served = body.clone();
        let store = Mock::new(move |call| if call.is_listing() { listing(&[], "") } else { call.range_of(&served) });
        Self { cache: open(folder.path(), clock.clone()), body, store, folder, clock }
    }

    fn restart(&mut self) {
        self.cache = open(self.folder.path(), self.clock.clone());
    }

    fn blobs(&self) -> Arc<dyn Blobs> {
        self.cache.around(Arc::new(remote::s3(&self.store.endpoint)))
    }

    /// Checks a range, and returns what was fetched for it.
    async fn read(&self, range: Range<usize>) -> Vec<String> {
        assert!(read(&*self.blobs(), NAME, SIZE, range.clone()).await.unwrap() == self.body[range]);
        self.store.ranges()
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files = files(self.folder.path());
        files.sort_by_key(|file| file.file_name().unwrap().to_owned());
        files
    }
}

#[tokio::test]
async fn only_chunks_that_are_not_cached_are_fetched_also_after_a_restart() {
    let mut rig = Rig::new();
    assert_eq!(rig.read(MIB + 5..MIB + 9).await, ["0 1048576-2097151"]);
    assert_eq!(rig.read(0..SIZE).await, ["0 0-1048575", "0 2097152-3145737"]);
    rig.restart();
    assert!(rig.read(0..SIZE).await.is_empty());
}

#[tokio::test]
async fn chunk_expires_by_its_last_use_also_after_a_restart() {
    let mut rig = Rig::new();
    rig.read(0..SIZE).await;
    rig.clock.shift(DAY);
    rig.read(0..1).await;
    rig.restart();
    assert_eq!(rig.files().len(), 4);
    rig.clock.shift(DAY);
    rig.cache.tidy().await;
    assert_eq!(rig.files().len(), 1);
    assert_eq!(rig.read(0..SIZE).await, ["0 1048576-3145737"]);
}

#[tokio::test]
async fn rotten_chunk_is_replaced_when_distrusted_and_the_store_has_the_last_word() {
    let rig = Rig::new();
    rig.read(0..SIZE).await;
    fs::write(&rig.files()[1], vec![0; MIB]).unwrap();
    let mut reader = rig.blobs().open(NAME, SIZE as u64).await.unwrap();
    let (offset, expected) = (MIB as u64 - 4, &rig.body[MIB - 4..MIB + 4]);
    assert_ne!(*reader.read_at(offset, vec![0; 8].into()).await.unwrap(), *expected);
    assert!(reader.distrust());
    assert_eq!(*reader.read_at(offset, vec![0; 8].into()).await.unwrap(), *expected);
    assert!(!reader.distrust());
    assert_eq!(rig.store.ranges(), ["0 0-2097151"]);
    assert!(rig.read(0..SIZE).await.is_empty());
}

#[tokio::test]
async fn torn_and_vanished_chunks_are_fetched_again() {
    let rig = Rig::new();
    rig.read(0..SIZE).await;
    fs::write(&rig.files()[0], "torn").unwrap();
    fs::remove_file(&rig.files()[2]).unwrap();
    assert_eq!(rig.read(0..SIZE).await, ["0 0-1048575", "0 2097152-3145727"]);
    assert!(rig.read(0..SIZE).await.is_empty());
}

#[tokio::test]
async fn unusable_drives_fail_no_read_and_are_used_again_when_mended() {
    let mut rig = Rig::new();
    rig.read(0..SIZE).await;
    for drive in ["a", "b"].map(|name| rig.folder.path().join(name)) {
        fs::remove_dir_all(&drive).unwrap();
        fs::write(drive, "not a folder").unwrap();
    }
    assert!(!rig.read(0..SIZE).await.is_empty());
    rig.restart();
    assert_eq!(rig.read(0..SIZE).await, ["0 0-3145737"]);

    fs::remove_file(rig.folder.path().join("b")).unwrap();
    rig.cache.tidy().await;
    rig.read(0..SIZE).await;
    assert!(rig.read(0..SIZE).await.is_empty());
}

#[tokio::test]
async fn deletion_and_expiry_remove_only_the_caches_own_files() {
    let mut rig = Rig::new();
    rig.read(0..SIZE).await;
    let chunk = rig.files().remove(0);
    let outside = rig.folder.path().join("a").join(chunk.file_name().unwrap());
    let foreign = [outside, chunk.with_extension("chunk.bak"), chunk.with_file_name("notes.part")];
    for file in foreign.iter().chain([&chunk.with_extension("chunk.part")]) {
        fs::write(file, "text").unwrap();
    }
    rig.restart();
    rig.blobs().delete(vec![NAME]).await.unwrap();
    assert_eq!(rig.files(), foreign);
    rig.clock.shift(9000 * DAY);
    rig.cache.tidy().await;
    assert_eq!(rig.files(), foreign);
}
