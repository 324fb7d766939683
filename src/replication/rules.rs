//! Checks a bucket's new rules against each other and against their targets, and saves them.

use futures_util::future::join_all;

use super::Replicator;
use crate::engine::records::{BucketRecord, Versioning};
use crate::engine::settings::{Replication, ReplicationRule};
use crate::engine::{Bucket, Error, Result};
use crate::sites::Sites;

impl Replicator {
    /// Rules turn versioning on. `received_at` is the site of the group that the request came to, if that is another.
    pub async fn set_rules(
        &self,
        sites: &Sites,
        bucket: Bucket,
        replication: Option<Replication>,
        received_at: Option<&str>,
    ) -> Result<()> {
        self.parts.remotes.refresh().await?;
        sites.refresh().await?;
        let name = bucket.name.clone();
        let change = |record: &mut BucketRecord| {
            record.replication.clone_from(&replication);
            if replication.is_some() {
                record.versioning = Versioning::Enabled;
            }
            sites.apply_replication(&name, record, received_at);
            Ok(())
        };
        if let Some(Replication { rules, .. }) = &replication {
            check_overlaps(rules).map_err(Error::InvalidRequest)?;
            let mut record = BucketRecord::clone(&bucket);
            change(&mut record)?;
            // The group makes the bucket at a new holder.
            let is_inner = |rule: &ReplicationRule| {
                rule.bucket == name && record.home.iter().any(|home| !home.holders.is_empty() && home.has(&rule.target))
            };
            let mut outer: Vec<_> = rules.iter().filter(|rule| !is_inner(rule)).collect();
            outer.sort_by_key(|rule| rule.arn());
            outer.dedup_by_key(|rule| rule.arn());
            let checks: Vec<_> = outer.into_iter().map(|rule| self.check_destination(&bucket, rule)).collect();
            if let Some(reason) = join_all(checks).await.into_iter().find_map(Result::err) {
                return Err(Error::InvalidRequest(format!("A destination cannot be used: {reason}.")));
            }
        }
        self.parts.engine.update_bucket(bucket, change).await
    }
}

/// Among the rules for one destination, the priority has to say which one counts.
pub fn check_overlaps(rules: &[ReplicationRule]) -> Result<(), String> {
    for (at, rule) in rules.iter().enumerate() {
        for earlier in &rules[..at] {
            let [a, b] = [rule, earlier].map(|rule| rule.filter.prefix.as_deref().unwrap_or_default());
            let overlaps = (&rule.target, &rule.bucket) == (&earlier.target, &earlier.bucket)
                && (a.starts_with(b) || b.starts_with(a));
            if earlier.id == rule.id {
                return Err(format!("Rule Id must be unique. Found {} for more than one rule.", rule.id));
            } else if overlaps && earlier.priority == rule.priority {
                return Err(format!("Found duplicate priority: the rules {} and {} overlap.", earlier.id, rule.id));
            }
        }
    }
    Ok(())
}
