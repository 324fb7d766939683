//! What S3 answers for one bucket, from AWS's documentation. It knows nothing of stowd.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use md5::{Digest, Md5};

pub const MIN_PART: usize = 5 << 20;

/// The model numbers versions and uploads itself. Zero is the version `null`.
pub type Id = u32;
pub type Key = &'static str;
pub type Day = i64;

#[derive(Clone, Debug)]
pub enum Operation {
    SetVersioning(Versioning),
    EnableLock,
    Put(Key, Bytes, Condition, Option<Retention>),
    Copy(Key, Option<Id>, Key),
    Get(Key, Option<Id>, Condition),
    /// With whether it bypasses governance.
    Delete(Key, Option<Id>, bool),
    Retain(Key, Id, Option<Retention>, bool),
    Hold(Key, Id, bool),
    Begin(Key),
    Send(Key, Id, u16, Bytes),
    /// With the number and the bytes of each part that it claims.
    Complete(Key, Id, Vec<(u16, Bytes)>, Condition),
    Abort(Key, Id),
    List {
        prefix: Key,
        delimiter: Key,
        after: Key,
        limit: usize,
    },
    ListVersions,
    ListUploads,
    Wait(Day),
    /// Applies a lifecycle rule until it has nothing left to do.
    Expire {
        prefix: Key,
        days: Day,
        noncurrent_days: Day,
        upload_days: Day,
    },
}

