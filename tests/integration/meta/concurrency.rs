//! Batches that are committed together, and readers that run beside them.

use std::cell::Cell;

use futures_util::FutureExt;
use futures_util::future::join_all;
use stowd::meta::{Batch, Meta, Read, Scan, Write};

use super::{Subject, commit, contract, is_accepted, puts, value};

contract!(
    of_racing_batches_with_the_same_check_exactly_one_commits,
    racing_additions_stop_at_the_ceiling,
    no_reader_sees_half_a_batch,
    a_get_is_never_behind_an_earlier_scan,
    a_commit_whose_caller_left_is_whole_or_absent,
);

/// Submits all at once, so that most share a group, and counts those that commit.
async fn race(meta: &dyn Meta, batches: impl Iterator<Item = Batch>) -> usize {
    join_all(batches.map(|batch| is_accepted(meta, batch))).await.into_iter().filter(|&won| won).count()
}

async fn of_racing_batches_with_the_same_check_exactly_one_commits(subject: impl Subject) {
    let meta = subject.meta();
    // Five runners in each of twenty contests, which have a key each.
    let contests = |entry: &dyn Fn(String, u32) -> Batch| -> Vec<Batch> {
        (0..100).map(|n| entry(format!("{}/", n / 5), n)).collect()
    };

    let creations = contests(&|contest, _| {
        let mut batch = puts(&[(&contest, "")]);
        batch.check(contest.into(), None);
        batch
    });
    assert_eq!(race(meta, creations.into_iter()).await, 20);

    let rows = meta.scan(Scan { start: "0".into(), end: "a".into(), limit: 99, rollup: None }).await.unwrap();
    let deletions = rows.iter().flat_map(|row| [row; 5]).map(|row| {
        let mut batch = Batch::default();
        batch.take(row);
        batch
    });
    assert_eq!(race(meta, deletions).await, 20);

    let firsts = contests(&|contest, runner| {
        let mut batch = puts(&[(&format!("{contest}{runner}"), "")]);
        batch.check_prefix_empty(contest.into());
        batch
    });
    assert_eq!(race(meta, firsts.into_iter()).await, 20);
}

async fn racing_additions_stop_at_the_ceiling(subject: impl Subject) {
    let batch =
        Batch { writes: vec![Write::Add { key: "n".into(), amount: 3, ceiling: Some(100) }], ..Batch::default() };
    assert_eq!(race(subject.meta(), std::iter::repeat_n(batch, 80)).await, 33);
    assert_eq!(subject.meta().counter("n".into()).await.unwrap(), 99);
}

async fn no_reader_sees_half_a_batch(subject: impl Subject) {
    const ROUNDS: u32 = 60;
    let meta = subject.meta();
    let names: Vec<String> = (0..50).flat_map(|n| ["a", "d", "z"].map(|table| format!("{table}{n}"))).collect();
    let write = async |round: u32| {
        let round = round.to_string();
        commit(meta, puts(&names.iter().map(|name| (&name[..], &round[..])).collect::<Vec<_>>())).await
    };
    write(0).await;

    let acknowledged = Cell::new(0);
    let writer = async {
        for round in 1..=ROUNDS {
            write(round).await;
            acknowledged.set(round);
        }
    };
    let reader = async |reads: [Read; 3]| {
        while acknowledged.get() < ROUNDS {
            let least = acknowledged.get();
            let rows = meta.read_each(reads.clone()).await.unwrap().concat();
            assert!(rows.iter().all(|row| row.value == rows[0].value), "{rows:?}");
            assert!(str::from_utf8(&rows[0].value).unwrap().parse::<u32>().unwrap() >= least);
            tokio::task::yield_now().await;
        }
    };
    let gets = ["a0", "d25", "z9"].map(|key| Read::Get(key.into()));
    let scans = ["a", "d", "z"].map(|table| Read::Scan(Scan::prefix(table.into(), 99)));
    tokio::join!(writer, reader(gets), reader(scans));
}

async fn a_get_is_never_behind_an_earlier_scan(subject: impl Subject) {
    let (meta, is_written) = (subject.meta(), Cell::new(false));
    let writer = async {
        for round in 100..400 {
            commit(meta, puts(&[("a", &round.to_string())])).await;
        }
        is_written.set(true);
    };
    let reader = async {
        while !is_written.get() {
            let scanned = meta.scan(Scan::prefix("a".into(), 1)).await.unwrap().pop().map(|row| row.value);
            assert!(value(meta, "a").await >= scanned);
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(writer, reader);
}

async fn a_commit_whose_caller_left_is_whole_or_absent(subject: impl Subject) {
    let _ = subject.meta().commit(puts(&[("a", "1"), ("d", "1")])).now_or_never();
    let subject = subject.after_close();
    assert_eq!(value(subject.meta(), "a").await, value(subject.meta(), "d").await);
}
