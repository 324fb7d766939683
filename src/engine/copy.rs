//! Copying an object. Where it can, the copy shares the source's manifest and moves no bytes.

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
        if let (Body::Manifest(id), true) = (source.version().body, present == Some(algorithm) && is_keyed_alike) {
            // While the source's row stands, its manifest has not been released.
            let mut batch = Batch::default();
            batch.check_row(&source.stored.row);
            batch.add(keys::shares(id), 1);
            let Summary { size, etag, checksum, .. } = summary.clone();
            let content = Content { body: Body::Manifest(id), size, etag, checksum, upload: None, batch };
            let _queued = self.lock_key(new.bucket.id, &new.key).await;
            if let Some(written) = self.try_push(&mut new, &content, Event::Copied).await? {
                return Ok(written);
            }
            // The source may be gone by now, but its bytes are pinned and can still be copied.
        }

        self.check_write(&new).await?;
        let bytes = self.read(&source, 0..summary.size).await?;
        let intake = Intake { size: Some(summary.size), wanted: Wanted::default().with(algorithm), keying };
        let staged = self.stage_object(bytes, intake).await?;
        self.put_object(new, staged, algorithm, Event::Copied).await
    }
}
