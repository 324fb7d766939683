//! Writing a manifest in pages, and walking through one from any byte or any part.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::records::{Blob, Body, BodyId, Extent, Manifest, ManifestPage, PageStart};
use super::upkeep::rows;
use super::{Engine, Error, Object, Result, keys};
use crate::limits::EXTENTS_PER_PAGE;
use crate::meta::{Batch, Meta, Record, Row};

pub(super) fn write(id: BodyId, extents: Vec<Extent>, batch: &mut Batch) {
    let mut manifest = Manifest { first_page: ManifestPage::default(), more_pages: Vec::new() };
    let mut start = PageStart { offset: 0, index: 0 };
    for (number, extents) in extents.chunks(EXTENTS_PER_PAGE).enumerate() {
        let page = ManifestPage(extents.to_vec());
        if number == 0 {
            manifest.first_page = page;
        } else {
            manifest.more_pages.push(start);
            batch.put(keys::manifest_page(id, number), &page);
        }
        start = extents.iter().fold(start, PageStart::after);
    }
    // The link lets a download read the object and the place of its first bytes at once.
    let link = extents.first().map(|extent| rows::location(extent.blob.name).into());
    batch.put_raw(keys::body(id), link, manifest.to_stored());
}

impl PageStart {
    fn after(self, extent: &Extent) -> Self {
        Self { offset: self.offset + extent.blob.size, index: self.index + 1 }
    }
}

/// Yields a manifest's extents in order, with where each starts, reading one page at a time.
pub(super) struct Walk {
    meta: Arc<dyn Meta>,
    id: BodyId,
    more_pages: Vec<PageStart>,
    pages_read: usize,
    extents: VecDeque<Extent>,
    position: PageStart,
}

impl Walk {
    pub fn new(meta: Arc<dyn Meta>, id: BodyId, head: Option<&Row>) -> Result<Self> {
        let Manifest { first_page, more_pages } = head.ok_or_else(|| missing(id))?.record()?;
        let position = PageStart { offset: 0, index: 0 };
        Ok(Self { meta, id, more_pages, pages_read: 0, extents: first_page.0.into(), position })
    }

    /// For a caller that has not read the manifest's first row.
    pub async fn open(meta: Arc<dyn Meta>, id: BodyId) -> Result<Self> {
        let head = meta.get(keys::body(id)).await?;
        Self::new(meta, id, head.as_ref())
    }

    /// Before the first `next`, passes over whole pages for as long as the following one starts early enough.
    pub fn skip_pages(mut self, starts_early_enough: impl Fn(&PageStart) -> bool) -> Self {
        if let Some(last) = self.more_pages.partition_point(starts_early_enough).checked_sub(1) {
            (self.pages_read, self.position) = (last, self.more_pages[last]);
            self.extents.clear();
        }
        self
    }

    pub async fn next(&mut self) -> Result<Option<(PageStart, Extent)>> {
        if self.extents.is_empty() && self.pages_read < self.more_pages.len() {
            self.pages_read += 1;
            let row = self.meta.get(keys::manifest_page(self.id, self.pages_read)).await?;
            self.extents = row.ok_or_else(|| missing(self.id))?.record::<ManifestPage>()?.0.into();
        }
        Ok(self.extents.pop_front().map(|extent| {
            let next = self.position.after(&extent);
            (std::mem::replace(&mut self.position, next), extent)
        }))
    }

    /// After an error, `blobs` has those that could be read.
    pub async fn append_blobs(mut self, blobs: &mut Vec<Blob>) -> Result<()> {
        while let Some((_, extent)) = self.next().await? {
            blobs.push(extent.blob);
        }
        Ok(())
    }

    /// Deletes the manifest's rows.
    pub fn delete(&self, batch: &mut Batch) {
        batch.delete(keys::body(self.id));
        (1..=self.more_pages.len()).for_each(|page| batch.delete(keys::manifest_page(self.id, page)));
    }
}

pub(super) fn missing(id: BodyId) -> Error {
    Error::Internal(format!("the index has lost a row of body {}", id.0))
}

impl Engine {
    pub(super) async fn blobs_of(&self, id: BodyId, blobs: &mut Vec<Blob>) -> Result<()> {
        Walk::open(self.meta.clone(), id).await?.append_blobs(blobs).await
    }

    /// Up to `limit` parts of a multipart object after the first `skip`, each with its bytes' place in the object.
    pub async fn object_parts(&self, object: &Object, skip: u32, limit: usize) -> Result<Vec<(Range<u64>, Extent)>> {
        let Body::Manifest(id) = object.version().body else { return Ok(Vec::new()) };
        let mut walk =
            Walk::new(self.meta.clone(), id, object.stored.body.as_ref())?.skip_pages(|page| page.index <= skip);
        let mut parts = Vec::new();
        while parts.len() < limit
            && let Some((start, extent)) = walk.next().await?
        {
            if start.index >= skip {
                parts.push((start.offset..start.offset + extent.blob.size, extent));
            }
        }
        Ok(parts)
    }
}

