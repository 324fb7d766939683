//! Turns batches that do not touch each other's rows into one call of `stowd.commit`.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::database::{Failure, Line};
use super::locks::Locks;
use crate::limits::{DATABASE_KEY_BYTES, GROUP_BYTES};
use crate::meta::{Batch, Check, Key, MetaError, Outcome, Revision, Write};

/// The step of `stowd.revisions`.
const BATCHES_PER_GROUP: usize = 1024;

/// A batch with one write and one sum for each key.
pub struct Prepared {
    /// Each has a kind, a key, an end and a number.
    checks: Vec<(u8, Key, Option<Key>, i64)>,
    /// Each has a link and a value, or neither for a deletion.
    writes: BTreeMap<Key, (Option<Bytes>, Option<Bytes>)>,
    sums: BTreeMap<Key, i64>,
    log: Vec<Bytes>,
    locks: Locks,
    bytes: usize,
}

impl Prepared {
    /// `None` if the batch passes a ceiling whatever is stored.
    pub fn new(batch: Batch) -> Result<Option<Self>, MetaError> {
        let (bytes, mut writes, mut sums) = (batch.size(), BTreeMap::new(), BTreeMap::<Key, i64>::new());
        let checks = batch.checks.into_iter().filter_map(|check| match check {
            Check::Revision(key, Revision(revision)) => Some((b'r', key, None, revision.cast_signed())),
            Check::Absent(key) => Some((b'a', key, None, 0)),
            Check::RangeEmpty { start, end } => (start < end).then_some((b'e', start, Some(end), 0)),
        });
        let mut checks: Vec<_> = checks.collect();
        for write in batch.writes {
            let (key, row) = match write {
                Write::Put { key, link, value } => (key, (link, Some(value))),
                Write::Delete(key) => (key, (None, None)),
                Write::Add { key, amount, ceiling } => {
                    let sum = sums.entry(key.clone()).or_default();
                    *sum = sum.saturating_add(amount);
                    match ceiling.filter(|_| amount > 0).map(|ceiling| ceiling.saturating_sub(*sum)) {
                        Some(most) if !writes.contains_key(&key) => checks.push((b'c', key, None, most)),
                        Some(..0) => return Ok(None),
                        _ => {}
                    }
                    continue;
                }
            };
            sums.remove(&key);
            writes.insert(key, row);
        }
        // The database would refuse the whole group.
        if writes.keys().chain(sums.keys()).any(|key| key.len() > DATABASE_KEY_BYTES) {
            return Err(MetaError::failed(std::io::Error::other("a key is too long for PostgreSQL's index")));
        }

        let (mut keys, mut ranges) = (Vec::from_iter(writes.keys().map(|key| (&key[..], true))), Vec::new());
        for (kind, key, end, _) in &checks {
            match end {
                Some(end) => ranges.push((&key[..], &end[..])),
                None => keys.push((key, *kind == b'c')),
            }
        }
        let locks = Locks::of(&keys, &ranges);
        Ok(Some(Self { checks, writes, sums, log: batch.log, locks, bytes }))
    }
}

#[derive(Default)]
pub struct Group {
    batches: Vec<Prepared>,
    locks: Locks,
    bytes: usize,
}

/// What names a group, however often it is sent.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub gateway: i64,
    pub lane: i64,
    pub serial: i64,
}

impl Group {
    /// Gives the batch back if it has to wait for another group. An empty group takes any.
    pub fn add(&mut self, batch: Box<Prepared>) -> Result<(), Box<Prepared>> {
        if self.bytes >= GROUP_BYTES || self.batches.len() == BATCHES_PER_GROUP || !self.locks.merge(&batch.locks) {
            return Err(batch);
        }
        self.bytes += batch.bytes;
        self.batches.push(*batch);
        Ok(())
    }

    pub fn logs(&self) -> bool {
        self.batches.iter().any(|batch| !batch.log.is_empty())
    }

    /// The outcome of each batch, or `None` if the gateway has lost its lease and nothing was written.
    pub async fn send(&mut self, line: &mut Line, ticket: Ticket) -> Result<Option<Vec<Outcome>>, Failure> {
        // It makes a second try wait for the first.
        self.locks.add(ticket.lane, true);
        let (locks, modes): (Vec<i64>, Vec<bool>) = self.locks.0.iter().unzip();
        let mut checks: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = Default::default();
        let mut writes: (Vec<i32>, Vec<&[u8]>, Vec<_>, Vec<_>) = Default::default();
        let mut sums: (Vec<i32>, Vec<&[u8]>, Vec<i64>) = Default::default();
        let mut log: (Vec<i32>, Vec<&[u8]>) = Default::default();
        for (at, batch) in (0..).zip(&self.batches) {
            checks.extend(
                batch
                    .checks
                    .iter()
                    .map(|(kind, key, end, number)| (at, kind.cast_signed(), &key[..], end.as_deref(), *number)),
            );
            writes.extend(
                batch.writes.iter().map(|(key, (link, value))| (at, &key[..], link.as_deref(), value.as_deref())),
            );
            sums.extend(batch.sums.iter().map(|(key, &sum)| (at, &key[..], sum)));
            log.extend(batch.log.iter().map(|entry| (at, &entry[..])));
        }
        let statement = "SELECT * FROM stowd.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, \
                         $15, $16, $17, $18, $19)";
        #[rustfmt::skip]
        let answer = line.call(statement, &[
            &ticket.gateway, &ticket.lane, &ticket.serial, &locks, &modes,
            &checks.0, &checks.1, &checks.2, &checks.3, &checks.4,
            &writes.0, &writes.1, &writes.2, &writes.3,
            &sums.0, &sums.1, &sums.2,
            &log.0, &log.1,
        ]).await?;
        let Some(revision) = answer[0].try_get::<_, Option<i64>>(0)? else { return Ok(None) };
        let refused: Vec<i32> = answer[0].try_get(1)?;
        let outcome = |at: i32| match refused.contains(&at) {
            true => Outcome::Conflict,
            false => Outcome::Committed(Revision((revision + i64::from(at)).cast_unsigned())),
        };
        Ok(Some((0..).take(self.batches.len()).map(outcome).collect()))
    }
}
