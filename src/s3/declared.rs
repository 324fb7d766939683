//! A bucket as the config declares it. Each document goes through the reader of its S3 operation, with no server at hand.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, anyhow};
use serde_json::{Map, Value};

use super::handlers::{
    buckets, cors, encryption, lifecycle, lock, notification, policy, replication, tagging, website,
};
use super::xml::Element;
use super::{Code, Result, S3Error, documents};
use crate::ambient::Entropy;
use crate::config::blocks::notify::Dialect;
use crate::config::{BucketSeed, Settings};
use crate::engine::records::{BucketRecord, Versioning};
use crate::engine::settings::{Quota, Replication};
use crate::engine::{BucketName, Error, Time};
use crate::kms::{GENERATED_KEY, KmsError};
use crate::limits::{BROWSER_SETTING_BYTES, BUCKET_TAGS, NOTIFICATION_BYTES, XML_BYTES};

type Setter = Box<dyn Fn(&mut BucketRecord) -> Result<()> + Send + Sync>;

pub struct DeclaredBucket {
    pub name: BucketName,
    pub region: Option<String>,
    /// The remote targets that its replication rules name.
    pub targets: BTreeSet<String>,
    /// By their keys in the config.
    setters: Vec<(&'static str, Setter)>,
}

impl DeclaredBucket {
    /// Fails with the key of what no bucket could have under these settings.
    pub fn read(name: &str, seed: &BucketSeed, settings: &Settings, entropy: &dyn Entropy) -> anyhow::Result<Self> {
        let name = BucketName::new(name).with_context(|| format!("bucket \"{name}\""))?;
        let region = seed.region.clone().filter(|region| !region.is_empty());
        let mut bucket = Self { name, region, targets: BTreeSet::new(), setters: Vec::new() };
        // Another site of a group may serve it.
        let served = settings.region.as_deref().filter(|_| settings.site.is_none());
        buckets::check_location(bucket.region.as_deref(), served).map_err(|error| bucket.refusal("region", &error))?;
        bucket.read_history(seed, entropy)?;
        bucket.read_documents(seed, settings, entropy)?;
        let mut record = BucketRecord::default();
        bucket.apply(&mut record, true)?;
        bucket.targets = record.replication.into_iter().flat_map(|it| it.rules).map(|rule| rule.target).collect();
        Ok(bucket)
    }

    pub fn key(&self) -> String {
        format!("provision.buckets.{}", self.name)
    }

    pub fn fault(&self, key: &str, why: impl Display) -> anyhow::Error {
        anyhow!("{}.{key}: {why}", self.key())
    }

    /// The user wrote no XML.
    fn refusal(&self, key: &str, error: &S3Error) -> anyhow::Error {
        self.fault(key, error.message().replace(S3Error::MALFORMED_XML, ""))
    }

    /// Returns the keys of the settings that differed. New replication rules have yet to get their time.
    pub fn apply(&self, record: &mut BucketRecord, with_replication: bool) -> anyhow::Result<Vec<&'static str>> {
        let mut changed = Vec::new();
        for (key, set) in self.setters.iter().filter(|(key, _)| with_replication || *key != "replication") {
            let before = record.clone();
            set(record).map_err(|error| self.refusal(key, &error))?;
            changed.extend((*record != before).then_some(*key));
        }
        Ok(changed)
    }

    fn add(&mut self, key: &'static str, set: impl Fn(&mut BucketRecord) -> Result<()> + Send + Sync + 'static) {
        self.setters.push((key, Box::new(set)));
    }

    /// An empty document takes the setting off.
    fn document<T: Clone + Default + Send + Sync + 'static>(
        &mut self,
        (key, root, limit): (&'static str, &str, usize),
        given: &Option<Map<String, Value>>,
        read: impl FnOnce(Element) -> Result<T>,
        set: fn(&mut BucketRecord, T) -> Result<()>,
    ) -> anyhow::Result<()> {
        let Some(given) = given else { return Ok(()) };
        let value = if given.is_empty() { Ok(T::default()) } else { element(root, given, limit).and_then(read) };
        let value = value.map_err(|error| self.refusal(key, &error))?;
        self.add(key, move |record| set(record, value.clone()));
        Ok(())
    }

    /// Object Lock and replication turn versioning on, so it is judged after them.
    fn read_history(&mut self, seed: &BucketSeed, entropy: &dyn Entropy) -> anyhow::Result<()> {
        let (is_locked, config) = match &seed.object_lock {
            None => (None, None),
            Some(Value::Bool(is_locked)) => (Some(*is_locked), None),
            Some(Value::Object(given)) => {
                let read = element("ObjectLockConfiguration", given, XML_BYTES).and_then(|it| lock::read_config(&it));
                (Some(true), Some(read.map_err(|error| self.refusal("objectLock", &error))?))
            }
            Some(_) => return Err(self.fault("objectLock", "expected true, false or an object")),
        };
        self.add("objectLock", move |record| {
            if is_locked == Some(true) {
                record.lock = Some(config.or(record.lock).unwrap_or_default());
            } else if is_locked.is_some() && record.lock.is_some() {
                return Err(conflict("The bucket has Object Lock, which cannot be turned off."));
            }
            Ok(())
        });
        let read = |config| {
            let rules = replication::read(&numbered(config, "Rule", "ID"), entropy, Time(0))?;
            crate::replication::check_overlaps(&rules.rules).map_err(Error::InvalidRequest)?;
            Ok(Some(rules))
        };
        self.document(
            ("replication", "ReplicationConfiguration", XML_BYTES),
            &seed.replication,
            read,
            |record, new| {
                // A new time would have the whole bucket walked again.
                let content = |rules: &Option<Replication>| rules.clone().map(|it| (it.role, it.rules));
                if content(&new) != content(&record.replication) {
                    record.replication = new;
                }
                Ok(())
            },
        )?;
        let (asked, replicates) = (seed.versioning, seed.replication.as_ref().is_some_and(|it| !it.is_empty()));
        self.add("versioning", move |record| {
            let is_needed = replicates || record.replication.is_some() || record.lock.is_some();
            if is_needed && asked == Some(false) {
                return Err(conflict("A bucket with Object Lock or replication rules must keep versions."));
            } else if is_needed || asked == Some(true) {
                record.versioning = Versioning::Enabled;
            } else if asked.is_some() && record.versioning == Versioning::Enabled {
                record.versioning = Versioning::Suspended;
            }
            Ok(())
        });
        Ok(())
    }

