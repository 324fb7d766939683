//! Random batches and scans, against a `BTreeMap`.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use stowd::meta::{Batch, Check, Key, Meta, Rollup, Scan, Write};

use super::{Subject, commit, contract, is_accepted};
use crate::store::{export, for_all};

contract!(random_batches_and_scans_agree_with_a_map);

type Model = BTreeMap<Key, Bytes>;

fn key() -> impl Strategy<Value = Key> {
    vec(select(&[0, b'/', b'a', 0xff][..]), 0..4).prop_map(|rest| [b"t", &rest[..]].concat())
}

fn batch() -> impl Strategy<Value = Batch> {
    let check = prop_oneof![
        key().prop_map(Check::Absent),
        (key(), key()).prop_map(|(start, end)| Check::RangeEmpty { start, end })
    ];
    let write = prop_oneof![
        2 => (key(), any::<[u8; 2]>()).prop_map(|(key, value)| Write::Put { key, link: None, value: value.to_vec().into() }),
        1 => key().prop_map(Write::Delete),
    ];
    (vec(check, 0..2), vec(write, 0..12)).prop_map(|(checks, writes)| Batch { checks, writes, ..Batch::default() })
}

fn scan() -> impl Strategy<Value = Scan> {
    let rollup = select(&["/", "a/"][..]).prop_map(|delimiter| Rollup { offset: 1, delimiter: delimiter.into() });
    (key(), prop_oneof![key(), Just(b"u".to_vec())], 0..30usize, proptest::option::of(rollup))
        .prop_map(|(start, end, limit, rollup)| Scan { start, end, limit, rollup })
}

fn apply(model: &mut Model, batch: Batch) -> bool {
    let holds = batch.checks.iter().all(|check| match check {
        Check::Absent(key) => !model.contains_key(key),
        Check::RangeEmpty { start, end } => !model.keys().any(|key| (start..end).contains(&key)),
        Check::Revision(..) => unreachable!("not generated"),
    });
    for write in batch.writes.into_iter().filter(|_| holds) {
        match write {
            Write::Put { key, value, .. } => model.insert(key, value),
            Write::Delete(key) => model.remove(&key),
            Write::Add { .. } => unreachable!("not generated"),
        };
    }
    holds
}

fn answer(model: &Model, scan: &Scan) -> Vec<(Key, Bytes)> {
    let folder = |key: &Key| {
        let delimiter = &scan.rollup.as_ref()?.delimiter;
        let mut starts = (1..=key.len()).map(|end| &key[..end]).take_while(|start| !start.contains(&0));
        starts.find(|start| start.ends_with(delimiter)).map(<[u8]>::to_vec)
    };
    let mut rows: Vec<_> =
        model.clone().into_iter().filter(|(key, _)| (&scan.start..&scan.end).contains(&key)).collect();
    rows.dedup_by(|(a, _), (b, _)| folder(a).is_some() && folder(a) == folder(b));
    rows.truncate(scan.limit);
    rows
}

async fn compare(meta: &dyn Meta, batches: Vec<Batch>, scans: Vec<Scan>) {
    let leftovers = export(meta).await.into_iter().map(|row| Write::Delete(row.key.into()));
    commit(meta, Batch { writes: leftovers.collect(), ..Batch::default() }).await;

    let mut model = Model::new();
    for batch in batches {
        assert_eq!(is_accepted(meta, batch.clone()).await, apply(&mut model, batch));
    }
    for (scan, rows) in scans.iter().zip(join_all(scans.iter().map(|scan| meta.scan(scan.clone()))).await) {
        let rows: Vec<_> = rows.unwrap().into_iter().map(|row| (row.key.to_vec(), row.value)).collect();
        assert_eq!(rows, answer(&model, scan), "{scan:?}");
    }
    assert_eq!(export(meta).await.into_iter().map(|row| (row.key.to_vec(), row.value)).collect::<Model>(), model);
}

async fn random_batches_and_scans_agree_with_a_map(subject: impl Subject) {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::block_in_place(|| {
        for_all(32, (vec(batch(), 1..20), vec(scan(), 16)), |(batches, scans)| {
            runtime.block_on(compare(subject.meta(), batches, scans));
        });
    });
}
