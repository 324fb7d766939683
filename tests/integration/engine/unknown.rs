//! A commit that ends `Unknown` loses nothing and leaks nothing, whatever became of it.

use stowd::engine::{Error, Worker};

use super::large;
use crate::store::{Fault, Rig, key, whole};

const FAULTS: [Fault; 3] = [Fault::Applied, Fault::Lost, Fault::Late];

#[tokio::test]
async fn a_put_leaves_the_old_object_or_the_new() {
    for fault in FAULTS {
        let mut rig = Rig::new().await;
        rig.put("key", &large(1)).await;
        let staged = rig.stage(whole(&large(2))).await.unwrap();
        rig.meta.spoil_next_commit(fault);
        assert!(matches!(rig.commit("key", staged).await, Err(Error::OutcomeUnknown)));

        // A late commit comes after the collector has revoked its blob, and so must fail.
        assert_eq!(rig.collect().await, 1, "{fault:?}");
        assert!(rig.get("key").await == Some(large(if fault == Fault::Applied { 2 } else { 1 })), "{fault:?}");
        rig.delete("key", None).await;
        rig.assert_collects_everything().await;
    }
}

#[tokio::test]
async fn a_completion_can_be_repeated() {
    for fault in FAULTS {
        let mut rig = Rig::new().await;
        let id = rig.start_upload("key").await;
        let part = rig.put_part("key", id, 1, b"part").await.unwrap();
        rig.meta.spoil_next_commit(fault);
        assert!(matches!(rig.complete("key", id, &[&part]).await, Err(Error::OutcomeUnknown)));
        assert_eq!(rig.collect().await, 1, "{fault:?}");

        rig.complete("key", id, &[&part]).await.unwrap();
        assert_eq!(rig.get("key").await.unwrap(), "part");
        rig.delete("key", None).await;
        rig.assert_collects_everything().await;
    }
}

#[tokio::test]
async fn a_copy_counts_its_share_only_if_it_exists() {
    for fault in FAULTS {
        let mut rig = Rig::new().await;
        rig.put("source", &large(1)).await;
        let source = rig.engine.open_object(&rig.bucket().await, &key("source"), None).await.unwrap();
        rig.meta.spoil_next_commit(fault);
        assert!(rig.engine.copy_object(source, rig.target("copy").await, None, None).await.is_err());
        rig.delete("source", None).await;

        let exists = fault == Fault::Applied;
        assert_eq!(rig.collect().await, usize::from(exists), "{fault:?}");
        assert!(rig.get("copy").await == exists.then(|| large(1)), "{fault:?}");
    }
}

#[tokio::test]
async fn the_collector_never_counts_a_release_twice() {
    for fault in FAULTS {
        let mut rig = Rig::new().await;
        rig.put("a", &large(1)).await;
        rig.copy("a", "b").await;
        rig.delete("a", None).await;
        rig.meta.spoil_next_commit(fault);
        assert!(matches!(rig.collector.step().await, Err(Error::OutcomeUnknown)));

        assert_eq!(rig.collect().await, 1, "{fault:?}");
        assert!(rig.get("b").await == Some(large(1)), "{fault:?}");
        rig.delete("b", None).await;
        rig.assert_collects_everything().await;
    }
}

#[tokio::test]
async fn a_reservation_that_fails_costs_one_upload_and_no_name_is_used_twice() {
    for fault in FAULTS {
        let mut rig = Rig::new().await;
        rig.meta.spoil_next_commit(fault);
        assert!(matches!(rig.stage(whole(&large(1))).await, Err(Error::Unavailable)));
        rig.put("a", &large(1)).await;
        rig.put("b", &large(2)).await;
        assert_eq!(rig.collect().await, 2, "{fault:?}");
        assert!(rig.get("a").await == Some(large(1)) && rig.get("b").await == Some(large(2)), "{fault:?}");
    }
}
