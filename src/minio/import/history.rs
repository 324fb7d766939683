//! The versions of each key, at the source and at the target together.

use std::collections::VecDeque;
use std::fmt;

use anyhow::{Context, Result, anyhow};
use http::{Method, StatusCode};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::lane::{Lane, Side};
use crate::client::{Error, Refusal, Request};
use crate::engine::{ETag, VersionId};
use crate::limits::PAGE_ENTRIES;
use crate::outbound::s3::{Item, Listing, Page};

pub struct Listed {
    /// As its own server knows it. `None` if that has no versions.
    pub own_id: Option<String>,
    pub id: VersionId,
    pub is_marker: bool,
    pub size: u64,
    pub modified: Timestamp,
    pub etag: Option<String>,
    /// Its place among the versions of its key: its time in microseconds, or more if that would not keep their order.
    pub tick: i64,
}

/// One key. Its versions are listed from the oldest on.
pub struct History {
    pub key: String,
    pub source: Vec<Listed>,
    pub target: Vec<Listed>,
}

/// One version, for requests and for the report.
#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub bucket: &'p str,
    pub key: &'p str,
    pub version: &'p Listed,
}

impl Listed {
    pub fn parsed_etag(&self) -> Option<ETag> {
        self.etag.as_deref().and_then(ETag::parse)
    }

    pub fn keeps_its_id(&self) -> bool {
        self.own_id.as_ref().is_none_or(|id| *id == self.id.to_string())
    }

    /// An ETag that stowd cannot hold is not compared.
    pub fn is_copied_as(&self, copy: &Self) -> bool {
        let facts = |it: &Self| (it.id, it.is_marker, it.size, it.modified.as_millisecond());
        facts(self) == facts(copy) && self.parsed_etag().is_none_or(|etag| copy.parsed_etag() == Some(etag))
    }
}

impl History {
    pub fn copy_of(&self, version: &Listed) -> Option<&Listed> {
        // A key can have very many versions, which mostly stand in the same order on both sides.
        let near =
            self.target.partition_point(|copy| copy.modified.as_millisecond() < version.modified.as_millisecond());
        let (before, after) = self.target.split_at(near);
        after.iter().chain(before).find(|copy| copy.id == version.id)
    }

    pub fn lacks(&self, version: &Listed) -> bool {
        self.copy_of(version).is_none_or(|copy| !version.is_copied_as(copy))
    }

    /// Whether a further run would bring it. None does if the target has written over it since.
    pub fn awaits(&self, version: &Listed) -> bool {
        self.copy_of(version).is_none_or(|copy| !version.is_copied_as(copy) && copy.modified <= version.modified)
    }

    pub fn only_at_target(&self) -> impl Iterator<Item = &Listed> {
        let known: std::collections::HashSet<String> = self.source.iter().map(|it| it.id.to_string()).collect();
        self.target.iter().filter(move |copy| !known.contains(&copy.id.to_string()))
    }
}

impl Place<'_> {
    pub fn bare(&self, method: Method) -> Request {
        Request::new(method, &format!("/{}/{}", self.bucket, self.key))
    }

    pub fn at_source(&self, method: Method) -> Request {
        self.version.own_id.iter().fold(self.bare(method), |request, id| request.query("versionId", id))
    }

    pub fn at_target(&self, method: Method) -> Request {
        self.bare(method).query("versionId", &self.version.id.to_string())
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket, self.key)?;
        self.version.own_id.iter().filter(|id| *id != "null").try_for_each(|id| write!(f, " version {id}"))
    }
}

/// An id that is no UUID gives the same UUID in every run.
fn id_of(text: &str) -> VersionId {
    VersionId::parse(text).unwrap_or_else(|_| {
        let bytes = Sha256::digest(text).first_chunk().copied().unwrap_or_default();
        VersionId::Uuid(uuid::Builder::from_random_bytes(bytes).into_uuid().into_bytes())
    })
}

/// `items` has the newest first, unless the server lists its delete markers apart.
fn versions(items: Vec<Item>) -> Result<Vec<Listed>> {
    let is_grouped = items.is_sorted_by_key(|item| item.kind == "marker") && items.iter().any(|it| it.kind == "marker");
    let read = |item: Item| {
        let modified = item.modified.unwrap_or_default().parse().context("the listing has a version with no time")?;
        let own_id = item.version_id.filter(|id| !id.is_empty());
        let (id, is_marker) = (own_id.as_deref().map_or(VersionId::Null, id_of), item.kind == "marker");
        let (size, etag) = if is_marker { (0, None) } else { (item.bytes.unwrap_or(0), item.etag) };
        Ok((item.latest == Some(true), Listed { own_id, id, is_marker, size, modified, etag, tick: 0 }))
    };
    let mut all: Vec<(bool, Listed)> = items.into_iter().rev().map(read).collect::<Result<_>>()?;
    all.dedup_by_key(|(_, version)| version.id);
    if is_grouped {
        all.sort_by_key(|(is_latest, version)| (*is_latest, version.modified));
    }
    let place = |last: &mut i64, (_, version): (bool, Listed)| {
        *last = version.modified.as_microsecond().max(*last + 1);
        Some(Listed { tick: *last, ..version })
    };
    Ok(all.into_iter().scan(-1, place).collect())
}

