//! Checks, writes and counters.

use stowd::meta::{Batch, Check, Read, Write};

use super::{Subject, bytes, commit, contract, is_accepted, puts, value};
use crate::store::export;

contract!(
    each_check_holds_exactly_when_it_should,
    a_conflict_writes_and_logs_nothing,
    the_last_write_to_a_key_wins,
    a_counter_adds_up_and_has_no_row_at_zero,
    counters_are_found_by_their_prefix,
    a_ceiling_stops_only_increases_past_it,
    additions_and_deletions_of_a_counter_apply_in_order,
);

fn add(amount: i64, ceiling: Option<i64>) -> Write {
    Write::Add { key: "n".into(), amount, ceiling }
}

fn writing(writes: impl Into<Vec<Write>>) -> Batch {
    Batch { writes: writes.into(), ..Batch::default() }
}

async fn each_check_holds_exactly_when_it_should(subject: impl Subject) {
    let meta = subject.meta();
    let old = commit(meta, puts(&[("b", "same"), ("gone", "")])).await;
    let mut batch = puts(&[("b", "same")]);
    batch.delete("gone".into());
    let new = commit(meta, batch).await;

    let empty = |start: &str, end: &str| Check::RangeEmpty { start: start.into(), end: end.into() };
    for (check, holds) in [
        (Check::Revision("b".into(), new), true),
        (Check::Revision("b".into(), old), false),
        (Check::Revision("gone".into(), old), false),
        (Check::Absent("b".into()), false),
        (Check::Absent("gone".into()), true),
        (empty("a", "b"), true),
        (empty("b", "c"), false),
        (empty("b\0", "c"), true),
        (empty("g", "h"), true),
        (empty("c", "a"), true),
    ] {
        assert_eq!(
            is_accepted(meta, Batch { checks: vec![check.clone()], ..Batch::default() }).await,
            holds,
            "{check:?}"
        );
    }
}

async fn a_conflict_writes_and_logs_nothing(subject: impl Subject) {
    let meta = subject.meta();
    commit(meta, puts(&[("a", "kept")])).await;
    let before = export(meta).await;

    let mut batch = puts(&[("b", "new")]);
    batch.delete("a".into());
    batch.add("m".into(), 1);
    batch.log.push(bytes("entry"));
    let (mut failed_check, mut past_ceiling) = (batch.clone(), batch);
    failed_check.checks = vec![Check::Absent("b".into()), Check::Absent("a".into())];
    past_ceiling.writes.push(add(2, Some(1)));
    assert!(!is_accepted(meta, failed_check).await);
    assert!(!is_accepted(meta, past_ceiling).await);

    assert_eq!(export(meta).await, before);
    assert_eq!(meta.read_log(None, 9).await.unwrap(), []);
}

async fn the_last_write_to_a_key_wins(subject: impl Subject) {
    let mut batch = puts(&[("a", "1"), ("a", "2"), ("b", "1"), ("c", "1")]);
    batch.delete("b".into());
    batch.delete("c".into());
    batch.put_raw("c".into(), None, bytes("2"));
    commit(subject.meta(), batch).await;
    for (key, expected) in [("a", Some("2")), ("b", None), ("c", Some("2"))] {
        assert_eq!(value(subject.meta(), key).await, expected.map(bytes));
    }
}

async fn a_counter_adds_up_and_has_no_row_at_zero(subject: impl Subject) {
    let meta = subject.meta();
    for (amounts, total) in [([5, 2], 7), ([-10, 1], -2), ([1, 1], 0)] {
        commit(meta, writing(amounts.map(|amount| add(amount, None)))).await;
        assert_eq!(meta.counter("n".into()).await.unwrap(), total);
    }
    assert_eq!(export(meta).await, []);
}

async fn counters_are_found_by_their_prefix(subject: impl Subject) {
    for amounts in [[1, 2, 3, 4], [1, 2, -3, 4]] {
        let mut batch = Batch::default();
        ["g", "h2", "h3", "h1"].into_iter().zip(amounts).for_each(|(key, amount)| batch.add(key.into(), amount));
        commit(subject.meta(), batch).await;
    }
    let [rows] = subject.meta().read_each([Read::Counters("h".into())]).await.unwrap();
    let counts: Vec<_> = rows.iter().map(|row| (row.key.clone(), row.count().unwrap())).collect();
    assert_eq!(counts, [(bytes("h1"), 8), (bytes("h2"), 4)]);
}

async fn a_ceiling_stops_only_increases_past_it(subject: impl Subject) {
    let meta = subject.meta();
    assert!(is_accepted(meta, writing([add(10, Some(10))])).await);
    assert!(!is_accepted(meta, writing([add(1, Some(10))])).await);
    assert!(is_accepted(meta, writing([add(-2, Some(3))])).await);
    assert!(!is_accepted(meta, writing([add(2, Some(10)), add(1, Some(10))])).await);
    assert_eq!(meta.counter("n".into()).await.unwrap(), 8);
}

async fn additions_and_deletions_of_a_counter_apply_in_order(subject: impl Subject) {
    let (meta, delete) = (subject.meta(), || Write::Delete("n".into()));
    commit(meta, writing([add(5, None)])).await;
    commit(meta, writing([delete(), add(1, None)])).await;
    assert_eq!(meta.counter("n".into()).await.unwrap(), 1);
    commit(meta, writing([add(1, None), delete()])).await;
    assert_eq!(meta.counter("n".into()).await.unwrap(), 0);
}
