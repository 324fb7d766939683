//! Which sites hold a bucket, which of them can answer for it, and how its home moves.

use super::{Group, unavailable};
use crate::engine::records::BucketRecord;
use crate::engine::settings::{Filter, ReplicationRule};
use crate::engine::{Bucket, BucketName, Error, Result};
use crate::meta::Batch;

/// The rules that lead to a bucket of the same name.
fn rules_for<'r>(name: &'r BucketName, record: &'r BucketRecord) -> impl Iterator<Item = &'r ReplicationRule> {
    record.replication.iter().flat_map(|replication| &replication.rules).filter(move |rule| rule.bucket == *name)
}

fn takes_everything(rule: &ReplicationRule) -> bool {
    let Filter { prefix, tags, .. } = &rule.filter;
    rule.is_enabled && prefix.as_deref().is_none_or(str::is_empty) && tags.pairs().is_empty()
}

/// The sites that get all of the bucket's objects, the home first.
pub fn servers(bucket: &Bucket) -> impl Iterator<Item = &str> {
    bucket.home.iter().flat_map(move |home| {
        let inner = move || rules_for(&bucket.name, bucket).filter(move |rule| home.has(&rule.target));
        home.sites().filter(move |&site| {
            let is_named = inner().any(|rule| rule.target == site);
            site == home.site || inner().filter(|rule| !is_named || rule.target == site).any(takes_everything)
        })
    })
}

impl Group {
    pub(super) fn name_holders(&self, name: &BucketName, record: &mut BucketRecord, received_at: Option<&str>) {
        let Some(mut home) = record.home.clone() else { return };
        let is_site = |site: &String| self.members().any(|member| member == site) || home.has(site);
        let named: Vec<String> = rules_for(name, record).map(|rule| rule.target.clone()).filter(is_site).collect();
        // A rule that leads to the home is from where it was asked for, and goes on meaning that.
        let mut implied = if named.contains(&home.site) { home.implied.clone() } else { Vec::new() };
        if named.contains(&home.site) && implied.is_empty() {
            implied.extend(received_at.map(Into::into));
        }
        implied.retain(|site| *site != home.site && !named.contains(site));
        let mut holders = [named, implied.clone()].concat();
        holders.retain(|site| *site != home.site);
        holders.sort();
        holders.dedup();
        home.former.append(&mut home.holders);
        home.former.retain(|site| !holders.contains(site));
        (home.holders, home.implied) = (holders, implied);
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
                "The site {site} does not hold all of the bucket {name}. Replicate it there with no filter first."
            )));
        }
        buckets.retain(|bucket| self.check_decides(bucket).is_err());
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
