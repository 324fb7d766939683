//! Writing a manifest in pages, and walking through one from any byte or any part.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::records::{Body, BodyId, Extent, Manifest, ManifestPage, PageStart};
use super::{Engine, Error, Object, Result, keys};
use crate::limits::EXTENTS_PER_PAGE;
use crate::meta::{Batch, Meta, Row};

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
    batch.put(keys::body(id), &manifest);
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