/// Over S3, a second page takes more than a gigabyte of parts.
#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::Bytes;
    use futures_util::future::join_all;
    use futures_util::{TryStreamExt, stream};

    use super::*;
    use crate::ambient::System;
    use crate::blobs::drive::Drive;
    use crate::blobs::storage::Storage;
    use crate::config::MetaEngine;
    use crate::engine::objects::Content;
    use crate::engine::records::{BucketRecord, Event};
    use crate::engine::{
        AccountId, BucketName, Collector, Deletion, ETag, Intake, NewObject, ObjectKey, Parts, Stowage, Worker,
    };
    use crate::meta::embedded::Embedded;
    use crate::meta::{BULK, Scan};

    const PART: usize = 2;

    /// Stores `body` as an object with a blob for every `PART` bytes.
    async fn put_in_parts(engine: &Engine, body: &[u8]) -> NewObject {
        let name = BucketName::new("bucket").unwrap();
        engine.create_bucket(&name, BucketRecord::default()).await.unwrap();
        let intake = || Intake { stowage: Stowage { is_part: true, ..Stowage::default() }, ..Intake::default() };
        let stage = |part| engine.stage::<Error>(stream::iter([Ok(Bytes::copy_from_slice(part))]), intake());
        let staged: Vec<_> = join_all(body.chunks(PART).map(stage)).await.into_iter().map(Result::unwrap).collect();

        let (id, mut batch) = (engine.new_body_id(), Batch::default());
        let extents = staged
            .iter()
            .map(|part| Extent { blob: part.place.attach_blob(&mut batch).unwrap(), part: None })
            .collect();
        write(id, extents, &mut batch);
        let (size, etag) = (body.len() as u64, Some(ETag::single([0; 16])));
        let content = Content { body: Body::Manifest(id), size, etag, checksum: None, upload: None, batch };
        let (bucket, key) = (engine.bucket(&name).await.unwrap(), ObjectKey::new("key".into()).unwrap());
        let mut new = NewObject::plain(bucket, key, AccountId::FIRST);
        engine.try_push(&mut new, &content, Event::Completed).await.unwrap().unwrap();
        new
    }

    #[tokio::test]
    async fn a_manifest_of_three_pages_is_read_from_anywhere_and_collected_whole() {
        let folder = tempfile::tempdir().unwrap();
        let drive = Drive::open(folder.path()).unwrap();
        let meta = Arc::new(Embedded::open(&drive, MetaEngine::Fjall, &System).unwrap());
        let engine = Engine::new(Parts {
            meta: meta.clone(),
            storage: Storage::new(Default::default(), Arc::new(drive.blobs()), Default::default(), 0),
            clock: Arc::new(System),
            entropy: Arc::new(System),
            site: 0,
            site_name: String::new(),
            upload_expiry: Duration::MAX,
            worm: false,
            aws_targets: Default::default(),
        });
        let body: Vec<u8> = (0..=250).cycle().take((2 * EXTENTS_PER_PAGE + 2) * PART).collect();
        let NewObject { bucket, key, owner, .. } = put_in_parts(&engine, &body).await;
        let pages = async || engine.meta.scan(Scan::prefix(vec![BULK], 9)).await.unwrap();
        let suffixes: Vec<_> = pages().await.iter().map(|row| hex::encode(&row.key[17..])).collect();
        assert_eq!(suffixes, ["", "0000000000000001", "0000000000000002"]);

        let object = engine.open_object(&bucket, &key, None).await.unwrap();
        let extents = engine.object_parts(&object, 0, usize::MAX).await.unwrap();
        for edge in [1, EXTENTS_PER_PAGE, 2 * EXTENTS_PER_PAGE] {
            for start in edge * PART - 2..=edge * PART + 1 {
                let chunks = engine.read(&object, start as u64..body.len() as u64 - 1).await.unwrap();
                assert_eq!(chunks.try_collect::<Vec<_>>().await.unwrap().concat(), body[start..body.len() - 1]);
                let skip = start / PART;
                let parts = engine.object_parts(&object, skip.try_into().unwrap(), 2).await.unwrap();
                assert_eq!((&parts[..], parts[0].0.start), (&extents[skip..skip + 2], (skip * PART) as u64));
            }
        }

        drop(object);
        engine
            .delete_object(bucket, key, Deletion { version: None, if_match: None, caller: owner, bypass: false })
            .await
            .unwrap();
        let mut collector = Collector::new(engine.clone());
        while collector.step().await.unwrap() {}
        assert_eq!(pages().await, []);
        for (_, extent) in extents {
            assert!(engine.storage.data_folder().open(extent.blob.name, 0).await.is_err());
        }
        meta.close().await;
    }
}
