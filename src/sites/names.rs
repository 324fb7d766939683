//! The primary's decisions on bucket names, and the adoption of buckets that were made outside the group.

use futures_util::future::join_all;

use super::protocol::Ask;
use super::records::{self, Grave};
use super::{Group, unavailable};
use crate::engine::records::BucketRecord;
use crate::engine::settings::{Home, Standing};
use crate::engine::{AccountId, Bucket, BucketName, Error, Result};
use crate::meta::Batch;

impl Group {
    /// Comes before each of the primary's decisions, so that one that has been replaced finds out if it can.
    pub async fn confirm_primacy(&self) -> Result<()> {
        self.catch_up().await;
        self.refresh().await?;
        match self.primary() {
            primary if primary == self.name() => Ok(()),
            primary => Err(unavailable(format_args!("The primary is now {primary}. Please try again."))),
        }
    }

    /// The site for a new bucket in `region`: `near` if that will do, or else the nearest that is up.
    pub fn site_in(&self, region: Option<&str>, near: &str) -> Option<String> {
        let mut sites = self.by_preference(self.peers.iter().map(|peer| peer.name.as_str()));
        sites.insert(0, self.name().into());
        sites.insert(0, near.into());
        sites.retain(|site| self.is_with(site));
        let of = |site: &str| self.locality_of(site).region;
        let exact = sites.iter().find(|site| region.is_none_or(|region| of(site) == region));
        // A site with no region takes any.
        exact.or_else(|| sites.first().filter(|site| of(site).is_empty())).cloned()
    }

    pub fn regions(&self) -> Vec<String> {
        let mut regions: Vec<_> = self.members().map(|site| self.locality_of(site).region).collect();
        regions.retain(|region| !region.is_empty());
        regions.sort();
        regions.dedup();
        regions
    }

    /// Follows `confirm_primacy`.
    pub async fn create_bucket(&self, name: &BucketName, site: &str, record: BucketRecord) -> Result<()> {
        if record.owner != AccountId::FIRST {
            self.roster.rely_on_accounts().await.map_err(unavailable)?;
        }
        let home = Some(self.new_home(site, Standing::Made));
        self.engine.create_bucket(name, BucketRecord { home, ..record }).await?;
        self.spread(Some(name)).await;
        Ok(())
    }

    /// Deletes it, unless a site has objects in it. Then that site is returned.
    pub async fn delete_bucket(&self, bucket: &Bucket) -> Result<Option<String>> {
        if !self.clashes_on(&bucket.name) {
            self.confirm_primacy().await?;
        }
        let bucket = self.find(&bucket.name).await?.filter(|it| it.id == bucket.id).ok_or(Error::NoSuchBucket)?;
        let Some(home) = &bucket.home else { return self.engine.delete_bucket(bucket).await.map(|()| None) };
        let sites: Vec<&str> = home.sites().chain(home.former.iter().map(String::as_str)).collect();
        let has_objects = async |site: &str| match site {
            _ if site == self.name() => self.engine.has_versions(&bucket).await,
            _ if !self.is_with(site) => Ok(false),
            _ => Ok(self.ask(self.peer(site)?, Ask::HasObjects(bucket.name.clone(), home.birth)).await?.has_objects),
        };
        for (site, answer) in sites.iter().zip(join_all(sites.iter().map(|site| has_objects(site))).await) {
            let unknown = |cause| {
                unavailable(format_args!(
                    "The site {site} may have objects in the bucket, and cannot be asked: {cause}"
                ))
            };
            if answer.map_err(unknown)? {
                return Ok(Some((*site).into()));
            }
        }
        let (mut batch, deleted) = (Batch::freeing_space(), self.engine.now());
        let grave = Grave { name: bucket.name.clone(), birth: home.birth, deleted };
        batch.put(records::grave(&bucket.name, home.birth), &grave);
        if !self.engine.replace_bucket(&bucket.name, Some(&bucket), None, batch).await? {
            return if self.engine.has_versions(&bucket).await? {
                Ok(Some(self.name().into()))
            } else {
                Err(Error::Contended)
            };
        }
        self.spread(Some(&bucket.name)).await;
        Ok(None)
    }

    /// Whether a peer has another bucket of this name. Each is then its own site's to delete.
    pub fn clashes_on(&self, name: &BucketName) -> bool {
        self.peers.iter().any(|peer| peer.view.lock().bucket_clashes.contains(name))
    }

    /// Makes this site the home of every bucket that has none.
    pub(super) async fn adopt_all(&self) -> Result<()> {
        for bucket in self.buckets(|bucket| bucket.home.is_none()).await? {
            self.adopt(&bucket).await?;
        }
        Ok(())
    }

    pub async fn adopt(&self, bucket: &Bucket) -> Result<bool> {
        let standing = match self.primary() == self.name() {
            _ if self.engine.is_in_use(bucket).await? => Standing::Made,
            true => Standing::SeededAtPrimary,
            false => Standing::Seeded,
        };
        let mut record = BucketRecord { home: Some(self.new_home(self.name(), standing)), ..bucket.shared() };
        record.region = record.region.or_else(|| Some(self.locality.region.clone()).filter(|it| !it.is_empty()));
        self.name_holders(&bucket.name, &mut record, None);
        self.engine.store_bucket(bucket, record, Batch::default()).await
    }

    pub(super) fn new_home(&self, site: &str, standing: Standing) -> Home {
        Home { site: site.into(), birth: u64::from_be_bytes(self.entropy.bytes()), standing, ..Home::default() }
    }
}
