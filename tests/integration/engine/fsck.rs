//! What fsck makes of an index that has lost rows or counts, which no command can bring about.

use stowd::engine::fsck::Options;
use stowd::meta::{Batch, Meta};

use super::large;
use crate::store::{Rig, export};

/// Deletes the rows of these tables.
async fn lose(rig: &Rig, tables: &[u8]) {
    let mut batch = Batch::default();
    let rows = export(&*rig.meta).await;
    rows.iter().filter(|row| tables.contains(&row.key[0])).for_each(|row| batch.delete(row.key.to_vec()));
    rig.meta.commit(batch).await.unwrap();
}

async fn mend(rig: &Rig) -> Vec<String> {
    let mut found = Vec::new();
    rig.engine.fsck(Options { mends: true, ..Options::default() }, &mut found).await.unwrap();
    found.iter().map(|it| format!("{:?} {}", it.kind, it.is_mended)).collect()
}

#[tokio::test]
async fn a_share_that_is_not_counted_is_found_before_it_costs_the_copy() {
    let mut rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    rig.copy("a", "b").await;
    lose(&rig, b"s").await;
    rig.delete("a", None).await;
    assert_eq!(mend(&rig).await, ["Miscounted true"]);
    assert_eq!((rig.collect().await, rig.fsck().await), (1, vec![]));
    assert!(rig.get("b").await == Some(large(1)));
}

#[tokio::test]
async fn what_a_lost_version_leaves_is_deleted_and_uncounted() {
    let mut rig = Rig::pooled().await;
    rig.put("a", &large(1)).await;
    rig.put("small", b"inline").await;
    lose(&rig, b"c").await;
    assert_eq!(rig.fsck().await.len(), 4);
    assert_eq!(mend(&rig).await, ["Miscounted true", "Miscounted true", "Stray true", "Stray true"]);
    assert_eq!(rig.fsck().await, [""; 0]);
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn no_bytes_are_deleted_while_a_manifest_is_lost() {
    let rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    lose(&rig, b"d").await;
    assert_eq!(mend(&rig).await, ["Damaged false", "Stray false"]);
    assert_eq!(rig.blobs().len(), 1);
}
