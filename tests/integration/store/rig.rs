//! An engine with one bucket, whose clock and collector move only when the test says so.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use stowd::blobs::storage::{Pool, Storage};
use stowd::config::{CompressSettings, MetaEngine, StorageSettings};
use stowd::engine::records::{BucketRecord, Event, Summary, Versioning};
use stowd::engine::settings::StorageClass;
use stowd::engine::upkeep::Sweeper;
use stowd::engine::{
    AccountId, Algorithm, Bucket, BucketName, Collector, Completion, Deleted, Deletion, ETag, Engine, Error, Intake,
    ListedPart, NewObject, ObjectKey, PartNumber, Parts, Result, Revoker, Staged, Stowage, UploadId, UploadStart,
    VersionId, Wanted, Worker, WriteCondition,
};

use super::ambient::{ManualClock, Seeded};
use super::faults::Faulty;
use super::tier::Tier;
use super::{Store, export, files};

pub const UPLOAD_EXPIRY: u32 = 7 * 24 * 60 * 60;

pub struct Rig {
    pub engine: Arc<Engine>,
    pub collector: Collector,
    pub meta: Arc<Faulty>,
    pub clock: Arc<ManualClock>,
    pub entropy: Arc<Seeded>,
    /// The pools of a tiered rig.
    pub warm: Tier,
    pub cold: Tier,
    bucket: BucketName,
    store: Store,
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey::new(name.into()).unwrap()
}

/// A body that arrives in one piece.
pub fn whole(body: &[u8]) -> impl Stream<Item = Result<Bytes>> + use<> {
    stream::iter([Ok(Bytes::copy_from_slice(body))])
}

fn intake(stowage: Stowage) -> Intake {
    Intake { wanted: Wanted::default().with(Algorithm::DEFAULT), stowage, ..Intake::default() }
}

impl Rig {
    pub async fn new() -> Self {
        Self::on(MetaEngine::Fjall).await
    }

    pub async fn on(engine: MetaEngine) -> Self {
        Self::with(engine, StorageSettings::default()).await
    }

    /// `STANDARD_IA` is in the warm pool, both archives are in the cold one, and keys in `.txt` are compressed.
    pub async fn tiered() -> Self {
        let classes = [("STANDARD_IA", "warm"), ("GLACIER", "cold"), ("DEEP_ARCHIVE", "cold")];
        let classes = classes.map(|(class, pool)| (class.into(), pool.into())).into();
        let compress = Some(CompressSettings { extensions: vec![".txt".into()], mime_types: vec!["text/*".into()] });
        Self::with(MetaEngine::Fjall, StorageSettings { classes, compress, ..StorageSettings::default() }).await
    }

    async fn with(engine: MetaEngine, settings: StorageSettings) -> Self {
        let rig = Self::start(Store::new(engine), settings, Arc::default(), Arc::new(Seeded::new(0)), 1);
        rig.create_bucket().await;
        rig
    }

    pub async fn at_site(site: u32) -> Self {
        let entropy = Arc::new(Seeded::new(site));
        let rig = Self::start(Store::new(MetaEngine::Fjall), StorageSettings::default(), Arc::default(), entropy, site);
        rig.create_bucket().await;
        rig
    }

    fn start(
        store: Store,
        settings: StorageSettings,
        clock: Arc<ManualClock>,
        entropy: Arc<Seeded>,
        site: u32,
    ) -> Self {
        let (meta, data) = (Arc::new(Faulty::new(store.meta.clone())), Arc::new(store.drive.blobs()));
        let (warm, cold) = (Tier::new(data.clone()), Tier::new(data.clone()));
        let pools = settings.classes.values().map(|name| {
            let tier = Arc::new(if name == "warm" { warm.clone() } else { cold.clone() });
            (name.clone(), Pool::Remote { direct: tier.clone(), cached: tier })
        });
        let engine = Engine::new(Parts {
            meta: meta.clone(),
            storage: Storage::new(settings.clone(), data, pools.collect(), 0),
            clock: clock.clone(),
            entropy: entropy.clone(),
            site,
            site_name: String::new(),
            upload_expiry: Duration::from_secs(UPLOAD_EXPIRY.into()),
            worm: false,
            aws_targets: Default::default(),
        });
        let (collector, bucket) = (Collector::new(engine.clone()), BucketName::new("bucket").unwrap());
        Self { engine, collector, meta, clock, entropy, warm, cold, bucket, store }
    }

    /// The process that would follow if this one were killed now.
    pub fn after_crash(&self) -> Self {
        let store = Store::open(&self.store.crash_image(), self.store.engine).unwrap();
        Self::start(store, self.engine.storage().settings.clone(), self.clock.clone(), self.entropy.clone(), 1)
    }

    pub async fn create_bucket(&self) {
        self.engine
            .create_bucket(&self.bucket, BucketRecord { owner: AccountId::FIRST, ..BucketRecord::default() })
            .await
            .unwrap();
    }

    pub async fn bucket(&self) -> Bucket {
        self.engine.bucket(&self.bucket).await.unwrap()
    }

    pub async fn set_versioning(&self, versioning: Versioning) {
        self.configure(|record| record.versioning = versioning).await;
    }

