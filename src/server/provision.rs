//! Makes the buckets that the config, the environment and the flags name, and gives them their settings.
//!
//! Doing it again changes nothing. A bucket's settings change in one commit, and no bucket or object is ever removed.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use crate::ambient::Entropy;
use crate::config::Settings;
use crate::engine::records::BucketRecord;
use crate::engine::settings::Standing;
use crate::engine::{AccountId, Bucket, BucketName, Engine, Error};
use crate::kms::{Kms, KmsError};
use crate::remotes::Remotes;
use crate::replication::Replicator;
use crate::s3::{DEFAULT_REGION, DeclaredBucket};
use crate::sites::Sites;

/// Needs no store. Fails with the first fault of each bucket.
pub fn declared_buckets(settings: &Settings, entropy: &dyn Entropy) -> Result<Vec<DeclaredBucket>> {
    let (mut buckets, mut faults) = (Vec::new(), Vec::new());
    for (name, seed) in &settings.buckets {
        match DeclaredBucket::read(name, seed, settings, entropy) {
            Ok(bucket) => buckets.push(bucket),
            Err(fault) => faults.push(format!("{fault:#}")),
        }
    }
    if faults.is_empty() { Ok(buckets) } else { Err(anyhow!(faults.join("\n"))) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Waits for no other server.
    Start,
    /// Changes no setting.
    Check,
    Apply,
}

#[derive(Default)]
pub struct Progress {
    /// The keys that changed something, or in a check would.
    pub applied: Vec<String>,
    pub warnings: Vec<String>,
    /// The buckets whose replication rules wait for the group's primary.
    pub waiting: Vec<BucketName>,
}

pub struct Provisioner {
    pub engine: Arc<Engine>,
    pub kms: Arc<Kms>,
    pub remotes: Arc<Remotes>,
    pub replicator: Arc<Replicator>,
    pub sites: Arc<Sites>,
    pub region: Option<String>,
}

impl Provisioner {
    pub async fn at_start(&self, buckets: &[DeclaredBucket]) -> Result<Vec<BucketName>> {
        let mut progress = Progress::default();
        for declared in buckets {
            match self.bucket(declared, Pass::Start, &mut progress).await {
                // Only a running server lets the operator make room.
                Err(error) if matches!(error.downcast_ref(), Some(Error::Full)) => {
                    tracing::error!(bucket = declared.name.as_str(), "cannot set up the bucket: the drive is full");
                }
                result => result?,
            }
        }
        progress.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(progress.waiting)
    }

    pub async fn bucket(&self, declared: &DeclaredBucket, pass: Pass, progress: &mut Progress) -> Result<()> {
        match self.settle(declared, pass, progress).await {
            Err(error) if error.is::<Error>() => {
                Err(error).with_context(|| format!("cannot set up bucket \"{}\"", declared.name))
            }
            result => result,
        }
    }

    async fn settle(&self, declared: &DeclaredBucket, pass: Pass, progress: &mut Progress) -> Result<()> {
        let (name, key) = (&declared.name, declared.key());
        let is_own = self.is_named_for_good(name, pass).await?;
        let is_absent = self.find(name).await?.is_none();
        if let Some((region, own)) = declared.region.as_ref().zip(self.region.as_ref())
            && is_absent
            && region != own
        {
            progress.warnings.push(format!("{key}: not made here; it is left to a site in {region}"));
            return Ok(());
        }
        self.remotes.refresh().await?;
        let changed = if is_absent && let Some(changed) = self.create(declared, is_own, pass).await? {
            progress.applied.push(key.clone());
            changed
        } else {
            let bucket = self.engine.bucket(name).await?;
            if let Some(why) = self.why_not_ours(&bucket) {
                let is_alike = declared.apply(&mut BucketRecord::clone(&bucket), true).is_ok_and(|it| it.is_empty());
                if !is_alike || self.check_region(declared, &bucket).is_err() {
                    progress.warnings.push(format!("{key}: not applied, since {why}"));
                }
                return Ok(());
            }
            let changed = self.update(declared, bucket, is_own, pass).await?;
            progress.applied.extend(changed.iter().map(|setting| format!("{key}.{setting}")));
            changed
        };
        if !is_own && !declared.targets.is_empty() {
            progress.warnings.push(format!("{key}.replication: waits until the primary has been reached"));
            progress.waiting.push(name.clone());
        } else if pass == Pass::Apply && changed.contains(&"replication") {
            self.probe_destinations(declared, progress).await?;
        }
        Ok(())
    }

    /// In a group, a bucket from another config than the primary's gives way to one of its name, but only for as long
    /// as it has no holders. So its replication rules wait until the primary is known to have no such bucket.
    async fn is_named_for_good(&self, name: &BucketName, pass: Pass) -> Result<bool> {
        self.sites.refresh().await?;
        let Some(group) = self.sites.group().filter(|group| group.primary() != group.name()) else { return Ok(true) };
        let home = self.find(name).await?.and_then(|bucket| bucket.home.clone());
        Ok(home.is_some_and(|home| home.standing > Standing::Seeded)
            || (pass != Pass::Start && group.hear_from_primary(name).await))
    }

    async fn find(&self, name: &BucketName) -> Result<Option<Bucket>, Error> {
        match self.engine.bucket(name).await {
            Err(Error::NoSuchBucket) => Ok(None),
            found => found.map(Some),
        }
    }

    /// `None` if another gateway or a client was first.
    async fn create(&self, declared: &DeclaredBucket, is_own: bool, pass: Pass) -> Result<Option<Vec<&'static str>>> {
        let region = declared.region.clone().or(self.region.clone());
        let mut record = BucketRecord { owner: AccountId::FIRST, region, ..BucketRecord::default() };
        // Rules that have to wait are checked now too.
        self.change(declared, &mut record.clone(), true)?;
        let changed = self.change(declared, &mut record, is_own)?;
        if pass != Pass::Check {
            match self.engine.create_bucket(&declared.name, record).await {
                Err(Error::BucketExists) => return Ok(None),
                result => result?,
            }
            if let Some(group) = self.sites.group() {
                // A peer's news, or another gateway's start, can have it adopted first.
                while let Some(bucket) = self.find(&declared.name).await?.filter(|bucket| bucket.home.is_none()) {
                    group.adopt(&bucket).await?;
                }
            }
            self.spread(&declared.name, pass).await;
        }
        Ok(Some(changed))
    }

    async fn update(
        &self,
        declared: &DeclaredBucket,
        bucket: Bucket,
        is_own: bool,
        pass: Pass,
    ) -> Result<Vec<&'static str>> {
        self.check_region(declared, &bucket)?;
        let fits_a_new_one = || self.change(declared, &mut BucketRecord::default(), is_own).is_ok();
        let changed = match self.change(declared, &mut BucketRecord::clone(&bucket), is_own) {
            // What a client has done to one bucket must not keep the server down.
            Err(fault) if pass == Pass::Start && fits_a_new_one() => {
                tracing::error!("not applied: {fault:#}");
                Vec::new()
            }
            changed => changed?,
        };
        if pass != Pass::Check && !changed.is_empty() {
            let change = |record: &mut BucketRecord| match self.why_not_ours(record) {
                Some(_) => Err(Error::Contended.into()),
                None => self.change(declared, record, is_own).map(drop),
            };
            self.engine.update_bucket(bucket, change).await?;
            self.spread(&declared.name, pass).await;
        }
        Ok(changed)
    }

    /// Adds the checks that need a running server.
    fn change(&self, declared: &DeclaredBucket, record: &mut BucketRecord, is_own: bool) -> Result<Vec<&'static str>> {
        let changed = declared.apply(record, is_own)?;
        let key_id = record.encryption.as_ref().and_then(|setting| setting.key_id.as_ref());
        if let Some(id) = key_id.filter(|id| changed.contains(&"encryption") && !self.kms.has_key(id)) {
            return Err(declared.fault("encryption", KmsError::UnknownKey(id.clone())));
        }
        if changed.contains(&"replication") {
            if let Some(replication) = &mut record.replication {
                replication.saved = self.engine.now();
                if let Some(rule) = replication.rules.iter().find(|rule| !self.knows(&rule.target)) {
                    return Err(declared.fault("replication", format_args!("{} is no remote target", rule.target)));
                }
            }
            self.sites.apply_replication(&declared.name, record, None);
        }
        Ok(changed)
    }

    pub fn knows(&self, target: &str) -> bool {
        self.remotes.get(target).is_some() || self.sites.group().is_some_and(|group| group.name() == target)
    }

    fn why_not_ours(&self, bucket: &BucketRecord) -> Option<String> {
        match bucket.home.as_ref().zip(self.sites.group()) {
            _ if bucket.owner != AccountId::FIRST => Some("the bucket is another account's".into()),
            Some((home, group)) if home.site != group.name() => {
                Some(format!("the bucket's home is the site {}; change it there", home.site))
            }
            _ => None,
        }
    }

    fn check_region(&self, declared: &DeclaredBucket, bucket: &Bucket) -> Result<()> {
        let region = bucket.region.as_deref().or(self.region.as_deref()).unwrap_or(DEFAULT_REGION);
        match declared.region.as_deref().is_none_or(|asked| asked == region) {
            true => Ok(()),
            false => Err(declared.fault("region", format_args!("the bucket is in {region}, and cannot move"))),
        }
    }

    async fn spread(&self, name: &BucketName, pass: Pass) {
        if let Some(group) = self.sites.group().filter(|_| pass == Pass::Apply) {
            group.spread(Some(name)).await;
        }
    }

    /// A fault here refuses nothing, since the target's own config may be rolled out later.
    async fn probe_destinations(&self, declared: &DeclaredBucket, progress: &mut Progress) -> Result<()> {
        let (bucket, mut seen) = (self.engine.bucket(&declared.name).await?, BTreeSet::new());
        for rule in bucket.replication.as_ref().map_or(&[][..], |replication| &replication.rules) {
            // The group makes the bucket at a holder.
            let is_inner = rule.bucket == bucket.name && bucket.home.iter().any(|home| home.has(&rule.target));
            if !is_inner
                && seen.insert(rule.arn())
                && let Err(why) = self.replicator.check_destination(&bucket, rule).await
            {
                progress.warnings.push(format!("{}.replication: saved, but {why}", declared.key()));
            }
        }
        Ok(())
    }
}
