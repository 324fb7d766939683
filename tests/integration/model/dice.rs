//! Chooses operations, mostly on what the bucket has, and sometimes on what it had or never had.

use bytes::Bytes;

use super::bucket::{Bucket, Condition, Day, Id, Key, MIN_PART, Operation, Retention, Versioning, etag};
use crate::store::Seeded;

const KEYS: [Key; 8] = ["a", "a/", "a/b", "a/b/c", "a/é", "a0", "b c+d", "é/a"];
const PREFIXES: [Key; 5] = ["", "", "a", "a/", "é"];

pub struct Dice {
    random: Seeded,
    /// Ids that may be gone by now.
    versions: Vec<(Key, Id)>,
    completions: Vec<Operation>,
}

impl Dice {
    pub fn new(seed: u32) -> Self {
        Self { random: Seeded::new(seed), versions: Vec::new(), completions: Vec::new() }
    }

    fn one_in(&self, odds: usize) -> bool {
        self.random.below(odds) == 0
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        choices.get(self.random.below(choices.len().max(1))).cloned()
    }

    fn days(&self) -> Day {
        self.pick(&[1, 1, 2, 4]).unwrap()
    }

    /// Around the sizes that go into the index.
    fn body(&self) -> Bytes {
        self.random.body(self.pick(&[0, 1, 9, 9, 30, 30, 300, 4097, 70_000]).unwrap())
    }

    fn condition(&self, bucket: &Bucket, key: Key) -> Condition {
        match self.random.below(8) {
            0 => Condition::Absent,
            1 => Condition::Matches(etag(b"another object")),
            2 => Condition::Matches(bucket.current(key).map_or(etag(b""), |(_, etag)| etag.clone())),
            _ => Condition::None,
        }
    }

    fn retention(&self, bucket: &Bucket) -> Retention {
        Retention { is_compliance: self.one_in(3), until: bucket.today + self.days() }
    }

    fn version(&mut self, bucket: &Bucket, key: Key) -> (Key, Id) {
        let present = self.pick(bucket.keys.get(key).map_or(&[], Vec::as_slice)).map(|version| (key, version.id));
        self.versions.extend(present);
        present.filter(|_| !self.one_in(8)).or_else(|| self.pick(&self.versions)).unwrap_or((key, 0))
    }

    /// `age` is how much of the bucket's life is over, in percent. Versioning and locks cannot be undone.
    pub fn operation(&mut self, bucket: &Bucket, age: usize) -> Operation {
        let key = self.pick(&KEYS).unwrap();
        let ((of, version), bypasses) = (self.version(bucket, key), self.one_in(2));
        match self.random.below(200) {
            0..=39 => {
                let retention = self.one_in(if bucket.has_lock { 3 } else { 50 }).then(|| self.retention(bucket));
                let condition = if retention.is_some() { Condition::None } else { self.condition(bucket, key) };
                Operation::Put(key, self.body(), condition, retention)
            }
            40..=47 => Operation::Copy(of, bypasses.then_some(version), self.pick(&KEYS).unwrap()),
            48..=67 => Operation::Get(key, None, self.condition(bucket, key)),
            68..=77 => Operation::Delete(key, None, bypasses),
            78..=117 => Operation::Delete(of, Some(version), bypasses),
            118..=145 => self.multipart(bucket, key),
            146..=157 => Operation::List {
                prefix: self.pick(&PREFIXES).unwrap(),
                delimiter: self.pick(&["", "/", "/", "/b", "é"]).unwrap(),
                after: if self.one_in(2) { key } else { "" },
                limit: self.pick(&[1, 2, 3, 1000]).unwrap(),
            },
            158..=159 => Operation::ListVersions,
            160..=163 => Operation::Wait(1),
            164 if self.one_in(2) => Operation::Expire {
                prefix: self.pick(&PREFIXES).unwrap(),
                days: self.days(),
                noncurrent_days: self.days(),
                upload_days: self.days(),
            },
            165..=168 if age > 20 => {
                Operation::SetVersioning(if self.one_in(2) { Versioning::Suspended } else { Versioning::Enabled })
            }
            169..=172 if age > 55 => Operation::EnableLock,
            173..=184 if bucket.has_lock => {
                Operation::Retain(of, version, (!self.one_in(4)).then(|| self.retention(bucket)), bypasses)
            }
            185..=190 if bucket.has_lock => Operation::Hold(of, version, self.one_in(3)),
            _ => Operation::Get(of, Some(version), Condition::None),
        }
    }

    fn multipart(&mut self, bucket: &Bucket, key: Key) -> Operation {
        let under_way = self.pick(&Vec::from_iter(&bucket.uploads));
        let Some((&(key, upload), (_, parts))) = under_way.filter(|_| bucket.uploads.len() > 3 || !self.one_in(4))
        else {
            return Operation::Begin(key);
        };
        match self.random.below(16) {
            0 => Operation::Abort(key, upload),
            1 => Operation::ListUploads,
            2 => match self.completions.last().cloned() {
                Some(Operation::Complete(key, upload, ..)) if self.one_in(2) => {
                    Operation::Send(key, upload, 1, self.body())
                }
                repeated => repeated.unwrap_or(Operation::ListUploads),
            },
            3..=8 => {
                let mut claimed: Vec<_> =
                    parts.clone().into_iter().filter(|(_, body)| body.len() >= MIN_PART || !self.one_in(3)).collect();
                if claimed.is_empty() || self.one_in(10) {
                    claimed.push((4, self.body()));
                }
                self.completions = vec![Operation::Complete(key, upload, claimed, self.condition(bucket, key))];
                self.completions[0].clone()
            }
            _ if self.one_in(100) => Operation::Send(key, upload, 1, self.random.body(MIN_PART)),
            _ => Operation::Send(key, upload, self.pick(&[1, 2, 2, 3]).unwrap(), self.body()),
        }
    }

    /// For several clients at once, on two keys. Every body differs, so that a read says which write it saw.
    pub fn contended(&self, last_seen: &str) -> Operation {
        let (key, body) = (self.pick(&KEYS[..2]).unwrap(), self.random.body(self.pick(&[8, 8, 8, 70_000]).unwrap()));
        match self.random.below(10) {
            0 => Operation::Put(key, body, Condition::None, None),
            1 | 2 => Operation::Put(key, body, Condition::Absent, None),
            3 | 4 => Operation::Put(key, body, Condition::Matches(last_seen.into()), None),
            5 => Operation::Delete(key, None, false),
            6 => Operation::List { prefix: "", delimiter: "", after: "", limit: 1000 },
            _ => Operation::Get(key, None, Condition::None),
        }
    }
}
