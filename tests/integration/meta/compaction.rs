//! fjall's files: space comes back unasked, and damage stays local.

use std::fs;

use bytes::Bytes;
use stowd::config::MetaEngine::Fjall;
use stowd::meta::{Batch, Key};

use super::{Subject, commit};
use crate::store::{Seeded, Store, eventually, export, files};

fn key(table: char, number: u32) -> Key {
    format!("{table}{number:06}").into()
}

/// A store whose rows have left the journal for the tables, in three flushes whose keys interleave.
async fn filled(table: char, count: u32, size: usize) -> Store {
    let mut store = Store::new(Fjall);
    for first in 0..3 {
        let mut batch = Batch::default();
        (first..count).step_by(3).for_each(|number| batch.put_raw(key(table, number), None, body(number, size)));
        commit(store.meta(), batch).await;
        store = store.after_close();
    }
    store
}

fn body(number: u32, size: usize) -> Bytes {
    Seeded::new(number).body(size)
}

/// Without the journals, whose size is bounded.
fn stored_bytes(store: &Store) -> u64 {
    let files = files(&store.drive.index()).into_iter().filter(|file| file.extension().is_none_or(|end| end != "jnl"));
    files.filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum()
}

/// Deletes all rows but every `keep_every`th, and waits for the files to shrink to `percent` of their size.
async fn assert_shrinks(table: char, count: u32, size: usize, keep_every: u32, percent: u64) {
    let store = filled(table, count, size).await;
    let before = stored_bytes(&store);
    assert!(before >= u64::from(count) * size as u64);

    let mut batch = Batch::freeing_space();
    (0..count).filter(|number| number % keep_every != 0).for_each(|number| batch.delete(key(table, number)));
    commit(store.meta(), batch).await;
    eventually("the space comes back", || stored_bytes(&store) <= before * percent / 100).await;

    let rows = export(store.after_close().meta()).await.into_iter().map(|row| (row.key.to_vec(), row.value));
    assert!(rows.eq((0..count).step_by(keep_every as usize).map(|number| (key(table, number), body(number, size)))));
}

#[tokio::test]
async fn a_mass_deletion_is_compacted_away() {
    assert_shrinks('c', 10_000, 300, 100, 10).await;
}

#[tokio::test]
async fn deleted_inline_bodies_give_their_space_back() {
    // The file that holds the one survivor stays.
    assert_shrinks('d', 400, 60_000, 400, 20).await;
}

#[tokio::test]
async fn deleting_every_other_inline_body_gives_their_space_back() {
    // Four half-stale files of the twelve may stay.
    assert_shrinks('d', 800, 60_000, 2, 70).await;
}

#[tokio::test]
async fn a_flipped_bit_in_an_inline_body_costs_that_row_only() {
    const SIZE: usize = 4096;
    let folder = filled('d', 20, SIZE).await.close();
    let mut hits = 0;
    for file in files(&folder.path().join("index")) {
        let mut contents = fs::read(&file).unwrap();
        if let Some(at) = memchr::memmem::find(&contents, &body(7, SIZE)) {
            contents[at + SIZE / 2] ^= 1;
            fs::write(file, contents).unwrap();
            hits += 1;
        }
    }
    assert_eq!(hits, 1);

    let store = Store::open(&folder, Fjall).unwrap();
    for number in 0..20 {
        let value = store.meta().get(key('d', number)).await.map(|row| row.unwrap().value);
        assert_eq!(value.ok(), (number != 7).then(|| body(number, SIZE)));
    }
    let mut batch = Batch::freeing_space();
    batch.delete(key('d', 7));
    commit(store.meta(), batch).await;
    assert_eq!(store.meta().get(key('d', 7)).await.unwrap(), None);
}
