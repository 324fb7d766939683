//! Answers reads from one consistent view of an engine.

use bytes::Bytes;

use super::layout;
use crate::meta::{MetaError, Read, Row, Scan, past_prefix};

pub type Entries<'v> = Box<dyn Iterator<Item = Result<(Bytes, Bytes), MetaError>> + 'v>;

/// Stepping over this many rows costs about as much as one seek.
const STEPS_BEFORE_SEEK: usize = 8;

pub trait View {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, MetaError>;

    /// From `start` to just before `end`, which is not less than it.
    fn range(&self, start: &[u8], end: &[u8]) -> Entries<'_>;
}

impl dyn View + '_ {
    pub fn answer(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        let mut answers: Vec<Vec<Row>> = Vec::with_capacity(reads.len());
        for read in reads {
            answers.push(match read {
                Read::Get(key) | Read::Counter(key) => Vec::from_iter(self.row(key.into())?),
                Read::Follow(earlier) => match answers.get(earlier).and_then(|rows| rows.first()?.link.clone()) {
                    Some(link) => Vec::from_iter(self.row(link)?),
                    None => Vec::new(),
                },
                Read::Counters(prefix) => self.scan(&Scan::prefix(prefix, usize::MAX))?,
                Read::Scan(scan) => self.scan(&scan)?,
            });
        }
        Ok(answers)
    }

    fn row(&self, key: Bytes) -> Result<Option<Row>, MetaError> {
        self.get(&key)?.map(|stored| layout::row(key, stored)).transpose()
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>, MetaError> {
        let mut rows: Vec<Row> = Vec::new();
        if scan.start >= scan.end {
            return Ok(rows);
        }
        let mut entries = self.range(&scan.start, &scan.end);
        let mut skipping: Option<(Bytes, usize)> = None;
        while rows.len() < scan.limit {
            let Some((key, stored)) = entries.next().transpose()? else { break };
            match &mut skipping {
                Some((prefix, steps)) if key.starts_with(prefix) => {
                    *steps += 1;
                    if *steps == STEPS_BEFORE_SEEK {
                        entries = self.range(past_prefix(prefix).as_slice().min(&scan.end), &scan.end);
                    }
                }
                _ => {
                    let prefix = scan.rollup.as_ref().and_then(|rollup| rollup.common_prefix(&key));
                    skipping = prefix.map(|prefix| (key.slice_ref(prefix), 0));
                    rows.push(layout::row(key, stored)?);
                }
            }
        }
        Ok(rows)
    }
}
