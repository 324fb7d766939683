//! Lifecycle rules and locks over days and years of a clock that the test moves.

use stowd::engine::records::Versioning;
use stowd::engine::settings::{LockConfig, Mode, Period};
use stowd::engine::{Doomed, LifecycleWorker, ListQuery, Tags, Target, VersionId, Worker};
use stowd::limits::BACKGROUND_STEP;
use stowd::s3::parse_lifecycle;

use crate::store::{Rig, export, key};

const DAY: i64 = 24 * 60 * 60;

pub async fn set_rule(rig: &Rig, rule: &str) {
    set_rules(rig, &[rule]).await;
}

pub async fn set_rules(rig: &Rig, rules: &[&str]) {
    let rules: Vec<_> = rules.iter().map(|rule| format!(r#"{{"Status": "Enabled", {rule}}}"#)).collect();
    let json = format!(r#"{{"Rules": [{}]}}"#, rules.join(","));
    let rules = parse_lifecycle(json.as_bytes(), &*rig.entropy).unwrap();
    rig.configure(|bucket| bucket.lifecycle = Some(rules.clone())).await;
}

/// Lets the days pass, and the worker catch up.
pub async fn after_days(rig: &Rig, days: i64) {
    rig.clock.shift(days * DAY);
    let mut worker = LifecycleWorker::new(rig.engine.clone());
    while worker.step().await.unwrap() {}
}

/// Each as its key and size, with `-` for a delete marker.
async fn versions(rig: &Rig) -> Vec<String> {
    let query = ListQuery { prefix: "", delimiter: "", marker: "", limit: 1000 };
    let page = rig.engine.list_versions(&rig.bucket().await, &query, None).await.unwrap();
    let show = |key: &str, size: Option<u64>| format!("{key}:{}", size.map_or("-".into(), |size| size.to_string()));
    page.entries
        .iter()
        .map(|entry| show(&entry.key, entry.item.as_ref().and_then(|(version, _)| version.etag.map(|_| version.size))))
        .collect()
}

pub async fn amend(
    rig: &Rig,
    name: &str,
    id: Option<VersionId>,
    change: impl AsyncFnOnce(Target<'_>) -> stowd::engine::Result<()>,
) {
    let (bucket, key) = (rig.bucket().await, key(name));
    let object = rig.engine.look_at_object(&bucket, &key, id).await.unwrap();
    change(Target { bucket, key: &key, version: &object.version().summary }).await.unwrap();
}

#[tokio::test]
async fn objects_expire_at_the_midnight_after_their_age_whether_written_before_or_after_the_rule() {
    let rig = Rig::new().await;
    rig.put("logs/before", b"1").await;
    rig.put("kept", b"1").await;
    set_rule(&rig, r#""Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 3}"#).await;
    after_days(&rig, 1).await;
    rig.put("logs/after", b"1").await;
    after_days(&rig, 2).await;
    assert_eq!(versions(&rig).await, ["kept:1", "logs/after:1", "logs/before:1"]);
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, ["kept:1", "logs/after:1"]);
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, ["kept:1"]);
    assert!(export(&*rig.meta).await.iter().all(|row| !b"ew".contains(&row.key[0])), "a visit or a walk is left");
}

#[tokio::test]
async fn an_overwrite_starts_the_age_again_and_a_removed_rule_removes_nothing() {
    let rig = Rig::new().await;
    set_rule(&rig, r#""Filter": {}, "Expiration": {"Days": 2}"#).await;
    rig.put("a", b"1").await;
    after_days(&rig, 2).await;
    rig.put("a", b"22").await;
    after_days(&rig, 2).await;
    assert_eq!(versions(&rig).await, ["a:2"]);
    rig.configure(|bucket| bucket.lifecycle = None).await;
    after_days(&rig, 9).await;
    assert_eq!(versions(&rig).await, ["a:2"]);
}

#[tokio::test]
async fn every_criterion_of_a_filter_must_hold_and_a_later_tag_counts() {
    let rig = Rig::new().await;
    let criteria = r#""Tags": [{"Key": "t", "Value": "v"}], "ObjectSizeGreaterThan": 1, "ObjectSizeLessThan": 3"#;
    set_rule(&rig, &format!(r#""Filter": {{"And": {{{criteria}}}}}, "Expiration": {{"Days": 1}}"#)).await;
    for (name, body) in [("fits", "22"), ("large", "333"), ("small", "1"), ("untagged", "22")] {
        rig.put(name, body.as_bytes()).await;
    }
    after_days(&rig, 5).await;
    for name in ["fits", "large", "small"] {
        let tags = Tags::new(vec![("t".into(), "v".into())], 1).unwrap();
        amend(&rig, name, None, async |target| rig.engine.set_tags(target, tags).await).await;
    }
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, ["large:3", "small:1", "untagged:2"]);
}

#[tokio::test]
async fn a_versioned_object_is_hidden_and_then_removed_on_the_same_day_as_its_marker() {
    let rig = Rig::new().await;
    rig.set_versioning(Versioning::Enabled).await;
    set_rule(&rig, r#""Filter": {}, "Expiration": {"Days": 1}, "NoncurrentVersionExpiration": {"NoncurrentDays": 5}"#)
        .await;
    rig.put("a", b"1").await;
    after_days(&rig, 2).await;
    assert_eq!(versions(&rig).await, ["a:-", "a:1"]);
    after_days(&rig, 5).await;
    assert_eq!(versions(&rig).await, ["a:-", "a:1"]);
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, [""; 0]);
}

#[tokio::test]
async fn the_newest_noncurrent_versions_are_kept_and_only_lone_markers_go() {
    let rig = Rig::new().await;
    rig.set_versioning(Versioning::Enabled).await;
    for size in 1..=5 {
        rig.put("a", &vec![0; size]).await;
    }
    rig.put("hidden", b"1").await;
    rig.delete("hidden", None).await;
    rig.delete("lone", None).await;
    let noncurrent = r#""NoncurrentVersionExpiration": {"NoncurrentDays": 1, "NewerNoncurrentVersions": 2}"#;
    set_rule(&rig, &format!(r#""Filter": {{}}, "Expiration": {{"ExpiredObjectDeleteMarker": true}}, {noncurrent}"#))
        .await;
    after_days(&rig, 2).await;
    assert_eq!(versions(&rig).await, ["a:5", "a:4", "a:3", "hidden:-", "hidden:1"]);
}

#[tokio::test]
async fn old_uploads_are_aborted_and_young_ones_stay() {
    let rig = Rig::new().await;
    let old = rig.start_upload("a").await;
    set_rule(&rig, r#""Filter": {}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 2}"#).await;
    after_days(&rig, 2).await;
    let young = rig.start_upload("b").await;
    after_days(&rig, 1).await;
    assert!(rig.put_part("a", old, 1, b"x").await.is_err());
    assert!(rig.put_part("b", young, 1, b"x").await.is_ok());
    after_days(&rig, 2).await;
    assert!(rig.put_part("b", young, 1, b"x").await.is_err());
}

#[tokio::test]
async fn no_rule_passes_a_retention_or_a_legal_hold_and_both_only_delay_it() {
    let rig = Rig::new().await;
    rig.set_versioning(Versioning::Enabled).await;
    rig.configure(|bucket| bucket.lock = Some(LockConfig { default: Some((Mode::Compliance, Period::Years(1))) }))
        .await;
    let held = rig.put("held", b"1").await.id;
    rig.put("retained", b"1").await;
    amend(&rig, "held", None, async |target| rig.engine.set_legal_hold(target, true).await).await;
    set_rule(&rig, r#""Filter": {}, "Expiration": {"Days": 1}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}"#)
        .await;
    after_days(&rig, 2).await;
    after_days(&rig, 362).await;
    assert_eq!(versions(&rig).await, ["held:-", "held:1", "retained:-", "retained:1"]);

    after_days(&rig, 3).await;
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, ["held:-", "held:1"]);
    amend(&rig, "held", Some(held), async |target| rig.engine.set_legal_hold(target, false).await).await;
    after_days(&rig, 1).await;
    assert_eq!(versions(&rig).await, [""; 0]);
}

#[tokio::test]
async fn new_rules_reach_every_key_of_a_large_bucket_as_the_preview_said() {
    let rig = Rig::new().await;
    let names: Vec<String> = (0..700).map(|number| format!("{}/{number}", ["old", "other"][number % 2])).collect();
    futures_util::future::join_all(names.iter().map(|name| rig.put(name, b"1"))).await;
    let json = br#"{"Rules": [{"Status": "Enabled", "Prefix": "old/", "Expiration": {"Date": "2001-01-01"}}]}"#;
    let rules = parse_lifecycle(json, &*rig.entropy).unwrap();

    let (mut previewed, mut after) = (Vec::new(), Some(String::new()));
    while let Some(marker) = after {
        let (planned, next) =
            rig.engine.preview_lifecycle(&rig.bucket().await, &rules, rig.engine.now(), &marker).await.unwrap();
        assert!(
            planned
                .iter()
                .all(|planned| planned.what == Doomed::Object(VersionId::Null) && planned.key.starts_with("old/"))
        );
        previewed.extend(planned);
        after = next;
    }
    assert_eq!((previewed.len(), versions(&rig).await.len()), (350, 700));

    rig.configure(|bucket| bucket.lifecycle = Some(rules.clone())).await;
    after_days(&rig, 0).await;
    let left = versions(&rig).await;
    assert!(left.len() == 350 && left.iter().all(|version| version.starts_with("other/")));
}

#[tokio::test]
async fn a_thousand_locked_versions_do_not_shield_an_older_one() {
    let rig = Rig::new().await;
    rig.set_versioning(Versioning::Enabled).await;
    let unlocked = rig.put("a", b"1").await.id;
    rig.configure(|bucket| bucket.lock = Some(LockConfig { default: Some((Mode::Governance, Period::Years(1))) }))
        .await;
    for _ in 0..BACKGROUND_STEP + 2 {
        rig.put("a", b"").await;
    }
    set_rule(&rig, r#""Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}"#).await;
    after_days(&rig, 2).await;
    assert!(matches!(rig.read("a", Some(unlocked), None).await, Err(stowd::engine::Error::NoSuchVersion)));
}
