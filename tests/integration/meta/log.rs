//! The change log.

use std::pin::pin;

use futures_util::FutureExt;
use futures_util::future::join_all;
use stowd::meta::{Batch, LOG_BYTES, LogEntry, LogPosition, Meta, MetaError};
use tokio::sync::mpsc;

use super::{Subject, bytes, commit, contract, puts};

contract!(
    concurrent_entries_are_dense_and_in_commit_order,
    pages_of_any_size_give_the_whole_log,
    trimming_keeps_every_later_entry_and_the_numbering,
    a_survey_and_the_counter_agree_on_what_trimming_leaves,
    a_waiter_wakes_only_for_a_new_entry,
    a_position_from_another_epoch_is_refused,
);

async fn append(meta: &dyn Meta, entries: &[&str]) {
    commit(meta, Batch { log: entries.iter().copied().map(bytes).collect(), ..Batch::default() }).await;
}

async fn whole(meta: &dyn Meta) -> Vec<LogEntry> {
    meta.read_log(None, 1000).await.unwrap()
}

async fn concurrent_entries_are_dense_and_in_commit_order(subject: impl Subject) {
    let meta = subject.meta();
    join_all((0..40).map(async |n| {
        let name = n.to_string();
        commit(meta, Batch { log: vec![bytes(&name); 2], ..puts(&[("last", &name)]) }).await
    }))
    .await;

    let entries = whole(meta).await;
    assert!(entries.iter().map(|entry| entry.position.sequence).eq(1..=80));
    assert!(entries.chunks(2).all(|pair| pair[0].value == pair[1].value));
    assert_eq!(super::value(meta, "last").await.as_ref(), Some(&entries[79].value));
}

async fn pages_of_any_size_give_the_whole_log(subject: impl Subject) {
    let meta = subject.meta();
    for entries in [&["a", "b", "c"][..], &[], &["d"], &["e", "f"]] {
        append(meta, entries).await;
    }
    for limit in 1..=7 {
        let (mut after, mut seen) = (None, Vec::new());
        while let page @ [.., last] = &meta.read_log(after, limit).await.unwrap()[..] {
            assert_eq!(page.len(), limit.min(6 - seen.len()));
            seen.extend(page.iter().map(|entry| entry.value[0]));
            after = Some(last.position);
        }
        assert_eq!(seen, b"abcdef");
    }
}

async fn trimming_keeps_every_later_entry_and_the_numbering(mut subject: impl Subject) {
    append(subject.meta(), &["a", "b", "c"]).await;
    append(subject.meta(), &["d", "e"]).await;
    let entries = whole(subject.meta()).await;
    for through in [1, 0, 3, 4] {
        subject.meta().trim_log(entries[through].position).await.unwrap();
        let kept = through.max(1);
        assert_eq!(subject.meta().read_log(Some(entries[kept].position), 9).await.unwrap(), entries[kept + 1..]);
    }
    subject = subject.after_close();
    append(subject.meta(), &["f"]).await;
    let position = LogPosition { sequence: 6, ..entries[0].position };
    assert_eq!(whole(subject.meta()).await, [LogEntry { position, value: bytes("f") }]);
}

async fn a_survey_and_the_counter_agree_on_what_trimming_leaves(subject: impl Subject) {
    let meta = subject.meta();
    append(meta, &["1", "22", "4444"]).await;
    append(meta, &["88888888"]).await;
    let mut batch = puts(&[("a", ""), ("b1", ""), ("b2", ""), ("c", "")]);
    batch.add(LOG_BYTES.into(), 15);
    commit(meta, batch).await;
    let entries = whole(meta).await;
    for (through, left) in [(0, 14), (0, 14), (1, 12), (0, 12), (3, 0)] {
        meta.trim_log(entries[through].position).await.unwrap();
        let (sender, rows) = mpsc::channel(9);
        let survey = meta.survey(b"b".into(), vec![LOG_BYTES.into()], sender).await.unwrap();
        assert_eq!((survey.counts, survey.log_bytes, rows.len()), (vec![left], left, 2));
    }
}

async fn a_waiter_wakes_only_for_a_new_entry(subject: impl Subject) {
    let meta = subject.meta();
    append(meta, &["a"]).await;
    meta.wait_for_log(None).await;

    let mut waiter = pin!(meta.wait_for_log(Some(whole(meta).await[0].position)));
    commit(meta, puts(&[("a", "logs nothing")])).await;
    assert_eq!(waiter.as_mut().now_or_never(), None);
    tokio::join!(waiter, append(meta, &["b"]));
}

async fn a_position_from_another_epoch_is_refused(subject: impl Subject) {
    let meta = subject.meta();
    append(meta, &["a"]).await;
    let own = whole(meta).await[0].position;
    let foreign = LogPosition { epoch: !own.epoch, ..own };

    meta.wait_for_log(Some(foreign)).await;
    assert!(matches!(meta.read_log(Some(foreign), 9).await, Err(MetaError::ForeignEpoch)));
    assert!(matches!(meta.trim_log(foreign).await, Err(MetaError::ForeignEpoch)));
    assert_eq!(whole(meta).await.len(), 1);
}
