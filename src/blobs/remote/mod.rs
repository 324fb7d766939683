//! Blobs in another object store: S3, GCS or Azure.
//!
//! A blob is numbered objects of 8 MiB, each one plain PUT, because abandoned multipart uploads cannot be listed.
//! They are `PREFIX/RUN-GROUP/NAME.NUMBER`, where a group is 256 neighbouring names, so that one listing serves the
//! deletion of many blobs.

mod link;
mod reader;
mod service;
mod spool;
mod transport;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;

use self::link::Link;
use self::reader::Reader;
use self::transport::Failure;
use self::writer::{Uploads, Writer};
use super::{BlobError, BlobName, BlobReader, BlobWriter, Blobs};
use crate::config::RemoteSettings;
use crate::limits::{REMOTE_BULK_CALL, REMOTE_DELETE_KEYS, REMOTE_DELETIONS};

/// Part of the stored format, as is the size of a group.
pub(super) const OBJECT_BYTES: usize = 8 << 20;
const NAMES_PER_GROUP: u64 = 256;

pub struct RemoteBlobs {
    link: Arc<Link>,
    uploads: Arc<Uploads>,
    /// Empty, or with a slash at its end.
    prefix: String,
}

/// What the keys of one blob's objects start with.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stem(String);

impl Stem {
    fn object(&self, number: u64) -> Path {
        format!("{}{number}", self.0).into()
    }

    fn of(key: &Path) -> Self {
        Self(key.as_ref().trim_end_matches(|it: char| it.is_ascii_digit()).to_owned())
    }
}

impl RemoteBlobs {
    /// Makes no network call, so a store that is down does not stop the start.
    pub fn new(pool_name: &str, settings: &RemoteSettings) -> anyhow::Result<Self> {
        let store = service::connect(settings).with_context(|| format!("cannot use the pool {pool_name}"))?;
        let prefix = if settings.prefix.is_empty() { String::new() } else { format!("{}/", settings.prefix) };
        Ok(Self { link: Link::new(pool_name, store, &prefix), uploads: Uploads::new(std::env::temp_dir()), prefix })
    }

    /// Names the folder in which uploads wait once memory is used up, instead of the system's temporary one.
    pub fn spilling_to(self, folder: PathBuf) -> Self {
        Self { uploads: Uploads::new(folder), ..self }
    }

    fn stem(&self, name: BlobName) -> Stem {
        Stem(format!("{}{:016x}-{:x}/{name}.", self.prefix, name.run, name.serial / NAMES_PER_GROUP))
    }

    async fn list<T>(&self, prefix: &str, pick: impl Fn(Path) -> Option<T>) -> Result<Vec<T>, Failure> {
        let (mut picked, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..<_>::default() };
            let listing = self.link.store.list_paginated(Some(prefix).filter(|it| !it.is_empty()), options);
            let page = self.link.call(REMOTE_BULK_CALL, listing).await?;
            picked.extend(page.result.objects.into_iter().filter_map(|object| pick(object.location)));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(picked);
            }
        }
    }

    /// Only a listing knows what an unfinished blob has left.
    async fn delete_group(&self, stems: BTreeSet<Stem>) -> Result<(), Failure> {
        let (Some(Stem(first)), Some(Stem(last))) = (stems.first(), stems.last()) else { return Ok(()) };
        let shared = &first[..first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count()];
        let keys = self.list(shared, |key| stems.contains(&Stem::of(&key)).then_some(key)).await?;
        for keys in keys.chunks(REMOTE_DELETE_KEYS) {
            let outcomes = self.link.store.delete_stream(stream::iter(Vec::from(keys)).map(Ok).boxed());
            let deleted = outcomes.map(|outcome| outcome.map(drop).or_else(unless_gone)).try_collect::<()>();
            self.link.call(REMOTE_BULK_CALL, deleted).await?;
        }
        Ok(())
    }
}

fn unless_gone(error: object_store::Error) -> object_store::Result<()> {
    if Failure::from(&error).is_missing_object() { Ok(()) } else { Err(error) }
}

#[async_trait]
impl Blobs for RemoteBlobs {
    /// No store says how much room it has.
    fn check_room(&self, _expected_size: u64) -> Result<(), BlobError> {
        Ok(())
    }

    /// Shows with one short listing whether the store answers, has the bucket and accepts the keys.
    async fn check(&self) -> Result<(), BlobError> {
        self.link.check().await.map_err(|failure| self.link.unavailable(&failure))
    }

    async fn is_down(&self) -> bool {
        self.link.admit().await.is_err()
    }

    async fn create(&self, name: BlobName) -> Result<Box<dyn BlobWriter>, BlobError> {
        self.link.admit().await.map_err(|failure| self.link.unavailable(&failure))?;
        Ok(Box::new(Writer::new(self.link.clone(), self.uploads.clone(), name, self.stem(name))))
    }

    async fn open(&self, name: BlobName, size: u64) -> Result<Box<dyn BlobReader>, BlobError> {
        Ok(Box::new(Reader::new(self.link.clone(), name, self.stem(name), size)))
    }

    async fn names(&self) -> Result<Vec<BlobName>, BlobError> {
        let name = |key: Path| {
            BlobName::parse(key.filename()?.split_once('.')?.0).filter(|&name| self.stem(name) == Stem::of(&key))
        };
        let mut names = self.list(&self.prefix, name).await.map_err(|failure| self.link.unavailable(&failure))?;
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    async fn delete(&self, names: Vec<BlobName>) -> Result<(), BlobError> {
        self.uploads.settled(&names).await;
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for name in names {
            groups.entry((name.run, name.serial / NAMES_PER_GROUP)).or_default().insert(self.stem(name));
        }
        let groups = stream::iter(groups.into_values()).map(Ok);
        let deleted = groups.try_for_each_concurrent(REMOTE_DELETIONS, |stems| self.delete_group(stems));
        deleted.await.map_err(|failure| self.link.unavailable(&failure))
    }
}
