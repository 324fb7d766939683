//! Gets, links, scans and export.

use stowd::meta::{Batch, Read, Rollup, Row, Scan};

use super::{Subject, bytes, commit, contract, keys, puts};
use crate::store::{Seeded, export};

contract!(
    a_row_comes_back_as_it_was_put,
    links_are_followed_from_gets_scans_and_other_links,
    a_scan_keeps_to_its_bounds_and_its_limit,
    a_rollup_gives_one_row_for_each_common_prefix,
    export_sends_every_row_in_order_and_none_of_the_stores_own,
);

async fn a_row_comes_back_as_it_was_put(subject: impl Subject) {
    let meta = subject.meta();
    for (key, size) in [("a", 0), ("b\0", 10), ("d-small", 10), ("d-large", 200_000)] {
        assert_eq!(meta.get(key.into()).await.unwrap(), None);
        let (link, value) = ((size > 0).then(|| bytes("elsewhere")), Seeded::new(1).body(size));
        let mut batch = Batch::default();
        batch.put_raw(key.into(), link.clone(), value.clone());
        let revision = commit(meta, batch).await;
        assert_eq!(meta.get(key.into()).await.unwrap(), Some(Row { key: bytes(key), revision, link, value }));
    }
}

async fn links_are_followed_from_gets_scans_and_other_links(subject: impl Subject) {
    let mut batch = puts(&[("d", "end")]);
    for (from, to) in [("a", "v"), ("v", "d"), ("z", "nowhere")] {
        batch.put_raw(from.into(), Some(bytes(to)), bytes(""));
    }
    commit(subject.meta(), batch).await;

    let (reads, expected): (Vec<_>, Vec<_>) = [
        (Read::Get("a".into()), "a"),
        (Read::Follow(0), "v"),
        (Read::Follow(1), "d"),
        (Read::Follow(2), ""),
        (Read::Follow(3), ""),
        (Read::Scan(Scan { start: "v".into(), end: "zz".into(), limit: 9, rollup: None }), "vz"),
        (Read::Follow(5), "d"),
        (Read::Get("z".into()), "z"),
        (Read::Follow(7), ""),
    ]
    .into_iter()
    .unzip();
    let answers = subject.meta().read(reads).await.unwrap();
    assert_eq!(answers.iter().map(|rows| keys(rows).concat()).collect::<Vec<_>>(), expected);
}

async fn a_scan_keeps_to_its_bounds_and_its_limit(subject: impl Subject) {
    commit(subject.meta(), puts(&["a", "b", "b\0", "b1", "b2", "c", "d1", "d2", "e"].map(|key| (key, "")))).await;
    let prefix = |prefix: &str, limit| Scan::prefix(prefix.into(), limit);
    for (scan, expected) in [
        (prefix("b", 9), &["b", "b\0", "b1", "b2"][..]),
        (prefix("b", 2), &["b", "b\0"]),
        (prefix("b", 0), &[]),
        (prefix("b", 9).after(b"b"), &["b\0", "b1", "b2"]),
        (prefix("b", 9).from("b1".into()), &["b1", "b2"]),
        (prefix("b", 1).from("a".into()), &["b"]),
        (prefix("b", 9).after(b"x"), &[]),
        (prefix("c", 9), &["c"]),
        (prefix("d", 9), &["d1", "d2"]),
    ] {
        assert_eq!(keys(&subject.meta().scan(scan.clone()).await.unwrap()), expected, "{scan:?}");
    }
}

async fn a_rollup_gives_one_row_for_each_common_prefix(subject: impl Subject) {
    // Folders that are long enough to be sought past, one of them at the very end of the range.
    let mut batch = puts(&["t/a", "t/b/1", "t/b/2", "t/d\0/1", "t/d\0/2", "u"].map(|key| (key, "")));
    for name in (10..50).flat_map(|n| [format!("t/c/{n}"), format!("t/e/{n}")]) {
        batch.put_raw(name.into(), None, bytes(""));
    }
    commit(subject.meta(), batch).await;

    let expected = ["t/a", "t/b/1", "t/c/10", "t/d\0/1", "t/d\0/2", "t/e/10"];
    for (end, limit) in [("t0", 3), ("t0", 4), ("t0", 9), ("t/e/40", 9)] {
        let rollup = Some(Rollup { offset: 2, delimiter: "/".into() });
        let rows = subject.meta().scan(Scan { start: "t/".into(), end: end.into(), limit, rollup }).await.unwrap();
        assert_eq!(keys(&rows), expected[..limit.min(6)]);
    }
}

async fn export_sends_every_row_in_order_and_none_of_the_stores_own(subject: impl Subject) {
    let mut batch = puts(&["z", "e", "d", "d1", "c", "\u{1}", "gone"].map(|key| (key, key)));
    batch.delete("gone".into());
    batch.log.push(bytes("entry"));
    commit(subject.meta(), batch).await;

    let subject = subject.after_close();
    let rows = export(subject.meta()).await;
    assert_eq!(keys(&rows), ["\u{1}", "c", "d", "d1", "e", "z"]);
    assert!(rows.iter().all(|row| row.key == row.value));
}