/// One side's listing, a key at a time.
struct Cursor<'c> {
    bucket: &'c str,
    prefix: &'c str,
    is_source: bool,
    has_versions: bool,
    items: VecDeque<Item>,
    /// `None` at the end.
    next: Option<String>,
}

impl<'c> Cursor<'c> {
    fn new(bucket: &'c str, prefix: &'c str, is_source: bool) -> Self {
        Self { bucket, prefix, is_source, has_versions: true, items: VecDeque::new(), next: Some(String::new()) }
    }

    /// The next key, once all its versions have been read.
    async fn peek(&mut self, side: &mut Side) -> Result<Option<&str>> {
        while let Some(after) = self.next.as_deref()
            && self.items.front().map(|it| &it.key) == self.items.back().map(|it| &it.key)
        {
            let Self { bucket, prefix, has_versions, .. } = *self;
            let listing = Listing { bucket, prefix, has_folders: false, has_versions, limit: PAGE_ENTRIES, after };
            match side.fetch(listing.request()).await {
                Ok((_, xml)) => {
                    let page = Page::parse(&xml).map_err(|why| anyhow!("the listing of {bucket} is faulty: {why}"))?;
                    self.items.extend(page.items);
                    self.next = page.next;
                }
                Err(Error::Refused(refusal)) if refusal.code == "NoSuchBucket" && !self.is_source => self.next = None,
                Err(Error::Refused(Refusal { status: StatusCode::NOT_IMPLEMENTED, .. })) if has_versions => {
                    self.has_versions = false;
                }
                Err(error) => return Err(error).with_context(|| format!("cannot list {bucket}")),
            }
        }
        Ok(self.items.front().map(|item| item.key.as_str()))
    }

    fn take(&mut self, key: &str) -> Result<Vec<Listed>> {
        let count = self.items.iter().take_while(|item| item.key == key).count();
        versions(self.items.drain(..count).collect())
    }
}

/// Asks one side about one key.
pub async fn look_up(side: &mut Side, bucket: &str, key: &str, is_source: bool) -> Result<Vec<Listed>> {
    let mut cursor = Cursor::new(bucket, key, is_source);
    cursor.peek(side).await?;
    cursor.take(key)
}

pub struct Walk<'w> {
    lane: Lane,
    source: Cursor<'w>,
    target: Cursor<'w>,
    /// The greatest key so far.
    reached: String,
}

impl<'w> Walk<'w> {
    pub fn new(lane: Lane, bucket: &'w str) -> Self {
        let (source, target) = (Cursor::new(bucket, "", true), Cursor::new(bucket, "", false));
        Self { lane, source, target, reached: String::new() }
    }

    pub async fn next(&mut self) -> Result<Option<History>> {
        let Self { lane, source, target, reached } = self;
        let keys = [source.peek(&mut lane.source).await?, target.peek(&mut lane.target).await?];
        let Some(key) = keys.into_iter().flatten().min().map(String::from) else { return Ok(None) };
        let mut history = History { source: source.take(&key)?, target: target.take(&key)?, key };
        // Not every server lists its keys in the order of their bytes.
        if history.key < *reached {
            history.target = look_up(&mut lane.target, target.bucket, &history.key, false).await?;
        } else {
            reached.clone_from(&history.key);
        }
        Ok(Some(history))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(entries: &[(&str, &str, u8, bool)]) -> Vec<(String, i64)> {
        let entry = |(element, id, second, is_latest): &(&str, &str, u8, bool)| {
            let time = format!("<LastModified>1970-01-01T00:00:0{second}Z</LastModified>");
            format!(
                "<{element}><Key>k</Key><VersionId>{id}</VersionId><IsLatest>{is_latest}</IsLatest>{time}</{element}>"
            )
        };
        let page = Page::parse(format!("<R>{}</R>", entries.iter().map(entry).collect::<String>()).as_bytes()).unwrap();
        versions(page.items).unwrap().into_iter().map(|it| (it.own_id.unwrap(), it.tick)).collect()
    }

    #[test]
    fn versions_keep_the_order_of_the_listing_whatever_their_times() {
        let listed = order(&[("Version", "c", 1, true), ("DeleteMarker", "b", 2, false), ("Version", "a", 2, false)]);
        assert_eq!(listed, [("a".into(), 2_000_000), ("b".into(), 2_000_001), ("c".into(), 2_000_002)]);
    }

    #[test]
    fn delete_markers_that_are_listed_apart_go_by_their_times() {
        let listed = order(&[("Version", "c", 3, true), ("Version", "a", 1, false), ("DeleteMarker", "b", 2, false)]);
        assert_eq!(listed.into_iter().map(|it| it.0).collect::<String>(), "abc");
    }
}
