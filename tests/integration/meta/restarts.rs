//! What a clean close and a crash both keep.

use stowd::meta::Batch;

use super::{Subject, bytes, commit, contract, puts};
use crate::store::{Seeded, export};

contract!(rows_and_log_survive_any_order_of_closes_and_crashes, revisions_never_repeat);

async fn rows_and_log_survive_any_order_of_closes_and_crashes(mut subject: impl Subject) {
    let random = Seeded::new(1);
    for (round, is_clean) in [true, false, false, true, true, false].into_iter().enumerate() {
        let mut batch = Batch::default();
        for table in ["a", "d"] {
            batch.put_raw(format!("{table}-overwritten").into(), None, random.body(3000));
            batch.put_raw(format!("{table}{}", round + 2).into(), Some(bytes("link")), random.body(3000));
            batch.delete(format!("{table}{round}").into());
        }
        batch.add("n".into(), 1);
        batch.log.push(random.body(10));
        commit(subject.meta(), batch).await;

        let (rows, log) = (export(subject.meta()).await, subject.meta().read_log(None, 99).await.unwrap());
        assert_eq!((rows.len(), log.len()), (if round == 0 { 5 } else { 7 }, round + 1));
        subject = if is_clean { subject.after_close() } else { subject.after_crash() };
        assert!(export(subject.meta()).await == rows, "rows differ after round {round}");
        assert_eq!(subject.meta().read_log(None, 99).await.unwrap(), log);
    }
}

async fn revisions_never_repeat<S: Subject>(mut subject: S) {
    let mut seen = Vec::new();
    for restart in [S::after_close, S::after_crash, std::convert::identity] {
        let mut deletion = Batch::default();
        deletion.delete("a".into());
        for batch in [puts(&[("a", "same")]), puts(&[("a", "same")]), deletion] {
            let revision = commit(subject.meta(), batch).await;
            assert!(!seen.contains(&revision), "{revision:?} is in {seen:?}");
            seen.push(revision);
        }
        subject = restart(subject);
    }
}
