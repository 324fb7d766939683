//! Turns a bucket's rules into the links that this site serves, and says which changes each one takes.

use std::cmp::Reverse;

use twox_hash::XxHash3_64;

use super::records::{Cause, LinkId, Reach, Tombstone, Trail};
use crate::engine::records::{BucketRecord, Event, Version};
use crate::engine::settings::{Method, ReplicationRule};
use crate::engine::{Bucket, BucketName, Engine, ObjectKey, Time};

/// The way from a bucket to one bucket at one target.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub id: LinkId,
    pub target: String,
    pub bucket: BucketName,
    /// Whether it leads to another holder of the same bucket in a site group.
    pub is_inner: bool,
    /// Whether it also takes what other holders have sent.
    relays: bool,
    /// The enabled ones, highest priority first.
    rules: Vec<ReplicationRule>,
}

/// Every holder of a bucket sends to every other, and only the home to anyone else.
pub(in crate::engine) fn links_of(name: &BucketName, record: &BucketRecord, site: &str) -> Vec<Link> {
    let rules = record.replication.as_ref().map_or(&[][..], |replication| &replication.rules);
    let holders: Vec<&str> = record.home.iter().flat_map(|home| home.sites()).collect();
    let is_inner = |rule: &&ReplicationRule| rule.bucket == *name && holders.contains(&rule.target.as_str());
    let mut links = Vec::new();
    for &holder in holders.iter().filter(|&&holder| holder != site && holders.contains(&site)) {
        let inner_to = |to: &str| rules.iter().filter(is_inner).filter(|rule| rule.target == to).cloned().collect();
        let mut own: Vec<ReplicationRule> = inner_to(holder);
        // No rule names the home, so the way back follows the way out.
        if own.is_empty() {
            let back: Vec<_> = inner_to(site);
            let back = if back.is_empty() { rules.iter().filter(is_inner).cloned().collect() } else { back };
            own = back.into_iter().map(|rule| ReplicationRule { class: None, key_id: None, ..rule }).collect();
        }
        // A holder answers for the whole bucket.
        own.iter_mut().for_each(|rule| rule.existing = rule.existing.or(Some(true)));
        links.push(Link { is_inner: true, ..Link::new(record, holder, name, own) });
    }
    let is_home = holders.first().is_none_or(|&home| home == site);
    for rule in rules.iter().filter(|rule| is_home && !is_inner(rule)) {
        let is_alike = |other: &&ReplicationRule| other.target == rule.target && other.bucket == rule.bucket;
        if rules.iter().find(is_alike) == Some(rule) {
            let link = Link::new(record, &rule.target, &rule.bucket, rules.iter().filter(is_alike).cloned().collect());
            links.push(Link { relays: holders.len() > 1, ..link });
        }
    }
    links
}

impl Link {
    fn new(source: &BucketRecord, target: &str, bucket: &BucketName, mut rules: Vec<ReplicationRule>) -> Self {
        rules.retain(|rule| rule.is_enabled);
        rules.sort_by_key(|rule| Reverse(rule.priority));
        let id = LinkId(XxHash3_64::oneshot_with_seed(source.id.0, format!("{target}:{bucket}").as_bytes()));
        Self { id, target: target.into(), bucket: bucket.clone(), is_inner: false, relays: false, rules }
    }

    /// A version stays with the link that it was made for, whatever becomes of its tags.
    pub fn rule_for(&self, key: &ObjectKey, version: &Version) -> Option<&ReplicationRule> {
        let has_tags = |rule: &&ReplicationRule| {
            rule.filter.tags.pairs().iter().all(|(name, value)| version.attributes.tags.get(name) == Some(value))
        };
        let first = self.rules_under(key).find(has_tags);
        first.or_else(|| self.rules_under(key).next().filter(|_| version.was_made_for(self.id)))
    }

