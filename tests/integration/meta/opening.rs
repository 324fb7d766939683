//! Drives that an embedded index refuses to start on, and those that it mends.

use std::fs;
use std::sync::Arc;

use stowd::blobs::drive::{FORMAT, Label};
use stowd::config::MetaEngine::{self, Fjall, Sled};
use stowd::meta::{Meta, MetaError};
use tempfile::TempDir;

use super::{bytes, commit, puts, value};
use crate::store::{Store, eventually, export, files, new_folder, wait_for_sled};

const ENGINES: [MetaEngine; 2] = [Fjall, Sled];

/// A closed store with one row.
async fn used(engine: MetaEngine) -> Arc<TempDir> {
    let store = Store::new(engine);
    commit(&*store.meta, puts(&[("a", "kept")])).await;
    store.close()
}

fn assert_refused(folder: &Arc<TempDir>, engine: MetaEngine, words: &str) {
    let message = format!("{:#}", Store::open(folder, engine).err().expect("the drive was accepted"));
    assert!(message.contains(words) && message.contains(folder.path().to_str().unwrap()), "{message}");
    wait_for_sled(folder.path());
}

fn label(folder: &TempDir) -> Label {
    Label::read(folder.path()).unwrap().unwrap()
}

#[tokio::test]
async fn a_second_opener_is_refused_until_the_first_is_gone() {
    let folder = new_folder();
    let first = Store::open(&folder, Fjall).unwrap();
    assert_refused(&folder, Fjall, "in use by another stowd process");
    commit(&*first.meta, puts(&[("a", "kept")])).await;
    assert_eq!(value(&*Store::open(&first.close(), Fjall).unwrap().meta, "a").await, Some(bytes("kept")));
}

#[tokio::test]
async fn a_foreign_label_is_refused() {
    for engine in ENGINES {
        let folder = used(engine).await;
        Label { store: uuid::Uuid::max(), ..label(&folder) }.write(folder.path()).unwrap();
        assert_refused(&folder, engine, "but the index belongs to store");
    }
}

#[tokio::test]
async fn a_missing_index_is_refused_and_not_made_anew() {
    for engine in ENGINES {
        let folder = used(engine).await;
        fs::remove_dir_all(folder.path().join("index")).unwrap();
        assert_refused(&folder, engine, "the index is missing");
        fs::remove_file(folder.path().join("label.json")).unwrap();
        assert_refused(&folder, engine, "the index is missing");
        assert!(files(&folder.path().join("index")).is_empty());
    }
}

#[tokio::test]
async fn an_index_behind_its_label_is_refused() {
    for engine in ENGINES {
        let store = Store::new(engine);
        let stale = store.crash_image();
        commit(&*store.meta, puts(&[("a", "acknowledged")])).await;
        label(&store.close()).write(stale.path()).unwrap();
        assert_refused(&stale, engine, "is behind its label");
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let folder = used(Fjall).await;
    fs::write(folder.path().join("label.json"), format!(r#"{{"format": {}}}"#, FORMAT + 1)).unwrap();
    assert_refused(&folder, Fjall, "use a newer stowd");
}

#[tokio::test]
async fn the_other_engine_is_refused_and_harms_nothing() {
    for (engine, other, advice) in [(Fjall, Sled, r#"engine to "fjall""#), (Sled, Fjall, r#"engine to "sled""#)] {
        let folder = used(engine).await;
        assert_refused(&folder, other, advice);
        assert_eq!(value(&*Store::open(&folder, engine).unwrap().meta, "a").await, Some(bytes("kept")));
    }
}

#[tokio::test]
async fn a_damaged_label_is_refused_and_a_removed_one_is_written_again() {
    let folder = used(Fjall).await;
    let (before, path) = (label(&folder), folder.path().join("label.json"));
    fs::write(&path, "{").unwrap();
    assert_refused(&folder, Fjall, "is damaged; remove it");
    fs::remove_file(&path).unwrap();
    let _store = Store::open(&folder, Fjall).unwrap();
    eventually("the label is back", || path.exists()).await;
    assert_eq!(label(&folder), before);
}

#[tokio::test]
async fn interrupted_formatting_starts_again() {
    for engine in ENGINES {
        let folder = new_folder();
        let drive = stowd::blobs::drive::Drive::open(folder.path()).unwrap();
        let interrupted = drive.format::<()>(|| {
            for file in ["fjall/version", "sled/conf"].map(|file| drive.index().join(file)) {
                fs::create_dir(file.parent().unwrap())?;
                fs::write(file, "half")?;
            }
            anyhow::bail!("the power is gone")
        });
        assert_eq!(interrupted.unwrap_err().to_string(), "the power is gone");
        drop(drive);

        let store = Store::open(&folder, engine).unwrap();
        assert_eq!(export(&*store.meta).await, []);
        assert!(!store.drive.is_blank().unwrap());
    }
}

#[tokio::test]
async fn a_closed_index_refuses_writes_and_still_reads() {
    for engine in ENGINES {
        let store = Store::new(engine);
        commit(&*store.meta, puts(&[("a", "kept")])).await;
        store.meta.close().await;
        assert!(matches!(store.meta.commit(puts(&[("a", "late")])).await, Err(MetaError::Closed)));
        assert_eq!(value(&*store.meta, "a").await, Some(bytes("kept")));
    }
}
