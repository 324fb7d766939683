//! Space comes back, and never while something still needs it.

use futures_util::{StreamExt, TryStreamExt, stream};
use stowd::engine::records::{Event, Versioning};
use stowd::engine::{Algorithm, Error, PartNumber, UploadExpiry, VersionId, Worker, WriteCondition};
use stowd::limits::NAMES_PER_RESERVATION;
use stowd::meta::postgres::Member;

use super::{large, long};
use crate::store::{Rig, UPLOAD_EXPIRY, eventually, key, whole};

#[tokio::test]
async fn overwritten_and_deleted_objects_leave_nothing() {
    let mut rig = Rig::new().await;
    for (body, blobs) in [(large(1), 1), (large(2), 1), ("inline".into(), 0), ("".into(), 0), (large(3), 1)] {
        rig.put("key", &body).await;
        assert_eq!(rig.collect().await, blobs);
        assert_eq!(rig.get("key").await, Some(body));
    }
    rig.delete("key", None).await;
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn an_aborted_upload_leaves_nothing_and_takes_no_more_parts() {
    let mut rig = Rig::new().await;
    let id = rig.start_upload("key").await;
    rig.put_part("key", id, 1, b"one").await.unwrap();
    let bucket = rig.bucket().await;
    let find = async || rig.engine.upload(&bucket, &key("key"), id).await.unwrap();
    let (upload, staged) = (find().await, rig.stage(whole(&large(1))).await.unwrap());

    rig.engine.abort_upload(&find().await).await.unwrap();
    let late = rig.engine.put_part(bucket, &upload, PartNumber::parse("2").unwrap(), staged, None).await;
    assert!(matches!(late, Err(Error::NoSuchUpload)));
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn replaced_and_unused_parts_go_and_the_used_one_stays() {
    let mut rig = Rig::new().await;
    let id = rig.start_upload("key").await;
    rig.put_part("key", id, 1, b"unused").await.unwrap();
    rig.put_part("key", id, 2, b"replaced").await.unwrap();
    let used = rig.put_part("key", id, 2, b"used").await.unwrap();
    assert_eq!(rig.collect().await, 2);

    rig.complete("key", id, &[&used]).await.unwrap();
    assert_eq!(rig.collect().await, 1);
    assert_eq!(rig.get("key").await.unwrap(), "used");
    rig.delete("key", None).await;
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn an_upload_expires_at_its_age_and_not_before() {
    let mut rig = Rig::new().await;
    let mut expiry = UploadExpiry::new(rig.engine.clone());
    for _ in 0..2 {
        let id = rig.start_upload("key").await;
        rig.put_part("key", id, 1, b"part").await.unwrap();
        rig.clock.shift(100);
    }
    for (seconds, blobs) in [(i64::from(UPLOAD_EXPIRY) - 201, 2), (2, 1), (100, 0)] {
        rig.clock.shift(seconds);
        while expiry.step().await.unwrap() {}
        assert_eq!(rig.collect().await, blobs);
    }
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn a_deleted_buckets_uploads_go_and_those_of_its_namesake_stay() {
    let mut rig = Rig::new().await;
    let old = rig.start_upload("key").await;
    rig.put_part("key", old, 1, b"old").await.unwrap();
    rig.engine.delete_bucket(rig.bucket().await).await.unwrap();
    rig.create_bucket().await;
    let new = rig.start_upload("key").await;
    rig.put_part("key", new, 1, b"new").await.unwrap();
    assert_eq!(rig.collect().await, 1);

    rig.engine.delete_bucket(rig.bucket().await).await.unwrap();
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn uploads_that_are_cut_short_cancelled_dropped_or_refused_leave_only_the_old_object() {
    let mut rig = Rig::new().await;
    rig.put("key", b"old").await;

    let cut_before_its_blob = whole(&large(1)).chain(stream::iter([Err(Error::Unavailable)]));
    assert!(matches!(rig.stage(cut_before_its_blob).await, Err(Error::Unavailable)));
    assert_eq!(rig.collect().await, 0);

    let cut = async {
        eventually("the blob is begun", || !rig.blobs().is_empty()).await;
        Err(Error::Unavailable)
    };
    let cut_short = whole(&long(1)).chain(stream::once(cut));
    assert!(matches!(rig.stage(cut_short).await, Err(Error::Unavailable)));
    assert_eq!(rig.collect().await, 0);

    tokio::select! {
        _ = rig.stage(whole(&large(2)).chain(stream::pending())) => panic!("a body without an end was staged"),
        () = eventually("bytes are written", || rig.blobs().iter().any(|blob| blob.metadata().unwrap().len() > 0)) => {}
    }
    drop(rig.stage(whole(&large(3))).await.unwrap());

    let (mut target, staged) = (rig.target("key").await, rig.stage(whole(&large(4))).await.unwrap());
    target.condition = WriteCondition::Absent;
    let refused = rig.engine.put_object(target, staged, Algorithm::DEFAULT, Event::Put).await;
    assert!(matches!(refused, Err(Error::PreconditionFailed(_))));

    assert_eq!((rig.blobs().len(), rig.collect().await), (3, 0));
    assert_eq!(rig.get("key").await.unwrap(), "old");
    rig.delete("key", None).await;
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn reservations_of_a_crashed_process_are_swept_and_those_in_use_are_not() {
    let crashed = Rig::new().await;
    crashed.put("committed", &large(1)).await;
    let _uncommitted = crashed.stage(whole(&large(2))).await.unwrap();

    let mut rig = crashed.after_crash();
    let staged = rig.stage(whole(&large(3))).await.unwrap();
    assert_eq!((rig.blobs().len(), rig.collect().await), (3, 2));
    assert_eq!(rig.tables().await.matches('r').count() as u64, NAMES_PER_RESERVATION);
    rig.commit("staged", staged).await.unwrap();
    assert!(rig.get("committed").await == Some(large(1)) && rig.get("staged").await == Some(large(3)));
}

#[tokio::test]
async fn names_in_stock_are_given_up_after_a_lapse_and_those_in_use_are_not() {
    let mut rig = Rig::new().await;
    let staged = rig.stage(whole(&large(1))).await.unwrap();
    rig.engine.lapse();
    rig.put("after", &large(2)).await;
    rig.commit("before", staged).await.unwrap();

    assert_eq!(rig.collect().await, 2);
    // The second write took the first name of a new stock, and nothing is left of the old one.
    assert_eq!(rig.tables().await.matches('r').count() as u64, NAMES_PER_RESERVATION - 1);
    assert!(rig.get("before").await == Some(large(1)) && rig.get("after").await == Some(large(2)));
}

#[tokio::test]
async fn a_shared_manifest_is_freed_with_its_last_version() {
    let mut rig = Rig::new().await;
    rig.put("a", &large(1)).await;
    for (from, to) in [("a", "b"), ("b", "b"), ("b", "c"), ("a", "c")] {
        rig.copy(from, to).await;
    }
    rig.delete("a", None).await;
    assert_eq!(rig.collect().await, 1);

    // A restart must not count the releases again.
    let mut rig = rig.after_crash();
    rig.delete("b", None).await;
    rig.set_versioning(Versioning::Enabled).await;
    let last = rig.copy("c", "c").await;
    rig.delete("c", Some(VersionId::Null)).await;
    assert_eq!(rig.collect().await, 1);
    assert!(rig.get("c").await == Some(large(1)));

    rig.delete("c", Some(last.id)).await;
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn a_copy_whose_source_is_deleted_under_it_gets_bytes_of_its_own() {
    let mut rig = Rig::new().await;
    rig.put("source", &large(1)).await;
    let source = rig.engine.open_object(&rig.bucket().await, &key("source"), None).await.unwrap();
    rig.delete("source", None).await;
    rig.collect().await;

    rig.engine.copy_object(source, rig.target("copy").await, None, None).await.unwrap();
    assert_eq!((rig.blobs().len(), rig.collect().await), (2, 1));
    assert!(rig.get("copy").await == Some(large(1)));
}

#[tokio::test]
async fn a_download_outlives_deletion_and_collection_but_not_a_restart() {
    let mut rig = Rig::new().await;
    let (id, first) = (rig.start_upload("key").await, rig.entropy.body(5 << 20));
    let parts = [rig.put_part("key", id, 1, &first).await.unwrap(), rig.put_part("key", id, 2, b"end").await.unwrap()];
    let size = rig.complete("key", id, &parts.each_ref()).await.unwrap().size;

    let object = rig.engine.open_object(&rig.bucket().await, &key("key"), None).await.unwrap();
    let download = rig.engine.read(&object, 0..size).await.unwrap();
    drop(object);
    rig.delete("key", None).await;
    assert_eq!(rig.collect().await, 2);

    rig.after_crash().assert_collects_everything().await;
    assert!(download.try_collect::<Vec<_>>().await.unwrap().concat() == [&first[..], b"end"].concat());
    rig.assert_collects_everything().await;
}
