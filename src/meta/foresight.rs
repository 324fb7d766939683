//! Saves a request its round trips to a shared index, by reading at its start the rows that it is likely to ask for.
//!
//! They are one snapshot from within the request's own time, so it sees every change that was answered before it began.
//! A row is handed out once. The first read that needs another, and the first commit, end all of it, so that a task
//! never sees older rows after newer ones and a retry always reads anew.

use std::cell::RefCell;

use super::{Key, Meta, MetaError, Read, Row};
use crate::telemetry::Stage;

tokio::task_local! {
    static FORESEEN: RefCell<Vec<(Key, Option<Row>)>>;
}

/// Runs `work` with the answers to `reads`, which are gets and links, at hand.
pub async fn foresee<F: Future>(meta: &dyn Meta, reads: Vec<Read>, work: F) -> Result<F::Output, MetaError> {
    let timer = Stage::Lookup.time();
    let answers = meta.read(reads.clone()).await?;
    drop(timer);
    let keys: Vec<_> = reads.iter().map(|read| key_of(read, &answers).map(<[u8]>::to_vec)).collect();
    let rows = keys.into_iter().zip(answers).filter_map(|(key, mut rows)| Some((key?, rows.pop())));
    Ok(FORESEEN.scope(RefCell::new(rows.collect()), work).await)
}

fn key_of<'k>(read: &'k Read, earlier: &'k [Vec<Row>]) -> Option<&'k [u8]> {
    match read {
        Read::Get(key) => Some(key),
        Read::Follow(at) => earlier.get(*at)?.first()?.link.as_deref(),
        _ => None,
    }
}

pub(super) fn recall(reads: &[Read]) -> Option<Vec<Vec<Row>>> {
    let recalled = FORESEEN.try_with(|foreseen| {
        let (mut rows, mut answers) = (foreseen.take(), Vec::with_capacity(reads.len()));
        for read in reads {
            let row = match (key_of(read, &answers), read) {
                (Some(key), _) => rows.swap_remove(rows.iter().position(|(known, _)| known == key)?).1,
                (None, Read::Follow(_)) => None,
                (None, _) => return None,
            };
            answers.push(Vec::from_iter(row));
        }
        foreseen.replace(rows);
        Some(answers)
    });
    recalled.ok().flatten()
}

pub(super) fn forget() {
    let _ = FORESEEN.try_with(RefCell::take);
}
