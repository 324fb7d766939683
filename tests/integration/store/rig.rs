//! An engine with one bucket, whose clock and collector move only when the test says so.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use stowd::blobs::storage::{DATA_FOLDER, Pool, Storage};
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
use super::faults::{Faulty, FaultyBlobs, Steps};
use super::tier::Tier;
use super::{Store, drive_set, export, files};
use stowd::blobs::pool::DriveSet;
use stowd::engine::fsck::Options;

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
    pub steps: Arc<Steps>,
    bucket: BucketName,
    site: u32,
    drives: Option<Arc<DriveSet>>,
    store: Store,
}

/// What outlasts a process.
struct Machine {
    store: Store,
    settings: StorageSettings,
    drives: Option<Arc<DriveSet>>,
    clock: Arc<ManualClock>,
    entropy: Arc<Seeded>,
    steps: Arc<Steps>,
    site: u32,
}

impl Machine {
    fn new(engine: MetaEngine, site: u32, seed: u32) -> Self {
        let ((settings, drives, clock, steps), entropy) = (Default::default(), Arc::new(Seeded::new(seed)));
        Self { store: Store::new(engine), settings, drives, clock, entropy, steps, site }
    }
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
        Self::with(Machine::new(engine, 1, 0)).await
    }

    /// `STANDARD_IA` is in the warm pool, both archives are in the cold one, and keys in `.txt` are compressed.
    pub async fn tiered() -> Self {
        let classes = [("STANDARD_IA", "warm"), ("GLACIER", "cold"), ("DEEP_ARCHIVE", "cold")];
        let classes = classes.map(|(class, pool)| (class.into(), pool.into())).into();
        let compress = Some(CompressSettings { extensions: vec![".txt".into()], mime_types: vec!["text/*".into()] });
        let settings = StorageSettings { classes, compress, ..StorageSettings::default() };
        Self::with(Machine { settings, ..Machine::new(MetaEngine::Fjall, 1, 0) }).await
    }

    /// Blobs go to three drives, one of them parity. The index is not on them.
    pub async fn pooled() -> Self {
        let machine = Machine::new(MetaEngine::Fjall, 1, 0);
        let drives = Some(drive_set(&machine.store.drive.root().join("pool"), 3, 1).await);
        Self::with(Machine { drives, ..machine }).await
    }

    pub async fn at_site(site: u32) -> Self {
        Self::with(Machine::new(MetaEngine::Fjall, site, site)).await
    }

    /// Another site, whose steps count with this one's.
    pub async fn beside(&self, site: u32) -> Self {
        Self::with(Machine { steps: self.steps.clone(), ..Machine::new(MetaEngine::Fjall, site, site) }).await
    }

    async fn with(machine: Machine) -> Self {
        let rig = Self::start(machine);
        rig.create_bucket().await;
        rig
    }

    fn start(Machine { store, settings, drives, clock, entropy, steps, site }: Machine) -> Self {
        let meta = Arc::new(Faulty::new(store.meta.clone(), steps.clone()));
        let data = Arc::new(FaultyBlobs(store.drive.blobs(), steps.clone()));
        let (warm, cold) = (Tier::new(data.clone()), Tier::new(data.clone()));
        let pools = settings.classes.values().map(|name| {
            let tier = Arc::new(if name == "warm" { warm.clone() } else { cold.clone() });
            (name.clone(), Pool::Remote { direct: tier.clone(), cached: tier })
        });
        let pools = pools.chain(drives.clone().map(|set| ("default".into(), Pool::Drives(set))));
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
        Self { engine, collector, meta, clock, entropy, warm, cold, steps, bucket, site, drives, store }
    }

    /// The process that would follow if this one were killed now.
    pub fn after_crash(&self) -> Self {
        let store = Store::open(&self.store.crash_image(), self.store.engine).unwrap();
        Self::start(self.machine_with()(store))
    }

    /// A new process on the same store, to which the old one says nothing more.
    pub fn restarted(self) -> Self {
        Self::start(self.machine_with()(self.store))
    }

    fn machine_with(&self) -> impl FnOnce(Store) -> Machine + use<> {
        let (settings, drives, site) = (self.engine.storage().settings.clone(), self.drives.clone(), self.site);
        let (clock, entropy, steps) = (self.clock.clone(), self.entropy.clone(), self.steps.clone());
        move |store| Machine { store, settings, drives, clock, entropy, steps, site }
    }

    pub async fn create_bucket(&self) {
        self.engine
            .create_bucket(&self.bucket, BucketRecord { owner: AccountId::FIRST, ..BucketRecord::default() })
            .await
            .unwrap();
    }

    pub async fn bucket(&self) -> Bucket {
        self.steps.uncounted(self.engine.bucket(&self.bucket)).await.unwrap()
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
        self.try_collect().await.unwrap();
        self.blobs().len()
    }

    pub async fn try_collect(&mut self) -> Result<()> {
        loop {
            let commits = self.meta.commits();
            for pool in self.engine.storage().pools().keys().map(String::as_str).chain([DATA_FOLDER]) {
                Sweeper::new(self.engine.clone(), pool).step().await?;
            }
            Revoker(self.engine.clone()).step().await?;
            if !self.collector.step().await? && self.meta.commits() == commits {
                return Ok(());
            }
        }
    }

    pub fn blobs(&self) -> Vec<PathBuf> {
        let drives = self.drives.iter().flat_map(|set| set.drives_in()).map(|drive| drive.path.clone());
        drives.chain([self.store.drive.root().into()]).flat_map(|root| files(&root.join("blobs"))).collect()
    }

    /// What fsck finds.
    pub async fn fsck(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.engine.fsck(Options::default(), &mut found).await.unwrap();
        found.iter().map(|finding| format!("{finding:?}")).collect()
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
