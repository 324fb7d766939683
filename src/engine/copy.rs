//! Copying an object. Where it can, the copy shares the source's manifest and moves no bytes. In another pool it has
//! copies of the source's blobs, and so still its ETag and its parts.

use std::sync::Arc;

use super::objects::Content;
use super::records::{Body, Event, Summary};
use super::{Algorithm, Engine, Intake, Keying, NewObject, Object, Result, Wanted, keys};

use crate::meta::Batch;

impl Engine {
    /// The copy keeps the source's checksum algorithm unless another is named. An encrypted source must be
    /// unlocked, and shares its bytes only with a copy that has the same data key.
    pub async fn copy_object(
        self: &Arc<Self>,
        source: Object,
        mut new: NewObject,
        algorithm: Option<Algorithm>,
        keying: Option<Keying>,
    ) -> Result<Summary> {
        let summary = source.version().summary.clone();
        let present = summary.checksum.as_ref().map(|checksum| checksum.algorithm);
        let algorithm = algorithm.or(present).unwrap_or(Algorithm::DEFAULT);

        let envelope = source.version().attributes.encryption.as_ref();
        let is_keyed_alike = match (&keying, envelope) {
            (Some(Keying { key, hides_md5 }), Some(old)) => {
                Some(key) == source.data_key() && *hides_md5 == old.method.hides_md5()
            }
            (keying, old) => keying.is_none() && old.is_none(),
        };
        let Body::Manifest(id) = source.version().body else {
            return self.copy_anew(&source, new, algorithm, keying).await;
        };
        if present != Some(algorithm) || !is_keyed_alike {
            return self.copy_anew(&source, new, algorithm, keying).await;
        }

        let content = |body, batch| Content {
            body,
            size: summary.size,
            etag: source.version().own_etag(),
            checksum: summary.checksum.clone(),
            upload: None,
            batch,
        };
        let destination = self.destination(new.class.name())?;
        if self.homes(id).await? == [destination.clone()] {
            // While the source's row stands, its manifest has not been released.
            let mut batch = Batch::default();
            batch.check_row(&source.stored.row);
            batch.add(keys::shares(id), 1);
            let _queued = self.lock_key(new.bucket.id, &new.key).await;
            if let Some(written) = self.try_push(&mut new, &content(Body::Manifest(id), batch), Event::Copied).await? {
                return Ok(written);
            }
            // The source may be gone by now, but its bytes are pinned and can still be copied.
        }

        self.check_write(&new).await?;
        let (copy, mut batch) = (self.duplicate(&source, &destination).await?, Batch::default());
        let written = self.push(new, &content(copy.attach(&mut batch), batch), Event::Copied).await?;
        copy.committed();
        Ok(written)
    }

    /// Reads the source, and stores it as an upload of one part would be.
    async fn copy_anew(
        self: &Arc<Self>,
        source: &Object,
        new: NewObject,
        algorithm: Algorithm,
        keying: Option<Keying>,
    ) -> Result<Summary> {
        self.check_write(&new).await?;
        let (size, stowage) = (source.version().summary.size, self.stowage(&new.key, &new.attributes, new.class));
        let intake = Intake { size: Some(size), wanted: Wanted::default().with(algorithm), keying, stowage };
        let staged = self.stage(self.read(source, 0..size).await?, intake).await?;
        self.put_object(new, staged, algorithm, Event::Copied).await
    }
}
