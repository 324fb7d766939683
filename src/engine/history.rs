//! The versions of one key, and how they are found in the three ranges of rows.
//!
//! A key has at most one current row, an object or a delete marker, and it is newer than all its older rows.

use super::keys::{self, Table};
use super::records::{Summary, Version};
use super::{Bucket, Engine, Error, ObjectKey, Result, Stamp, VersionId};
use crate::meta::{Read, Row};
use crate::telemetry::Stage;

/// A version, with the row that it was read from.
#[derive(Clone)]
pub(super) struct Stored {
    pub row: Row,
    pub version: Version,
    /// The row that holds the inline body or the manifest, if it was asked for.
    pub body: Option<Row>,
}

impl Stored {
    pub fn from_row(row: Row) -> Result<Self> {
        Ok(Self { version: row.record()?, row, body: None })
    }

    pub fn summary(&self) -> &Summary {
        &self.version.summary
    }

    pub fn is_latest(&self) -> bool {
        self.row.key.first() != Some(&(Table::Older as u8))
    }
}

/// A key's current version, and the older one that was asked for, from one snapshot.
pub(super) struct Found {
    pub latest: Option<Stored>,
    pub older: Option<Stored>,
}

impl Found {
    /// The version with this id, or the current one.
    pub fn select(self, id: Option<VersionId>) -> Option<Stored> {
        self.latest.filter(|latest| id.is_none_or(|id| latest.summary().id == id)).or(self.older)
    }

    pub fn peek(&self, id: Option<VersionId>) -> Option<&Stored> {
        self.latest.as_ref().filter(|latest| id.is_none_or(|id| latest.summary().id == id)).or(self.older.as_ref())
    }

    pub fn stamped(self, stamp: Stamp) -> Option<Stored> {
        self.latest.filter(|latest| latest.summary().stamp == stamp).or(self.older)
    }

    pub fn peek_stamped(&self, stamp: Stamp) -> Option<&Stored> {
        self.latest.as_ref().filter(|latest| latest.summary().stamp == stamp).or(self.older.as_ref())
    }

    /// Like `select`, but only an object will do.
    pub fn object(self, id: Option<VersionId>) -> Result<Stored> {
        match (self.select(id), id) {
            (Some(stored), _) if !stored.summary().is_marker() => Ok(stored),
            (marker, None) => Err(Error::NoSuchKey { marker: marker.map(|marker| marker.summary().id) }),
            (Some(marker), Some(version)) => {
                Err(Error::IsDeleteMarker { version, modified: marker.summary().modified })
            }
            (None, Some(_)) => Err(Error::NoSuchVersion),
        }
    }
}

/// Which answer holds a version's row, and which the row of its body.
type Place = Option<(usize, Option<usize>)>;

/// The reads for a key's current object, its current delete marker, and its older version `id`.
pub(super) fn reads_of_versions(
    bucket: &Bucket,
    key: &ObjectKey,
    id: Option<VersionId>,
    bodies: bool,
) -> (Vec<Read>, [Place; 3]) {
    let key = key.as_str();
    let mut reads = Vec::with_capacity(6);
    // Adds a read, and returns where its row and the row of its body will be.
    let mut ask = |read: Read, with_body: bool| {
        reads.push(read);
        let at = reads.len() - 1;
        reads.extend(with_body.then_some(Read::Follow(at)));
        (at, with_body.then_some(at + 1))
    };
    let current = ask(Read::Get(Table::Current.of(bucket.id, key)), bodies);
    let marker = bucket.has_history().then(|| ask(Read::Get(Table::Markers.of(bucket.id, key)), false));
    let older = id.filter(|_| bucket.has_history()).map(|id| match id.stamp() {
        Some(stamp) => ask(Read::Get(keys::older(bucket.id, key, stamp)), bodies),
        None => {
            let (alias, _) = ask(Read::Get(keys::alias(bucket.id, key, id)), false);
            ask(Read::Follow(alias), bodies)
        }
    });
    (reads, [Some(current), marker, older])
}

impl Engine {
    pub(super) async fn find(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        id: Option<VersionId>,
        bodies: bool,
    ) -> Result<Found> {
        let _timer = Stage::Lookup.time();
        let (reads, [current, marker, older]) = reads_of_versions(bucket, key, id, bodies);
        let mut answers = self.meta.read(reads).await?;
        let mut take = |place: Place| -> Result<Option<Stored>> {
            let mut row_at = |at: usize| answers.get_mut(at).and_then(Vec::pop);
            let Some((row, body_at)) = place.and_then(|(at, body_at)| Some((row_at(at)?, body_at))) else {
                return Ok(None);
            };
            Ok(Some(Stored { body: body_at.and_then(row_at), ..Stored::from_row(row)? }))
        };
        let latest = take(current)?.or(take(marker)?);
        Ok(Found { latest, older: take(older)?.filter(|older| Some(older.summary().id) == id) })
    }

    /// Like `find` for the version with this stamp, whatever its id, and with the row of its tombstone.
    pub(super) async fn find_stamped(
        &self,
        bucket: &Bucket,
        key: &ObjectKey,
        stamp: Stamp,
        bodies: bool,
    ) -> Result<(Found, Option<Row>)> {
        let (id, key) = (bucket.id, key.as_str());
        let rows = [Table::Current.of(id, key), keys::older(id, key, stamp), Table::Markers.of(id, key)];
        let reads = rows.into_iter().chain([keys::stamped(Table::Tombstones, id, key, stamp)]).map(Read::Get);
        let follows = [0, 1].into_iter().filter(|_| bodies).map(Read::Follow);
        let mut answers = self.meta.read(reads.chain(follows).collect()).await?;
        let [current, older, marker, tombstone, current_body, older_body] =
            std::array::from_fn(|at| answers.get_mut(at).and_then(Vec::pop));
        let stored = |row: Option<Row>, body| {
            row.map(|row| Ok::<_, Error>(Stored { body, ..Stored::from_row(row)? })).transpose()
        };
        Ok((Found { latest: stored(current.or(marker), current_body)?, older: stored(older, older_body)? }, tombstone))
    }
}
