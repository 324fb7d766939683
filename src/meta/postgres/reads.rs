//! Reads, as calls of `stowd.read`. Those that have to wait for a connection share one call.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::database::{Line, Pool};
use crate::limits::DATABASE_SHARED_READS;
use crate::meta::{Key, MetaError, Read, Revision, Rollup, Row, Scan, past_prefix};

type Answers = Vec<Vec<Row>>;

pub struct Job {
    pub reads: Vec<Read>,
    pub reply: oneshot::Sender<Result<Answers, MetaError>>,
}

/// Whether these are quick enough to hold up others.
pub fn are_small(reads: &[Read]) -> bool {
    reads.len() <= 16 && reads.iter().all(|read| matches!(read, Read::Get(_) | Read::Follow(_)))
}

pub async fn serve(mut queue: mpsc::Receiver<Job>, lines: Arc<Pool<Line>>) {
    while let Some(first) = queue.recv().await {
        let mut line = lines.take().await;
        let waiting = std::iter::from_fn(|| queue.try_recv().ok());
        let jobs: Vec<Job> = [first].into_iter().chain(waiting).take(DATABASE_SHARED_READS).collect();
        tokio::spawn(async move {
            let (mut call, mut replies) = (Call::default(), Vec::new());
            for Job { reads, reply } in jobs {
                replies.push((reads.len(), reply));
                call.add(reads);
            }
            let mut answers = call.send(line.get()).await.map(Vec::into_iter);
            for (count, reply) in replies {
                let own = answers.as_mut().map(|answers| answers.take(count).collect());
                let _ = reply.send(own.map_err(|error| error.clone()));
            }
        });
    }
}

/// The arguments of `stowd.read`.
#[derive(Default)]
pub struct Call {
    kinds: Vec<i8>,
    starts: Vec<Option<Key>>,
    stops: Vec<Option<Key>>,
    numbers: Vec<i64>,
    offsets: Vec<i32>,
    delimiters: Vec<Option<Vec<u8>>>,
}

impl Call {
    pub fn add(&mut self, reads: Vec<Read>) {
        let before = self.kinds.len();
        for read in reads {
            let (kind, start, stop, number, rollup) = match read {
                Read::Get(key) => (b'g', Some(key), None, 0, None),
                Read::Follow(earlier) => (b'f', None, None, before + earlier + 1, None),
                Read::Counter(key) => (b'c', Some(key), None, 0, None),
                Read::Counters(prefix) => (b'C', Some(prefix.clone()), Some(past_prefix(&prefix)), 0, None),
                Read::Scan(Scan { start, end, limit, rollup }) => (b's', Some(start), Some(end), limit, rollup),
            };
            let (offset, delimiter) = rollup.map(|Rollup { offset, delimiter }| (offset, delimiter)).unzip();
            self.kinds.push(kind.cast_signed());
            self.starts.push(start);
            self.stops.push(stop);
            self.numbers.push(number.try_into().unwrap_or(i64::MAX));
            self.offsets.push(offset.and_then(|offset| offset.try_into().ok()).unwrap_or(0));
            self.delimiters.push(delimiter);
        }
    }

    pub async fn send(&self, line: &mut Line) -> Result<Answers, MetaError> {
        let Self { kinds, starts, stops, numbers, offsets, delimiters } = self;
        let mut answers = vec![Vec::new(); kinds.len()];
        if !kinds.is_empty() {
            let statement = "SELECT key, revision, link, value, answer FROM stowd.read($1, $2, $3, $4, $5, $6)";
            for found in line.ask(statement, &[kinds, starts, stops, numbers, offsets, delimiters]).await? {
                answers[found.try_get::<_, i32>(4)?.cast_unsigned() as usize - 1].push(row(&found)?);
            }
        }
        Ok(answers)
    }
}

/// From the columns of `stowd.rows`.
pub fn row(found: &tokio_postgres::Row) -> Result<Row, MetaError> {
    Ok(Row {
        key: Bytes::copy_from_slice(found.try_get(0)?),
        revision: Revision(found.try_get::<_, i64>(1)?.cast_unsigned()),
        link: found.try_get::<_, Option<&[u8]>>(2)?.map(Bytes::copy_from_slice),
        value: Bytes::copy_from_slice(found.try_get(3)?),
    })
}
