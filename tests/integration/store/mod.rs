//! A store inside the test's own process, on a temporary drive.

mod ambient;
mod database;
mod faults;
mod pool;
mod rig;
mod tier;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use stowd::ambient::System;
use stowd::blobs::drive::Drive;
use stowd::config::MetaEngine;
use stowd::meta::embedded::Embedded;
use stowd::meta::{Meta, Row};
use tempfile::TempDir;
use tokio::sync::mpsc;

pub use self::ambient::{ManualClock, Seeded};
pub use self::database::{Shared, new_database};
pub use self::faults::Fault;
pub use self::pool::{Mirrored, copy_tree, drive_set};
pub use self::rig::{Rig, UPLOAD_EXPIRY, key, whole};

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it closes it cleanly.
pub struct Store {
    pub meta: Arc<Embedded>,
    pub drive: Drive,
    pub engine: MetaEngine,
    folder: Arc<TempDir>,
}

impl Store {
    pub fn new(engine: MetaEngine) -> Self {
        Self::open(&new_folder(), engine).unwrap()
    }

    pub fn open(folder: &Arc<TempDir>, engine: MetaEngine) -> anyhow::Result<Self> {
        let drive = Drive::open(folder.path())?;
        let meta = Arc::new(Embedded::open(&drive, engine, &System)?);
        Ok(Self { meta, drive, engine, folder: folder.clone() })
    }

    pub fn close(self) -> Arc<TempDir> {
        let folder = self.folder.clone();
        drop(self);
        wait_for_sled(folder.path());
        folder
    }

    /// The drive as a killed process would leave it. No write may be under way.
    pub fn crash_image(&self) -> Arc<TempDir> {
        let (root, image) = (self.drive.root(), new_folder());
        for file in [files(&self.drive.index()), files(&root.join("blobs")), vec![root.join("label.json")]].concat() {
            let copy = image.path().join(file.strip_prefix(root).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        image
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // On another thread, because this one may be inside a runtime.
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(self.meta.close()))));
    }
}

/// sled's own threads can hold its lock for a moment after it is dropped.
pub fn wait_for_sled(root: &Path) {
    if let Ok(file) = File::open(root.join("index/sled/db")) {
        file.lock().unwrap();
    }
}

pub fn new_folder() -> Arc<TempDir> {
    Arc::new(TempDir::new().unwrap())
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Every file in or below `folder`.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

pub async fn export(meta: &dyn Meta) -> Vec<Row> {
    let (sender, mut receiver) = mpsc::channel(16);
    let rows = async {
        let mut rows = Vec::new();
        while receiver.recv_many(&mut rows, 16).await > 0 {}
        rows
    };
    let (exported, rows) = tokio::join!(meta.export(sender), rows);
    exported.unwrap();
    rows
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Runs `property` on the same generated values every time, and shrinks one that makes it panic.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
