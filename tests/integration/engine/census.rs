//! The counters of what holds space, in a store that has rows from before they were kept.

use stowd::config::MetaEngine;
use stowd::engine::records::Versioning;
use stowd::engine::{Census, Worker};
use stowd::meta::{Batch, COUNTED, Meta};

use crate::store::{Fault, Rig, export};

async fn held(rig: &Rig) -> Vec<Option<(u64, u64)>> {
    rig.engine.held().await.unwrap().iter().map(|held| held.count.zip(held.bytes)).collect()
}

async fn log(rig: &Rig) -> Option<(u64, u64)> {
    let entries = rig.meta.read_log(None, 10_000).await.unwrap();
    Some((entries.len() as u64, entries.iter().map(|entry| entry.value.len() as u64).sum()))
}

/// Three versions of 1, 20 and 300 bytes, a deleted object of 4,000, and an upload with a part of 50,000.
async fn uncounted(engine: MetaEngine) -> Rig {
    let rig = Rig::on(engine).await;
    rig.set_versioning(Versioning::Enabled).await;
    for (key, size) in [("a", 1), ("a", 20), ("a", 300), ("b", 4000)] {
        rig.put(key, &vec![0; size]).await;
    }
    rig.delete("b", None).await;
    rig.put_part("c", rig.start_upload("c").await, 1, &[0; 50_000]).await.unwrap();
    let mut batch = Batch::default();
    let rows = export(&*rig.meta).await.into_iter().filter(|row| row.key.starts_with(COUNTED));
    rows.for_each(|row| batch.delete(row.key.to_vec()));
    rig.meta.commit(batch).await.unwrap();
    rig
}

#[tokio::test]
async fn old_rows_and_writes_during_the_census_count_once() {
    for engine in [MetaEngine::Fjall, MetaEngine::Sled] {
        let rig = uncounted(engine).await;
        assert_eq!(held(&rig).await, [None; 5]);
        let writes = async {
            for _ in 0..20 {
                rig.put("d", &[0; 2]).await;
            }
        };
        let mut census = Census(rig.engine.clone());
        tokio::join!(census.step(), writes).0.unwrap();
        let expected = [Some((2, 302)), Some((22, 4059)), Some((1, 0)), Some((1, 50_000)), log(&rig).await];
        assert_eq!(held(&rig).await, expected);
    }
}

#[tokio::test]
async fn a_census_that_fails_or_is_repeated_counts_nothing_twice() {
    let rig = uncounted(MetaEngine::Fjall).await;
    rig.meta.spoil_next_commit(Fault::Lost);
    assert!(Census(rig.engine.clone()).step().await.is_err());
    let rig = rig.after_crash();
    assert_eq!(held(&rig).await, [None; 5]);
    for _ in 0..2 {
        let (mut first, mut second) = (Census(rig.engine.clone()), Census(rig.engine.clone()));
        tokio::try_join!(first.step(), second.step()).unwrap();
        let expected = [Some((1, 300)), Some((3, 4021)), Some((1, 0)), Some((1, 50_000)), log(&rig).await];
        assert_eq!(held(&rig).await, expected);
        rig.engine.recount().await.unwrap();
    }
}