#[derive(Clone, Debug)]
pub enum Condition {
    None,
    Absent,
    Matches(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Versioning {
    #[default]
    Never,
    Enabled,
    Suspended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Retention {
    pub is_compliance: bool,
    /// The first day without it.
    pub until: Day,
}

/// An answer is its outcome, and then its facts, in a fixed order.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Text(String),
    Id(Id),
}

type Answer = Result<Vec<Fact>, &'static str>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version {
    pub id: Id,
    /// The bytes and the ETag. `None` for a delete marker.
    pub object: Option<(Bytes, String)>,
    made: Day,
    upload: Option<Id>,
    retention: Option<Retention>,
    is_held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bucket {
    /// Newest first, and never empty.
    pub keys: BTreeMap<Key, Vec<Version>>,
    /// With the day on which each began.
    pub uploads: BTreeMap<(Key, Id), (Day, BTreeMap<u16, Bytes>)>,
    pub has_lock: bool,
    pub today: Day,
    versioning: Versioning,
    last_id: Id,
}

pub fn etag(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

fn text(value: impl ToString) -> Fact {
    Fact::Text(value.to_string())
}

fn id(id: Id) -> Fact {
    if id == 0 { text("null") } else { Fact::Id(id) }
}

impl Bucket {
    pub fn apply(&mut self, operation: &Operation) -> Vec<Fact> {
        let answer = self.answer(operation.clone());
        self.keys.retain(|_, versions| !versions.is_empty());
        answer.map_or_else(|error| vec![text(error)], |facts| [vec![text("OK")], facts].concat())
    }

    fn answer(&mut self, operation: Operation) -> Answer {
        match operation {
            Operation::SetVersioning(Versioning::Suspended) if self.has_lock => return Err("409 InvalidBucketState"),
            Operation::SetVersioning(versioning) => self.versioning = versioning,
            Operation::EnableLock if self.versioning != Versioning::Enabled => return Err("409 InvalidBucketState"),
            Operation::EnableLock => self.has_lock = true,
            Operation::Put(.., Some(_)) if !self.has_lock => return Err("400 InvalidRequest"),
            Operation::Put(key, body, condition, retention) => {
                self.admit(key, &condition)?;
                return Ok(
                    self.push(key, Version { object: Some((body.clone(), etag(&body))), retention, ..<_>::default() })
                );
            }
            Operation::Copy(from, version, to) => return self.copy(from, version, to),
            Operation::Get(key, version, condition) => return self.get(key, version, &condition),
            Operation::Delete(key, None, _) => return Ok(self.hide(key)),
            Operation::Delete(key, Some(version), bypasses) => return self.destroy(key, version, bypasses),
            Operation::Retain(key, version, retention, bypasses) => self.retain(key, version, retention, bypasses)?,
            Operation::Hold(key, version, is_on) => self.object(key, Some(version))?.is_held = is_on,
            Operation::Begin(key) => {
                self.last_id += 1;
                self.uploads.insert((key, self.last_id), (self.today, BTreeMap::new()));
                return Ok(vec![id(self.last_id)]);
            }
            Operation::Send(key, upload, number, body) => {
                self.uploads.get_mut(&(key, upload)).ok_or("404 NoSuchUpload")?.1.insert(number, body.clone());
                return Ok(vec![text(etag(&body))]);
            }
            Operation::Complete(key, upload, parts, condition) => {
                return self.complete(key, upload, &parts, &condition);
            }
            Operation::Abort(key, upload) => drop(self.uploads.remove(&(key, upload)).ok_or("404 NoSuchUpload")?),
            Operation::List { prefix, delimiter, after, limit } => {
                return Ok(self.list(prefix, delimiter, after, limit));
            }
            Operation::ListVersions => return Ok(self.list_versions()),
            Operation::ListUploads => return Ok(self.list_uploads()),
            Operation::Wait(days) => self.today += days,
            Operation::Expire { prefix, days, noncurrent_days, upload_days } => {
                let (today, keys) = (self.today, Vec::from_iter(self.keys.keys().copied()));
                self.uploads.retain(|(key, _), (began, _)| !key.starts_with(prefix) || today - *began <= upload_days);
                keys.into_iter()
                    .filter(|key| key.starts_with(prefix))
                    .for_each(|key| self.expire(key, days, noncurrent_days));
                return Ok([self.list_versions(), self.list_uploads()].concat());
            }
        }
        Ok(Vec::new())
    }

    pub fn current(&self, key: Key) -> Option<&(Bytes, String)> {
        self.keys.get(key)?.first()?.object.as_ref()
    }

    fn object(&mut self, key: Key, id: Option<Id>) -> Result<&mut Version, &'static str> {
        let mut versions = self.keys.entry(key).or_default().iter_mut();
        match (versions.find(|version| id.is_none_or(|id| id == version.id)), id) {
            (Some(version), _) if version.object.is_some() => Ok(version),
            (_, None) => Err("404 NoSuchKey"),
            (Some(_), Some(_)) => Err("405 MethodNotAllowed"),
            (None, Some(_)) => Err("404 NoSuchVersion"),
        }
    }

    fn admit(&self, key: Key, condition: &Condition) -> Result<(), &'static str> {
        match (condition, self.current(key)) {
            (Condition::Absent, Some(_)) => Err("412 PreconditionFailed"),
            (Condition::Matches(_), None) => Err("404 NoSuchKey"),
            (Condition::Matches(wanted), Some((_, etag))) if wanted != etag => Err("412 PreconditionFailed"),
            _ => Ok(()),
        }
    }

    fn push(&mut self, key: Key, version: Version) -> Vec<Fact> {
        let is_numbered = self.versioning == Versioning::Enabled;
        self.last_id += Id::from(is_numbered);
        let version = Version { id: if is_numbered { self.last_id } else { 0 }, made: self.today, ..version };
        let facts = vec![id(version.id), text(version.object.as_ref().map_or("marker", |(_, etag)| etag))];
        let versions = self.keys.entry(key).or_default();
        versions.retain(|older| older.id != version.id);
        versions.insert(0, version);
        facts
    }

    fn copy(&mut self, from: Key, version: Option<Id>, to: Key) -> Answer {
        let source = self
            .object(from, version)
            .map_err(|error| if error.starts_with("405") { "400 InvalidRequest" } else { error });
        let object = source?.object.clone();
        Ok(self.push(to, Version { object, ..Version::default() }))
    }

    fn get(&mut self, key: Key, version: Option<Id>, condition: &Condition) -> Answer {
        let version = self.object(key, version)?;
        let (body, tag) = version.object.as_ref().unwrap();
        match condition {
            Condition::Absent => return Err("304"),
            Condition::Matches(wanted) if wanted != tag => return Err("412 PreconditionFailed"),
            _ => {}
        }
        let mode = version.retention.map_or("", |it| if it.is_compliance { "COMPLIANCE" } else { "GOVERNANCE" });
        Ok(vec![id(version.id), text(tag), text(etag(body)), text(mode), text(version.is_held)])
    }

    fn hide(&mut self, key: Key) -> Vec<Fact> {
        if self.versioning != Versioning::Never {
            return self.push(key, Version::default());
        }
        self.keys.remove(key);
        vec![id(0), text("object")]
    }

    fn is_locked(&self, version: &Version, bypasses: bool) -> bool {
        version.is_held || version.retention.is_some_and(|it| it.until > self.today && (it.is_compliance || !bypasses))
    }

    fn destroy(&mut self, key: Key, doomed: Id, bypasses: bool) -> Answer {
        let found = self.keys.get(key).and_then(|versions| versions.iter().find(|version| version.id == doomed));
        if found.is_some_and(|version| self.is_locked(version, bypasses)) {
            return Err("403 AccessDenied");
        }
        let kind = if found.is_some_and(|version| version.object.is_none()) { "marker" } else { "object" };
        self.keys.entry(key).or_default().retain(|version| version.id != doomed);
        Ok(vec![id(doomed), text(kind)])
    }

    fn retain(&mut self, key: Key, id: Id, new: Option<Retention>, bypasses: bool) -> Result<(), &'static str> {
        let today = self.today;
        let version = self.object(key, Some(id))?;
        if let Some(old) = version.retention.filter(|old| old.until > today)
            && new.is_none_or(|new| new.is_compliance != old.is_compliance || new.until < old.until)
            && (old.is_compliance || !bypasses)
        {
            return Err("403 AccessDenied");
        }
        version.retention = new;
        Ok(())
    }