    fn rules_under(&self, key: &ObjectKey) -> impl Iterator<Item = &ReplicationRule> {
        self.rules.iter().filter(|rule| key.as_str().starts_with(rule.filter.prefix.as_deref().unwrap_or_default()))
    }

    pub fn is_disabled(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether a walk for rules that were `saved` then takes a version that is covered. Any other walk takes them all.
    pub(super) fn is_walked(&self, version: &Version, saved: Option<Time>) -> bool {
        saved.is_none_or(|saved| match version.was_made_for(self.id) {
            // Its debts were dropped if the rules were gone for a while.
            true => version.summary.modified <= saved,
            false => self.relays || self.rules.iter().any(ReplicationRule::takes_existing),
        })
    }

    /// Whether the target should have the deletion.
    pub fn shares(&self, key: &ObjectKey, tombstone: &Tombstone) -> bool {
        tombstone.reach == Reach::Shared && self.rules_under(key).next().is_some_and(ReplicationRule::takes_deletes)
    }

    /// The rule by which a version of this kind is sent. As on AWS, what a lifecycle rule does stays in its bucket.
    fn rule_taking(&self, key: &ObjectKey, version: &Version) -> Option<&ReplicationRule> {
        let is_expiry = version.trail.as_ref().is_some_and(|trail| trail.is_expiry);
        let is_kms = version.attributes.encryption.as_ref().is_some_and(|envelope| envelope.method == Method::Kms);
        self.rule_for(key, version).filter(|rule| match version.summary.is_marker() {
            true => rule.takes_markers() && (self.is_inner || !is_expiry),
            false => !is_kms || rule.kms_objects != Some(false),
        })
    }

    /// Whether the target should have a version that is here.
    pub(super) fn covers(&self, key: &ObjectKey, version: &Version) -> bool {
        self.rule_taking(key, version)
            .is_some_and(|rule| version.was_made_for(self.id) || version.is_replica() || rule.takes_existing())
    }

    /// Whether the target is owed a change that was made here, or else one that came from another site.
    pub(super) fn takes(&self, key: &ObjectKey, version: &Version, cause: Cause, is_local: bool) -> bool {
        let rule = self.rule_for(key, version);
        match cause {
            Cause::Deleted => (is_local || self.relays) && rule.is_some_and(ReplicationRule::takes_deletes),
            // Sites that had deleted it have lost what they knew of it, so every site passes on what it learns.
            _ if version.was_kept_by_lock() => self.covers(key, version),
            // One that MinIO has sent is passed on within the group alone, or a rule back to MinIO would make a loop.
            Cause::Made if version.is_replica() && !self.is_inner && !self.relays => false,
            Cause::Changed if is_local && version.is_replica() && !self.relays => {
                self.covers(key, version) && rule.is_some_and(|rule| rule.replica_changes != Some(false))
            }
            _ => (is_local || self.relays) && self.covers(key, version),
        }
    }
}

impl Bucket {
    /// Notes in a version that is being made which links take it.
    pub(in crate::engine) fn lay_trail(&self, key: &ObjectKey, version: &mut Version, event: Event) {
        if self.links().is_empty() {
            return;
        }
        let is_expiry = event == Event::ExpiryMarkerCreated;
        version.trail = Some(Box::new(Trail { is_expiry, ..Trail::default() }));
        let links = self.links().iter().filter(|link| link.rule_taking(key, version).is_some()).map(|link| link.id);
        version.trail = Some(Box::new(Trail { is_expiry, links: links.collect(), ..Trail::default() }));
    }
}

impl Engine {
    /// For a site that no longer holds the bucket, the links on which it can still owe the holders its last writes.
    pub fn former_links(&self, bucket: &Bucket) -> Vec<Link> {
        let holders = bucket.home.iter().filter(|home| !home.has(&self.site_name)).flat_map(|home| home.sites());
        holders.map(|site| Link { is_inner: true, ..Link::new(bucket, site, &bucket.name, Vec::new()) }).collect()
    }
}
