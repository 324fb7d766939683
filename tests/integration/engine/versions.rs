//! The order of versions, and the counters that follow them.

use futures_util::future::join_all;
use stowd::engine::records::Event;
use stowd::engine::records::Versioning;
use stowd::engine::{Algorithm, Error, Usage, VersionId, WriteCondition};

use super::large;
use crate::store::{Rig, whole};

/// A versioned key, and a new process whose clock is an hour behind the key's one version.
async fn behind_its_key() -> Rig {
    let rig = Rig::new().await;
    rig.set_versioning(Versioning::Enabled).await;
    rig.put("key", b"first").await;
    rig.clock.shift(-3600);
    rig.after_crash()
}

#[tokio::test]
async fn a_clock_that_goes_backwards_buries_no_write() {
    let rig = behind_its_key().await;
    rig.put("key", b"second").await;
    rig.clock.shift(-3600);
    let third = rig.put("key", b"third").await;
    assert_eq!(rig.get("key").await.unwrap(), "third");
    rig.delete("key", Some(third.id)).await;
    assert_eq!(rig.get("key").await.unwrap(), "second");
}

#[tokio::test]
async fn a_repeated_delete_takes_no_later_version_while_the_clock_is_behind() {
    for restarts in [false, true] {
        let rig = behind_its_key().await;
        let deleted = rig.put("key", b"second").await;
        rig.delete("key", Some(deleted.id)).await;
        let rig = if restarts { rig.restarted() } else { rig };
        rig.put("key", b"third").await;
        rig.delete("key", Some(deleted.id)).await;
        assert_eq!(rig.get("key").await.unwrap(), "third", "restarts: {restarts}");
    }
}

#[tokio::test]
async fn usage_counts_every_version_that_is_an_object() {
    let rig = Rig::new().await;
    let expect = async |objects, bytes| {
        assert_eq!(rig.engine.usage(&rig.bucket().await).await.unwrap(), Usage { objects, bytes });
    };
    rig.put("a", b"12345").await;
    rig.put("a", b"123").await;
    expect(1, 3).await;
    rig.put("b", &large(1)).await;
    rig.copy("b", "c").await;
    expect(3, 300_003).await;

    rig.set_versioning(Versioning::Enabled).await;
    let id = rig.start_upload("a").await;
    let part = rig.put_part("a", id, 1, b"1234").await.unwrap();
    rig.delete("b", None).await;
    expect(3, 300_003).await;
    rig.complete("a", id, &[&part]).await.unwrap();
    expect(4, 300_007).await;
    rig.delete("b", Some(VersionId::Null)).await;
    expect(3, 150_007).await;
}

#[tokio::test]
async fn of_racing_creations_exactly_one_wins() {
    let rig = Rig::new().await;
    let outcomes = join_all((0..8).map(async |n| {
        let (mut target, staged) = (rig.target("key").await, rig.stage(whole(&[n])).await.unwrap());
        target.condition = WriteCondition::Absent;
        rig.engine.put_object(target, staged, Algorithm::DEFAULT, Event::Put).await.map(|_| n)
    }));
    let winners: Vec<u8> = outcomes.await.into_iter().flatten().collect();
    assert_eq!(rig.get("key").await.unwrap(), winners);
}

#[tokio::test]
async fn a_write_follows_what_became_of_its_bucket_while_it_streamed() {
    let mut rig = Rig::new().await;
    let put = async |target| {
        rig.engine.put_object(target, rig.stage(whole(&large(1))).await.unwrap(), Algorithm::DEFAULT, Event::Put).await
    };
    let before_deletion = rig.target("key").await;
    rig.engine.delete_bucket(rig.bucket().await).await.unwrap();
    rig.create_bucket().await;
    assert!(matches!(put(before_deletion).await, Err(Error::NoSuchBucket)));

    rig.put("key", b"old").await;
    let before_versioning = rig.target("key").await;
    rig.set_versioning(Versioning::Enabled).await;
    assert_ne!(put(before_versioning).await.unwrap().id, VersionId::Null);
    assert_eq!(rig.read("key", Some(VersionId::Null), None).await.unwrap(), b"old");
    assert_eq!(rig.collect().await, 1);
}
