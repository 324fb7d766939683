//! What a backup keeps from being collected, and for how long.

use std::time::Duration;

use stowd::engine::settings::StorageClass::{Glacier, Standard};
use stowd::engine::{Time, load_backup};
use stowd::meta::backup::Reader;
use tempfile::NamedTempFile;

use super::large;
use crate::store::{Fault, Rig};

const DAY: u32 = 24 * 60 * 60;

async fn back_up(rig: &Rig, days: u32) -> stowd::engine::Result<()> {
    let backup = rig.engine.begin_backup(Duration::from_secs((days * DAY).into())).await?;
    backup.write_to(Vec::new()).await.map(drop)
}

#[tokio::test]
async fn a_blob_stays_until_the_last_backup_that_has_it_runs_out_though_later_ones_follow() {
    for class in [Standard, Glacier] {
        let mut rig = Rig::tiered().await;
        rig.put_in(class, "a", &large(1)).await;
        for days in [3, 1] {
            back_up(&rig, days).await.unwrap();
        }
        rig.delete("a", None).await;
        for left in [1, 1, 1, 0] {
            assert_eq!((rig.collect().await, rig.fsck().await), (left, vec![]), "{class:?}");
            rig.clock.shift(DAY.into());
            back_up(&rig, 7).await.unwrap();
            rig = rig.restarted();
        }
    }
}

#[tokio::test]
async fn what_is_written_after_a_backup_is_not_held() {
    let mut rig = Rig::new().await;
    back_up(&rig, 1).await.unwrap();
    for _ in 0..2 {
        rig.put("a", &large(1)).await;
        rig.delete("a", None).await;
        assert_eq!(rig.collect().await, 0);
        rig = rig.restarted();
    }
}

#[tokio::test]
async fn a_release_frees_what_no_other_backup_holds() {
    let mut rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    for days in [1, 2] {
        back_up(&rig, days).await.unwrap();
        rig.clock.shift(1);
    }
    rig.delete("a", None).await;
    assert_eq!(rig.collect().await, 1);
    for (hold, left) in rig.engine.holds().await.unwrap().iter().rev().zip([1, 0]) {
        assert!(rig.engine.release_hold(hold.id).await.unwrap());
        assert_eq!(rig.collect().await, left);
    }
}

#[tokio::test]
async fn a_release_frees_what_was_deleted_before_the_next_backup() {
    let mut rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    back_up(&rig, 7).await.unwrap();
    rig.delete("a", None).await;
    assert_eq!(rig.collect().await, 1);
    rig.clock.shift(1);
    back_up(&rig, 7).await.unwrap();
    assert!(rig.engine.release_hold(rig.engine.holds().await.unwrap()[0].id).await.unwrap());
    assert_eq!(rig.collect().await, 0);
}

#[tokio::test]
async fn a_deletion_that_a_restored_backup_had_put_off_waits_for_the_backups_beside_it() {
    let mut rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    back_up(&rig, 1).await.unwrap();
    rig.delete("a", None).await;
    assert_eq!(rig.collect().await, 1);
    let backup = rig.engine.begin_backup(Duration::from_secs(1)).await.unwrap();
    let (_, file) = backup.write_to(NamedTempFile::new().unwrap()).await.unwrap();

    let needed_until = Time(rig.engine.now().0 + 2000 * i64::from(DAY));
    load_backup(Reader::open(file.path()).unwrap(), needed_until, &*rig.meta, &|| {}).await.unwrap();
    for left in [1, 0] {
        rig.clock.shift(DAY.into());
        rig = rig.restarted();
        assert_eq!(rig.collect().await, left);
    }
}

#[tokio::test]
async fn a_backup_that_fails_or_outlasts_its_hold_holds_nothing() {
    let rig = Rig::new().await;
    let backup = rig.engine.begin_backup(Duration::from_secs(1)).await.unwrap();
    rig.clock.shift(1);
    assert!(backup.write_to(Vec::new()).await.unwrap_err().to_string().contains("ran out"));
    for step in 2..5 {
        rig.steps.fail(step, Fault::Io);
        assert!(back_up(&rig, 1).await.is_err());
        assert_eq!(rig.engine.holds().await.unwrap(), []);
    }
}
