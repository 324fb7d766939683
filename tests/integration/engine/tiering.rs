//! Transitions between storage classes: when they are due, and what pools, races and crashes do to them.

use std::fs;

use futures_util::{StreamExt, stream};
use stowd::engine::records::{Summary, Versioning};
use stowd::engine::settings::StorageClass::{self, *};
use stowd::engine::settings::{LockConfig, Mode, Period};
use stowd::engine::{Error, Intake, Stowage, Tags, TransitionWorker, VersionId, Worker};

use super::large;
use super::lifecycle::{after_days, amend, set_rule, set_rules};
use crate::store::{Fault, Rig, key, whole};

/// Is due at once, for objects of any size.
fn at_once(prefix: &str, class: StorageClass) -> String {
    let filter = format!(r#"{{"And": {{"Prefix": "{prefix}", "ObjectSizeLessThan": 999999999}}}}"#);
    format!(r#""Filter": {filter}, "Transitions": [{{"Date": "2001-01-01", "StorageClass": "{class}"}}]"#)
}

async fn drain(mover: &mut TransitionWorker) {
    while mover.step().await.unwrap() {}
}

async fn moved_after_days(rig: &Rig, days: i64) {
    after_days(rig, days).await;
    drain(&mut TransitionWorker::new(rig.engine.clone())).await;
}

async fn summary(rig: &Rig, name: &str, id: Option<VersionId>) -> Summary {
    rig.engine.look_at_object(&rig.bucket().await, &key(name), id).await.unwrap().version().summary.clone()
}

async fn class(rig: &Rig, name: &str) -> StorageClass {
    summary(rig, name, None).await.class
}

async fn usage(rig: &Rig) -> Vec<String> {
    let usage = rig.engine.class_usage().await.unwrap();
    usage.iter().map(|(class, usage)| format!("{class} {} {}", usage.objects, usage.bytes)).collect()
}

/// Returns once the copy of the object `a` in the cold pool is durable, and not yet committed.
async fn held_move(rig: &Rig) -> TransitionWorker {
    rig.put("a", &large(1)).await;
    rig.cold.state().is_held = true;
    set_rule(rig, &at_once("", Glacier)).await;
    after_days(rig, 0).await;
    let mut mover = TransitionWorker::new(rig.engine.clone());
    while rig.cold.state().written == 0 {
        assert!(mover.step().await.unwrap());
    }
    mover
}

async fn let_go(rig: &Rig, mut mover: TransitionWorker) {
    rig.cold.state().is_held = false;
    drain(&mut mover).await;
}

#[tokio::test]
async fn an_object_goes_down_the_classes_unchanged_and_then_expires() {
    let mut rig = Rig::tiered().await;
    let steps = [(0, StandardIa), (3, Glacier), (5, DeepArchive)];
    let steps = steps.map(|(days, class)| format!(r#"{{"Days": {days}, "StorageClass": "{class}"}}"#)).join(",");
    set_rule(&rig, &format!(r#""Filter": {{}}, "Transitions": [{steps}], "Expiration": {{"Days": 7}}"#)).await;
    let written = rig.put("a", &large(1)).await;
    rig.put("small", &large(1)[..128 * 1024 - 1]).await;
    for (days, class) in [(0, Standard), (1, StandardIa), (2, StandardIa), (1, Glacier), (2, DeepArchive)] {
        moved_after_days(&rig, days).await;
        assert_eq!(summary(&rig, "a", None).await, Summary { class, ..written.clone() });
        assert_eq!((rig.collect().await, rig.get("a").await), (2, Some(large(1))));
    }
    assert_eq!((rig.warm.state().written, rig.cold.state().written), (1, 1), "the last two classes share a pool");
    assert_eq!(usage(&rig).await, ["STANDARD 1 131071", "DEEP_ARCHIVE 1 150000"]);
    moved_after_days(&rig, 2).await;
    assert_eq!(usage(&rig).await, ["STANDARD 0 0"]);
    rig.assert_collects_everything().await;
}

#[tokio::test]
async fn the_coldest_class_wins_expiry_wins_over_it_and_nothing_moves_up() {
    let rig = Rig::tiered().await;
    rig.put("a", &large(1)).await;
    rig.put("doomed", &large(2)).await;
    let expiry = r#""Prefix": "doomed", "Expiration": {"Date": "2002-01-01"}"#;
    set_rules(&rig, &[&at_once("", StandardIa), &at_once("", Glacier), expiry]).await;
    moved_after_days(&rig, 0).await;
    set_rule(&rig, &at_once("", StandardIa)).await;
    moved_after_days(&rig, 1).await;
    assert_eq!(usage(&rig).await, ["STANDARD 0 0", "GLACIER 1 150000"]);
    assert_eq!((rig.warm.state().written, rig.cold.state().written), (0, 1));
}

#[tokio::test]
async fn older_versions_move_but_for_the_newest_and_a_lock_that_stops_expiry_does_not_stop_that() {
    let rig = Rig::tiered().await;
    rig.set_versioning(Versioning::Enabled).await;
    rig.configure(|bucket| bucket.lock = Some(LockConfig { default: Some((Mode::Compliance, Period::Years(1))) }))
        .await;
    let mut ids = Vec::new();
    for seed in 0..4 {
        ids.push(Some(rig.put("a", &large(seed)).await.id));
    }
    let transition = r#"{"NoncurrentDays": 1, "NewerNoncurrentVersions": 1, "StorageClass": "GLACIER"}"#;
    let expiry = r#""NoncurrentVersionExpiration": {"NoncurrentDays": 2}"#;
    set_rule(&rig, &format!(r#""Filter": {{}}, "NoncurrentVersionTransitions": [{transition}], {expiry}"#)).await;
    moved_after_days(&rig, 9).await;
    for (seed, (id, class)) in (0..).zip(ids.into_iter().zip([Glacier, Glacier, Standard, Standard])) {
        let object = rig.engine.look_at_object(&rig.bucket().await, &key("a"), id).await.unwrap();
        assert_eq!((object.version().summary.class, object.version().attributes.retention.is_some()), (class, true));
        assert!(rig.read("a", id, None).await.unwrap() == large(seed));
    }
}

#[tokio::test]
async fn inline_empty_shared_and_multipart_bodies_move() {
    let mut rig = Rig::tiered().await;
    let (text, first) = (b"text ".repeat(99), rig.entropy.body(5 << 20));
    let bodies = [("x/inline", &b"small"[..]), ("x/inline.txt", &text), ("x/empty", b""), ("x/shared", &large(1))];
    for (name, body) in bodies {
        rig.put(name, body).await;
    }
    rig.copy("x/shared", "stays").await;
    let id = rig.start_upload("x/parts").await;
    let parts = [rig.put_part("x/parts", id, 1, &first).await, rig.put_part("x/parts", id, 7, b"last").await];
    rig.complete("x/parts", id, &parts.each_ref().map(|part| part.as_ref().unwrap())).await.unwrap();
    set_rule(&rig, &at_once("x/", Glacier)).await;
    moved_after_days(&rig, 0).await;

    assert_eq!((rig.collect().await, rig.cold.state().written), (6, 5));
    for (name, body) in bodies.into_iter().chain([("x/parts", &[&first[..], b"last"].concat()[..])]) {
        assert!(class(&rig, name).await == Glacier && rig.get(name).await.unwrap() == body, "{name}");
    }
    let object = rig.engine.open_object(&rig.bucket().await, &key("x/parts"), None).await.unwrap();
    let (range, last) = rig.engine.object_parts(&object, 1, 1).await.unwrap().remove(0);
    assert_eq!((range.start, last.part.unwrap().number.get()), (5 << 20, 7));
    rig.cold.state().is_down = true;
    assert!(matches!(rig.read("x/inline", None, None).await, Err(Error::StoreUnavailable(_))));
    assert_eq!(rig.get("stays").await, Some(large(1)));
}

#[tokio::test]
async fn new_tags_and_a_newer_version_during_a_move_do_not_waste_the_copy() {
    let mut rig = Rig::tiered().await;
    rig.set_versioning(Versioning::Enabled).await;
    let mover = held_move(&rig).await;
    let (id, tags) = (Some(summary(&rig, "a", None).await.id), Tags::new(vec![("t".into(), "v".into())], 1).unwrap());
    amend(&rig, "a", None, async |target| rig.engine.set_tags(target, tags.clone()).await).await;
    rig.put("a", b"newer").await;
    let_go(&rig, mover).await;
    let object = rig.engine.look_at_object(&rig.bucket().await, &key("a"), id).await.unwrap();
    assert_eq!((object.version().summary.class, &object.version().attributes.tags), (Glacier, &tags));
    assert_eq!((rig.collect().await, rig.cold.state().written), (1, 1));
    assert!(rig.read("a", id, None).await.unwrap() == large(1) && rig.get("a").await.unwrap() == "newer");
}

#[tokio::test]
async fn an_overwrite_or_a_delete_during_a_move_wins_and_the_copy_is_collected() {
    for replacement in [Some(large(2)), None] {
        let mut rig = Rig::tiered().await;
        let mover = held_move(&rig).await;
        match &replacement {
            Some(body) => drop(rig.put("a", body).await),
            None => _ = rig.delete("a", None).await,
        }
        let left = usize::from(replacement.is_some());
        assert_eq!(rig.collect().await, left + 2, "the source is pinned");
        let_go(&rig, mover).await;
        assert_eq!((rig.collect().await, rig.get("a").await), (left, replacement));
        assert_eq!(usage(&rig).await, [format!("STANDARD {left} {}", left * 150_000)]);
    }
}

#[tokio::test]
async fn a_crash_before_or_after_the_swap_loses_nothing_and_leaks_nothing() {
    let rig = Rig::tiered().await;
    let mover = held_move(&rig).await;
    let before = rig.after_crash();
    let_go(&rig, mover).await;
    for (mut next, found) in [(before, Standard), (rig.after_crash(), Glacier)] {
        assert_eq!((next.blobs().len(), next.collect().await, class(&next, "a").await), (2, 1, found));
        moved_after_days(&next, 0).await;
        assert_eq!((next.collect().await, class(&next, "a").await, next.get("a").await), (1, Glacier, Some(large(1))));
    }
}

#[tokio::test]
async fn a_swap_whose_outcome_is_unknown_ends_with_one_copy() {
    for fault in [Fault::Applied, Fault::Lost, Fault::Late] {
        let mut rig = Rig::tiered().await;
        let mover = held_move(&rig).await;
        rig.meta.spoil_next_commit(fault);
        let_go(&rig, mover).await;
        assert_eq!((rig.collect().await, rig.get("a").await), (1, Some(large(1))), "{fault:?}");
        moved_after_days(&rig, 0).await;
        assert_eq!((rig.collect().await, rig.get("a").await), (1, Some(large(1))), "{fault:?}");
        assert_eq!(usage(&rig).await, ["STANDARD 0 0", "GLACIER 1 150000"]);
    }
}

#[tokio::test]
async fn a_pool_that_is_down_is_probed_with_one_object_and_holds_up_nothing_else() {
    let rig = Rig::tiered().await;
    let names: Vec<_> = (0..150).map(|number| format!("cold/{number}")).chain(["warm".into(), "old".into()]).collect();
    futures_util::future::join_all(names.iter().map(|name| rig.put(name, b"1"))).await;
    rig.cold.state().is_down = true;
    let expiry = r#""Prefix": "old", "Expiration": {"Date": "2002-01-01"}"#;
    set_rules(&rig, &[&at_once("cold/", Glacier), &at_once("warm", StandardIa), expiry]).await;
    let mut mover = TransitionWorker::new(rig.engine.clone());
    drain(&mut mover).await;
    after_days(&rig, 0).await;
    drain(&mut mover).await;
    assert_eq!(usage(&rig).await, ["STANDARD 150 150", "STANDARD_IA 1 1"]);

    let (commits, attempts) = (rig.meta.commits(), rig.cold.state().attempts);
    for _ in 0..15 {
        rig.clock.shift(1);
        drain(&mut mover).await;
    }
    assert_eq!((rig.meta.commits(), rig.cold.state().attempts), (commits, attempts + 3));
    rig.cold.state().is_down = false;
    rig.clock.shift(5);
    drain(&mut mover).await;
    assert_eq!(usage(&rig).await, ["STANDARD 0 0", "STANDARD_IA 1 1", "GLACIER 150 150"]);
    assert!(!rig.tables().await.contains('f'), "a queued move is left");
}

#[tokio::test]
async fn a_pool_that_is_down_refuses_an_upload_before_it_fills_a_buffer() {
    let rig = Rig::tiered().await;
    rig.cold.state().is_down = true;
    let body = whole(&large(1)).chain(stream::poll_fn(|_| panic!("the body was read on")));
    let intake = Intake { stowage: Stowage { class: Glacier, ..Stowage::default() }, ..Intake::default() };
    assert!(matches!(rig.engine.stage(body, intake).await, Err(Error::StoreUnavailable(_))));
}

#[tokio::test]
async fn a_move_that_takes_long_holds_up_no_other() {
    let rig = Rig::tiered().await;
    let mut mover = held_move(&rig).await;
    rig.put("b", b"").await;
    rig.put("c", b"1").await;
    set_rules(&rig, &[&at_once("b", Glacier), &at_once("c", StandardIa)]).await;
    after_days(&rig, 0).await;
    while (class(&rig, "b").await, class(&rig, "c").await) != (Glacier, StandardIa) {
        assert!(mover.step().await.unwrap());
    }
    assert_eq!(class(&rig, "a").await, Standard);
    let_go(&rig, mover).await;
}

#[tokio::test]
async fn a_damaged_object_stays_and_is_tried_again_the_next_day() {
    let mut rig = Rig::tiered().await;
    rig.put("a", &large(1)).await;
    let blob = rig.blobs().remove(0);
    let intact = fs::read(&blob).unwrap();
    fs::write(&blob, vec![0; intact.len()]).unwrap();
    rig.put("b", &large(2)).await;
    set_rule(&rig, &at_once("", Glacier)).await;
    moved_after_days(&rig, 0).await;
    assert_eq!((class(&rig, "a").await, class(&rig, "b").await, rig.collect().await), (Standard, Glacier, 2));
    fs::write(&blob, intact).unwrap();
    moved_after_days(&rig, 1).await;
    assert_eq!((class(&rig, "a").await, rig.get("a").await), (Glacier, Some(large(1))));
}

#[tokio::test]
async fn a_restore_ends_at_the_midnight_after_its_days() {
    let rig = Rig::tiered().await;
    rig.put_in(Glacier, "a", b"1").await;
    amend(&rig, "a", None, async |target| rig.engine.restore(target, 2).await).await;
    for (days, is_restored) in [(2, true), (1, false)] {
        after_days(&rig, days).await;
        assert_eq!(summary(&rig, "a", None).await.restored_at(rig.engine.now()).is_some(), is_restored);
    }
}
