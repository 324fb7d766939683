//! Which sites hold a bucket, which of them can answer for it, and how its home moves.

use std::cmp::Reverse;

use super::{Group, unavailable};
use crate::engine::records::BucketRecord;
use crate::engine::settings::{Filter, Home, ReplicationRule};
use crate::engine::{Bucket, BucketName, Error, Result};
use crate::meta::Batch;

/// The rules that lead to a bucket of the same name.
fn rules_for<'r>(name: &'r BucketName, record: &'r BucketRecord) -> impl Iterator<Item = &'r ReplicationRule> {
    record.replication.iter().flat_map(|replication| &replication.rules).filter(move |rule| rule.bucket == *name)
}

/// Whether these rules, which have one target, give it every version and delete marker.
fn take_everything<'r>(rules: impl Iterator<Item = &'r ReplicationRule>) -> bool {
    let mut rules: Vec<_> = rules.filter(|rule| rule.is_enabled).collect();
    rules.sort_by_key(|rule| Reverse(rule.priority));
    let omits_nothing = |rule: &&&ReplicationRule| {
        rule.existing != Some(false) && rule.takes_markers() && rule.kms_objects != Some(false)
    };
    rules.iter().take_while(omits_nothing).any(|rule| {
        let Filter { prefix, tags, .. } = &rule.filter;
        prefix.as_deref().is_none_or(str::is_empty) && tags.pairs().is_empty()
    })
}

fn serves(name: &BucketName, record: &BucketRecord, home: &Home, site: &str) -> bool {
    let is_named = |site: &str| rules_for(name, record).any(|rule| rule.target == site);
    let is_whole = |site: &str| take_everything(rules_for(name, record).filter(|rule| rule.target == site));
    let gets_all = || if is_named(site) { is_whole(site) } else { home.sites().any(is_whole) };
    // What it is given by clients must reach the home too.
    site == home.site || (gets_all() && (!is_named(&home.site) || is_whole(&home.site)))
}

/// The sites that get all of the bucket's objects, the home first.
pub fn servers(bucket: &Bucket) -> impl Iterator<Item = &str> {
    bucket.home.iter().flat_map(move |home| home.sites().filter(move |site| serves(&bucket.name, bucket, home, site)))
}

/// Whether a version that is deleted for good at one holder is deleted at `site` too.
pub fn shares_deletes(bucket: &Bucket, site: &str) -> bool {
    let rules = || rules_for(&bucket.name, bucket);
    let is_named = rules().any(|rule| rule.target == site);
    rules().any(|rule| rule.takes_deletes() && (!is_named || rule.target == site))
}

impl Group {
    /// The other sites that serve the bucket. Of those that are up, the filled ones come first.
    pub fn other_servers(&self, bucket: &Bucket) -> Vec<String> {
        let mut sites = self.by_preference(servers(bucket));
        sites.sort_by_cached_key(|site| (!self.is_up(site), !bucket.home.iter().all(|home| home.is_filled(site))));
        sites
    }

    pub(super) fn name_holders(&self, name: &BucketName, record: &mut BucketRecord, received_at: Option<&str>) {
        let Some(mut home) = record.home.clone() else { return };
        let is_site = |site: &String| self.members().any(|member| member == site) || home.has(site);
        let named: Vec<String> = rules_for(name, record).map(|rule| rule.target.clone()).filter(is_site).collect();
        // A rule that leads to the home is from where it was asked for, and goes on meaning that.
        let mut implied = if named.contains(&home.site) { home.implied.clone() } else { Vec::new() };
        if named.contains(&home.site) && (implied.is_empty() || received_at.is_some_and(|site| home.has(site))) {
            implied.extend(received_at.map(Into::into));
        }
        implied.retain(|site| *site != home.site && !named.contains(site));
        implied.sort();
        implied.dedup();
        let mut holders = [named, implied.clone()].concat();
        holders.retain(|site| *site != home.site);
        holders.sort();
        holders.dedup();
        home.former.append(&mut home.holders);
        home.former.retain(|site| !holders.contains(site));
        (home.holders, home.implied) = (holders, implied);
        let mut filled = std::mem::take(&mut home.filled);
        filled.retain(|site| home.has(site) && serves(name, record, &home, site));
        home.filled = filled;
        record.home = Some(home);
    }

    /// Fails unless this site is the bucket's home.
    pub fn check_decides(&self, bucket: &Bucket) -> Result<()> {
        match bucket.home.as_ref().filter(|home| home.site != self.name()) {
            Some(home) => Err(Error::InvalidRequest(format!(
                "Only the home of the bucket {}, which is the site {}, can decide that.",
                bucket.name, home.site
            ))),
            None => Ok(()),
        }
    }

    /// Makes this site the home of one bucket, or of each that it can serve of those at the site `from`. Returns them
    /// as they were.
    pub async fn rehome(&self, name: Option<&BucketName>, from: Option<&str>, applies: bool) -> Result<Vec<Bucket>> {
        self.catch_up().await;
        let can_serve = |bucket: &Bucket| servers(bucket).any(|site| site == self.name());
        let mut buckets = match (name, from) {
            (Some(name), None) => vec![self.engine.bucket(name).await?],
            (None, Some(from)) => {
                self.peer(from)?;
                self.buckets(|bucket| bucket.home.as_ref().is_some_and(|it| it.site == from) && can_serve(bucket))
                    .await?
            }
            _ => return Err(Error::InvalidRequest("Name either a bucket or the site that has them now.".into())),
        };
        if let Some(bucket) = buckets.iter().find(|bucket| !can_serve(bucket)) {
            let (name, site) = (&bucket.name, self.name());
            return Err(Error::InvalidRequest(format!(
                "The site {site} does not hold all of the bucket {name}. Replicate it there first, with existing \
                 objects, delete markers and no filter."
            )));
        }
        buckets.retain(|bucket| self.check_decides(bucket).is_err());
        let is_early = |home: &Home| !home.is_filled(self.name()) && self.is_up(&home.site);
        if let Some(bucket) = buckets.iter().find(|bucket| bucket.home.as_ref().is_some_and(is_early)) {
            let (name, site) = (&bucket.name, self.name());
            return Err(Error::InvalidRequest(format!(
                "The site {site} is still being filled with the bucket {name}. First run this at its home: stowd admin \
                 replication wait {name}"
            )));
        }
        for bucket in buckets.iter().filter(|_| applies) {
            let mut record = bucket.shared();
            let named: Vec<String> = rules_for(&bucket.name, bucket).map(|rule| rule.target.clone()).collect();
            if let Some(home) = &mut record.home {
                home.move_to(self.name());
                home.implied = home.holders.iter().filter(|site| !named.contains(site)).cloned().collect();
            }
            if !self.engine.store_bucket(bucket, record, Batch::default()).await? {
                return Err(unavailable(format_args!(
                    "The bucket {} has just changed. Please try again.",
                    bucket.name
                )));
            }
        }
        if applies {
            self.spread(name).await;
        }
        Ok(buckets)
    }
}