    pub async fn configure(&self, change: impl Fn(&mut BucketRecord)) {
        let updated = self.engine.update_bucket(self.bucket().await, |record| {
            change(record);
            Ok::<_, Error>(())
        });
        updated.await.unwrap();
    }

    pub async fn target(&self, name: &str) -> NewObject {
        NewObject::plain(self.bucket().await, key(name), AccountId::FIRST)
    }

    pub async fn stage(&self, body: impl Stream<Item = Result<Bytes>>) -> Result<Staged> {
        self.engine.stage(body, intake(Stowage::default())).await
    }

    pub async fn commit(&self, name: &str, staged: Staged) -> Result<Summary> {
        self.engine.put_object(self.target(name).await, staged, Algorithm::DEFAULT, Event::Put).await
    }

    pub async fn put(&self, name: &str, body: &[u8]) -> Summary {
        self.put_in(StorageClass::Standard, name, body).await
    }

    pub async fn put_in(&self, class: StorageClass, name: &str, body: &[u8]) -> Summary {
        self.put_stream(class, name, whole(body)).await
    }

    pub async fn put_stream(
        &self,
        class: StorageClass,
        name: &str,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Summary {
        let new = NewObject { class, ..self.target(name).await };
        let staged = self.engine.stage(body, intake(self.engine.stowage(&new.key, &new.attributes, class))).await;
        self.engine.put_object(new, staged.unwrap(), Algorithm::DEFAULT, Event::Put).await.unwrap()
    }

    pub async fn copy(&self, from: &str, to: &str) -> Summary {
        let source = self.engine.open_object(&self.bucket().await, &key(from), None).await.unwrap();
        self.engine.copy_object(source, self.target(to).await, None, None).await.unwrap()
    }

    /// With no range, the whole object.
    pub async fn read(&self, name: &str, id: Option<VersionId>, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        let object = self.engine.open_object(&self.bucket().await, &key(name), id).await?;
        let chunks = self.engine.read(&object, range.unwrap_or(0..object.version().summary.size)).await?;
        Ok(chunks.try_collect::<Vec<_>>().await?.concat())
    }

    /// `None` if the key has no object.
    pub async fn get(&self, name: &str) -> Option<Bytes> {
        match self.read(name, None, None).await {
            Err(Error::NoSuchKey { .. }) => None,
            body => Some(body.unwrap().into()),
        }
    }

    pub async fn delete(&self, name: &str, id: Option<VersionId>) -> Deleted {
        self.engine
            .delete_object(
                self.bucket().await,
                key(name),
                Deletion { version: id, if_match: None, caller: AccountId::FIRST, bypass: false },
            )
            .await
            .unwrap()
    }

    pub async fn start_upload(&self, name: &str) -> UploadId {
        let start = UploadStart { initiator: AccountId::FIRST, checksum: None, conditions: Vec::new() };
        self.engine.create_upload(self.target(name).await, start).await.unwrap().id
    }

    pub async fn put_part(&self, name: &str, id: UploadId, number: u16, body: &[u8]) -> Result<ListedPart> {
        let (bucket, number) = (self.bucket().await, PartNumber::parse(&number.to_string())?);
        let upload = self.engine.upload(&bucket, &key(name), id).await?;
        let staged = self.engine.stage(whole(body), intake(self.engine.stowage_of_parts(&key(name), &upload))).await?;
        let part = self.engine.put_part(bucket, &upload, number, staged, None).await?;
        Ok(ListedPart { number, etag: Some(ETag::single(part.digest.md5)), checksums: Vec::new() })
    }

    pub async fn complete(&self, name: &str, id: UploadId, parts: &[&ListedPart]) -> Result<Summary> {
        let parts =
            parts.iter().map(|&&ListedPart { number, etag, .. }| ListedPart { number, etag, checksums: vec![] });
        let (parts, condition) = (parts.collect(), WriteCondition::None);
        let claim = Completion { parts, condition, size: None, checksum: None, checksum_type: None, provenance: None };
        self.engine.complete_upload(self.bucket().await, key(name), id, claim).await
    }

    /// Steps the collector and the sweepers until they find nothing to do, and returns how many blobs are left.
    pub async fn collect(&mut self) -> usize {
        loop {
            let commits = self.meta.commits();
            for pool in self.engine.storage().pools().keys() {
                Sweeper::new(self.engine.clone(), pool).step().await.unwrap();
            }
            Revoker(self.engine.clone()).step().await.unwrap();
            if !self.collector.step().await.unwrap() && self.meta.commits() == commits {
                return self.blobs().len();
            }
        }
    }

    pub fn blobs(&self) -> Vec<PathBuf> {
        files(&self.store.drive.root().join("blobs"))
    }

    /// The table's letter for each row.
    pub async fn tables(&self) -> String {
        export(&*self.meta).await.iter().map(|row| char::from(row.key[0])).collect()
    }

    /// Only buckets, cursors and reserved names may outlast collection.
    pub async fn assert_collects_everything(&mut self) {
        assert_eq!(self.collect().await, 0, "blobs are left");
        assert_eq!(self.tables().await.replace(['H', 'b', 'k', 'r'], ""), "", "rows are left");
    }
}
