//! Copies a body as it is stored, so without its key, into new blobs. Its parts and their digests stay as they are.

use std::sync::Arc;

use super::manifest::{self, Walk};
use super::placing::Placed;
use super::records::{Blob, Body, BodyId, Extent, InlineBody, PartDigest};
use super::{Engine, Error, Object, Result, inline};
use crate::blobs::frame::compressed::{self, Packer};
use crate::blobs::frame::{self, Framing};
use crate::blobs::storage::Destination;
use crate::meta::Batch;

/// Durable blobs that no manifest owns yet. Dropping this leaves nothing behind.
pub(super) struct Duplicate {
    id: BodyId,
    blobs: Vec<(Placed, Option<PartDigest>)>,
}

impl Duplicate {
    /// Adds to `batch` what makes the blobs a body.
    pub fn attach(&self, batch: &mut Batch) -> Body {
        self.blobs.iter().for_each(|(placed, _)| placed.attach(batch));
        let extents = self.blobs.iter().map(|(placed, part)| Extent { blob: placed.blob, part: part.clone() });
        manifest::write(self.id, extents.collect(), batch);
        Body::Manifest(self.id)
    }

    pub fn committed(self) {
        self.blobs.into_iter().for_each(|(placed, _)| placed.committed());
    }
}

impl Engine {
    /// The object must be open for reading, which keeps its blobs for as long as this takes.
    pub(super) async fn duplicate(self: &Arc<Self>, object: &Object, destination: &Destination) -> Result<Duplicate> {
        let (row, mut blobs) = (object.stored.body.as_ref(), Vec::new());
        match object.version().body {
            Body::Empty => {}
            Body::Inline(id) => {
                let body = row.ok_or_else(|| manifest::missing(id))?.record()?;
                blobs.push((self.place_inline(id, body, destination).await?, None));
            }
            Body::Manifest(id) => {
                let mut walk = Walk::new(self.meta.clone(), id, row)?;
                while let Some((_, Extent { blob, part })) = walk.next().await? {
                    self.storage.check_room(destination, blob.stored_size())?;
                    blobs.push((self.copy_blob(blob, destination).await?, part));
                }
            }
        }
        Ok(Duplicate { id: self.new_body_id(), blobs })
    }

    async fn place_inline(&self, id: BodyId, body: InlineBody, destination: &Destination) -> Result<Placed> {
        let InlineBody { salt, cipher, .. } = body;
        body.verify().map_err(|damage| inline::damaged(id, &damage))?;
        let (size, compression, stored) = if body.codec.is_none() {
            (body.frame.len().saturating_sub(frame::overhead(cipher)), None, body.frame)
        } else {
            // A compressed blob has a frame of another form, and a table.
            let mut bytes = body.open(&Framing::new(salt, None)).map_err(|damage| inline::damaged(id, &damage))?;
            let (size, mut packer) = (bytes.len(), Packer::new(salt));
            bytes.resize(size + compressed::OVERHEAD, 0);
            let length = packer.pack(true, &mut bytes, |_| {}).map_err(Error::cannot_compress)?;
            let (compression, table) = packer.finish();
            (size, Some(compression), [&bytes[..length], &table].concat())
        };
        let mut new = self.create_blob(destination, Some(stored.len() as u64)).await?;
        new.append(stored.into()).await?;
        Ok(new.finish().await?.describe(|name| Blob { name, salt, size: size as u64, cipher, compression }))
    }
}