    fn complete(&mut self, key: Key, upload: Id, claimed: &[(u16, Bytes)], condition: &Condition) -> Answer {
        let digests: Vec<u8> = claimed.iter().flat_map(|(_, body)| Md5::digest(body)).collect();
        let tag = format!("{}-{}", etag(&digests), claimed.len());
        let Some((_, parts)) = self.uploads.get(&(key, upload)) else {
            // A client that repeats itself is answered again.
            let current = self.object(key, None).ok().filter(|it| it.upload == Some(upload));
            let same = current.filter(|it| it.object.as_ref().is_some_and(|(_, etag)| *etag == tag));
            return Ok(vec![id(same.ok_or("404 NoSuchUpload")?.id), text(tag)]);
        };
        if claimed.iter().any(|(number, body)| parts.get(number) != Some(body)) {
            return Err("400 InvalidPart");
        } else if claimed.iter().rev().skip(1).any(|(_, body)| body.len() < MIN_PART) {
            return Err("400 EntityTooSmall");
        }
        self.admit(key, condition)?;
        self.uploads.remove(&(key, upload));
        let body = claimed.iter().map(|(_, body)| &body[..]).collect::<Vec<_>>().concat();
        Ok(self.push(key, Version { object: Some((body.into(), tag)), upload: Some(upload), ..Version::default() }))
    }

    /// Whether more follows, the objects, and then the common prefixes.
    fn list(&self, prefix: Key, delimiter: Key, after: Key, limit: usize) -> Vec<Fact> {
        let mut entries = BTreeSet::new();
        for &key in self.keys.keys().filter(|key| key.starts_with(prefix) && **key > after) {
            let Some((_, etag)) = self.current(key) else { continue };
            entries.insert(match key[prefix.len()..].find(delimiter).filter(|_| !delimiter.is_empty()) {
                Some(at) => (&key[..prefix.len() + at + delimiter.len()], None),
                None => (key, Some(etag)),
            });
        }
        // AWS leaves out a common prefix that does not come after the marker.
        entries.retain(|(name, _)| *name > after);
        let page = || entries.iter().take(limit);
        let objects = page().filter_map(|(key, etag)| Some([text(key), text((*etag)?)])).flatten();
        let prefixes = page().filter(|(_, etag)| etag.is_none()).map(|(prefix, _)| text(prefix));
        [text(entries.len() > limit)].into_iter().chain(objects).chain(prefixes).collect()
    }

    fn list_versions(&self) -> Vec<Fact> {
        let line = |key: Key, age: usize, version: &Version| {
            [
                text(key),
                id(version.id),
                text(age == 0),
                text(version.object.as_ref().map_or("marker", |(_, etag)| etag)),
            ]
        };
        let lines =
            self.keys.iter().flat_map(|(key, all)| all.iter().enumerate().map(move |(age, it)| line(key, age, it)));
        lines.flatten().collect()
    }

    fn list_uploads(&self) -> Vec<Fact> {
        self.uploads.keys().flat_map(|&(key, upload)| [text(key), id(upload)]).collect()
    }

    /// What is due runs out at the next midnight, so on the day after. A version is noncurrent since its successor.
    fn expire(&mut self, key: Key, days: Day, noncurrent_days: Day) {
        let versions = self.keys[key].clone();
        let stays = |pair: &&[Version]| self.today - pair[0].made <= noncurrent_days || self.is_locked(&pair[1], false);
        let mut left = Vec::from_iter(versions.windows(2).filter(stays).map(|pair| pair[1].clone()));
        let (is_due, is_marker) = (self.today - versions[0].made > days, versions[0].object.is_none());
        if !(is_due && is_marker && left.is_empty()) {
            left.insert(0, versions[0].clone());
        }
        self.keys.insert(key, left);
        if is_due && !is_marker {
            self.hide(key);
        }
    }
}