    fn read_documents(&mut self, seed: &BucketSeed, settings: &Settings, entropy: &dyn Entropy) -> anyhow::Result<()> {
        macro_rules! plain {
            ($key:literal, $root:literal, $limit:expr, $field:ident, $read:expr) => {
                self.document(($key, $root, $limit), &seed.$field, $read, |record, value| {
                    record.$field = value;
                    Ok(())
                })?
            };
        }
        plain!("lifecycle", "LifecycleConfiguration", XML_BYTES, lifecycle, |config| {
            let rules = lifecycle::read_printed(numbered(config, "Rule", "ID"), entropy)?;
            lifecycle::check_classes(&rules, |class| settings.storage.pool_of(class).is_some())?;
            Ok(Some(rules))
        });
        plain!("encryption", "ServerSideEncryptionConfiguration", XML_BYTES, encryption, |config| {
            let (kms, setting) = (&settings.kms, encryption::read(&config)?);
            // Only the data folder tells whether there is a generated key.
            let may_exist = |id: &str| {
                id == GENERATED_KEY || kms.keys.contains_key(id) || kms.vault.iter().any(|vault| vault.has_key(id))
            };
            match setting.key_id.as_deref().filter(|id| !may_exist(id)) {
                Some(id) => Err(Error::from(KmsError::UnknownKey(id.into())).into()),
                None => Ok(Some(setting)),
            }
        });
        plain!("notifications", "NotificationConfiguration", NOTIFICATION_BYTES, notifications, |config| {
            let target_of = |arn: &str| settings.events.target_of(arn, settings.region.as_deref().unwrap_or_default());
            let is_aws = |target: &str| settings.events.targets[target].dialect == Dialect::Aws;
            notification::read(&numbered(config, "QueueConfiguration", "Id"), target_of, is_aws, entropy)
        });
        plain!("cors", "CORSConfiguration", BROWSER_SETTING_BYTES, cors, |config| cors::read(&config).map(Some));
        plain!("website", "WebsiteConfiguration", BROWSER_SETTING_BYTES, website, |config| {
            website::config::read(&config).map(Some)
        });
        plain!("tags", "Tagging", XML_BYTES, tags, |config| tagging::read(&config, BUCKET_TAGS));
        plain!("publicAccessBlock", "PublicAccessBlockConfiguration", XML_BYTES, public_access_block, |config| {
            policy::read_block(&config).map(Some)
        });
        let read = |config| policy::read_ownership(&config).map(Some);
        self.document(("ownership", "OwnershipControls", XML_BYTES), &seed.ownership, read, |record, ownership| {
            record.ownership = ownership;
            policy::check_ownership(record)
        })?;
        if let Some(given) = &seed.policy {
            let text = (!given.is_empty()).then(|| Value::from(given.clone()).to_string());
            let read = text.as_deref().map(|text| policy::read(text, &self.name)).transpose();
            let is_public = read.map_err(|error| self.refusal("policy", &error))?.is_some_and(|it| it.is_public());
            self.add("policy", move |record| {
                if record.policy != text {
                    policy::check_blocks(record, is_public)?;
                    record.policy.clone_from(&text);
                }
                Ok(())
            });
        }
        if let Some(given) = seed.quota {
            let quota = Quota { bytes: given.bytes.map(|size| size.0), objects: given.objects };
            self.add("quota", move |record| {
                record.quota = Some(quota).filter(|&quota| quota != Quota::default());
                Ok(())
            });
        }
        Ok(())
    }
}

fn conflict(why: &'static str) -> S3Error {
    Error::InvalidBucketState(why).into()
}

/// By way of XML, so that a request's limits hold.
fn element(root: &str, given: &Map<String, Value>, limit: usize) -> Result<Element> {
    let xml = documents::to_xml(root, &given.clone().into()).map_err(|why| Code::InvalidArgument.saying(why))?;
    if xml.len() > limit {
        return Err(Code::InvalidArgument.saying(format!("As XML it has more than the {limit} bytes that S3 takes.")));
    }
    Element::parse(xml.as_bytes(), root)
}

/// A rule with no id would get a random one, and so differ at each start and at each site.
fn numbered(mut config: Element, rule: &str, id: &str) -> Element {
    for (index, rule) in config.children.iter_mut().filter(|child| child.name == rule).enumerate() {
        rule.children.retain(|child| child.name != id || !child.text.is_empty());
        if rule.all(id).next().is_none() {
            rule.children.push(Element { name: id.into(), text: format!("config-{}", index + 1), children: vec![] });
        }
    }
    config
}
