//! What a storage class means for an object: where its bytes go, how they are counted, and what a restore does.

use super::manifest::Walk;
use super::records::BodyId;
use super::records::Summary;
use super::settings::StorageClass;
use super::{Attributes, Engine, Error, ObjectKey, Result, Time, Usage, keys};
use crate::blobs::storage::Destination;
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Read, Row};

/// Where and how the bytes of a new body are kept.
#[derive(Clone, Copy, Default)]
pub struct Stowage {
    pub class: StorageClass,
    /// An encrypted body is never compressed, whatever this says.
    pub compresses: bool,
    /// A part is a blob however few its bytes are.
    pub is_part: bool,
}

impl Summary {
    /// When its restore ends, if it has one at this time.
    pub fn restored_at(&self, now: Time) -> Option<Time> {
        self.restored_until.filter(|&until| until > now)
    }
}

impl Engine {
    /// Refuses a name that is not a class, or that the config does not map to a pool.
    pub fn class_named(&self, name: &str) -> Result<StorageClass> {
        self.destination(name)?;
        StorageClass::parse(name).ok_or_else(|| Error::InvalidStorageClass(name.into()))
    }

    pub fn stowage(&self, key: &ObjectKey, attributes: &Attributes, class: StorageClass) -> Stowage {
        let compresses = self.storage.settings.compress.as_ref().is_some_and(|rules| {
            let content_type = attributes.headers.iter().find(|header| header.name == "content-type");
            rules.applies_to(key.as_str(), content_type.and_then(|header| str::from_utf8(&header.value).ok()))
        });
        Stowage { class, compresses, is_part: false }
    }

    /// Where each blob of a manifest is. The config says only where a class puts new ones.
    pub(super) async fn homes(&self, id: BodyId) -> Result<Vec<Destination>> {
        let (mut walk, mut homes) = (Walk::open(self.meta.clone(), id).await?, Vec::new());
        while let Some((_, extent)) = walk.next().await? {
            let placement = self.placement(extent.blob.name).await?;
            let is_reduced =
                placement.as_ref().and_then(|placement| placement.code).is_some_and(|code| code.is_reduced);
            let home = Destination { pool: placement.map(|placement| placement.pool), is_reduced };
            if !homes.contains(&home) {
                homes.push(home);
            }
        }
        Ok(homes)
    }

    /// Of the whole server: `STANDARD`, and then every other class that has a version.
    pub async fn class_usage(&self) -> Result<Vec<(String, Usage)>> {
        let others = &StorageClass::ALL[1..];
        let mut counters: Vec<_> =
            others.iter().map(|&class| [keys::class_object_count(class), keys::class_byte_count(class)]).collect();
        let mut after = String::new();
        loop {
            let (buckets, has_more) = self.list_buckets("", &after, BACKGROUND_STEP, |_| true).await?;
            counters.extend(buckets.iter().map(|bucket| [keys::object_count(bucket.id), keys::byte_count(bucket.id)]));
            match buckets.last() {
                Some(last) if has_more => after = last.name.to_string(),
                _ => break,
            }
        }
        // From one snapshot, so that an object that moves is counted once.
        let rows = self.meta.read(counters.into_iter().flatten().map(Read::Counter).collect()).await?;
        let counts = rows.iter().map(|rows| rows.first().map_or(Ok(0), Row::count)).collect::<Result<Vec<_>, _>>()?;
        let (by_class, by_bucket) = counts.as_chunks::<2>().0.split_at(others.len());

        // Older stores have no counters for classes, so `STANDARD` has none either.
        let rest = |column: usize| {
            let sum = |counts: &[[i64; 2]]| counts.iter().map(|pair| pair[column]).sum::<i64>();
            (sum(by_bucket) - sum(by_class)).max(0)
        };
        let mut usage = vec![(StorageClass::Standard.to_string(), Usage { objects: rest(0), bytes: rest(1) })];
        let used = others.iter().zip(by_class).filter(|(_, [objects, _])| *objects != 0);
        usage.extend(used.map(|(class, &[objects, bytes])| (class.to_string(), Usage { objects, bytes })));
        Ok(usage)
    }
}
