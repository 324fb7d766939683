//! From the index to the data: reads every version and part, and notes what each holds.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{Check, Kind, Options, Pages};
use crate::blobs::storage::{Access, Pool};
use crate::engine::keys::{self, Table};
use crate::engine::records::{Blob, Body, BodyId, BucketRecord, InlineBody, Part, Version};
use crate::engine::settings::StorageClass;
use crate::engine::upkeep::rows::Repair;
use crate::engine::{BucketId, Engine, Error, Result, inline, manifest};
use crate::limits::CONCURRENT_REPAIRS;
use crate::meta::Row;

/// What is wrong with some bytes, and whether it was mended.
type Fault = (Kind, String, bool);

#[derive(Default)]
struct Examined {
    blobs: Vec<Blob>,
    /// Whether rows are lost that say where its bytes are.
    is_cut_short: bool,
    fault: Option<Fault>,
}

fn damaged(error: Error) -> Fault {
    (Kind::Damaged, error.to_string(), false)
}

impl Engine {
    async fn examine(self: &Arc<Self>, body: Body, size: u64, options: Options) -> Examined {
        let mut found = Examined::default();
        let listed = match body {
            Body::Empty => Ok(()),
            Body::Inline(id) => return Examined { fault: self.examine_inline(id).await.err().map(damaged), ..found },
            Body::Manifest(id) => self.blobs_of(id, &mut found.blobs).await,
        };
        let stored: u64 = found.blobs.iter().map(|blob| blob.size).sum();
        found.is_cut_short = listed.is_err();
        found.fault = listed.err().map(damaged);
        if stored != size {
            found.fault.get_or_insert((Kind::Damaged, format!("it has {stored} of its {size} bytes"), false));
        }
        for &blob in &found.blobs {
            let fault = self.examine_blob(blob, options).await;
            if fault.is_some() && !self.storage.pools().is_empty() {
                found.is_cut_short |= !matches!(self.placement(blob.name).await, Ok(Some(_)));
            }
            let faults = found.fault.take().into_iter().chain(fault);
            found.fault = faults.min_by_key(|(kind, _, is_mended)| (*kind != Kind::Damaged, *is_mended));
        }
        found
    }

    async fn examine_inline(&self, id: BodyId) -> Result<()> {
        let body: InlineBody = self.meta.get(keys::body(id)).await?.ok_or_else(|| manifest::missing(id))?.record()?;
        body.verify().map_err(|damage| inline::damaged(id, &damage))
    }

    async fn examine_blob(self: &Arc<Self>, blob: Blob, options: Options) -> Option<Fault> {
        let examined = async {
            let placement = self.placement(blob.name).await?;
            let pool = placement.as_ref().and_then(|placement| self.storage.pools().get(&placement.pool));
            if options.is_local && matches!(pool, Some(Pool::Remote { .. })) {
                return Ok(None);
            }
            let mut frames = self.open_blob(blob, Access::Thorough).await?.verified();
            while frames.next().await?.is_some() {}
            let order = Repair { bad: frames.source.damaged(), restripe: false };
            let Some(placement) = placement.filter(|_| !order.bad.is_empty()) else { return Ok(None) };
            let is_mended = options.mends && self.repair_or_queue(&placement.pool, blob.name, &order).await.is_ok();
            let detail = format!("{} of the shards of blob {} are damaged or missing", order.bad.len(), blob.name);
            Ok(Some((Kind::Degraded, detail, is_mended)))
        };
        examined.await.unwrap_or_else(|error| Some(damaged(error)))
    }
}

impl Check<'_> {
    pub(super) async fn versions(&mut self) -> Result<()> {
        let (engine, options, buckets) = (self.engine, self.options, self.bucket_names().await?);
        // Copies share a body, which is read once.
        let mut faults: HashMap<BodyId, Fault> = HashMap::new();
        for table in [Table::Current as u8, Table::Markers as u8, Table::Older as u8, keys::PROBES] {
            let mut pages = Pages::of(engine, table);
            while let Some(rows) = pages.next().await? {
                let versions: Vec<(&Row, Version)> = rows.iter().filter_map(|row| self.decoded(row)).collect();
                let unread: Vec<_> = versions.iter().filter_map(|(_, version)| self.hold(version)).collect();
                let reads = unread.into_iter().map(async |(id, version)| {
                    (id, version.summary.size, engine.examine(version.body, version.summary.size, options).await)
                });
                let mut examined = stream::iter(reads).buffer_unordered(CONCURRENT_REPAIRS);
                while let Some((id, size, Examined { blobs, is_cut_short, fault })) = examined.next().await {
                    self.owned.extend(blobs.iter().map(|blob| blob.name));
                    self.has_gaps |= is_cut_short;
                    faults.extend(fault.map(|fault| (id, fault)));
                    self.checked.bytes += size;
                    self.observer.reached(self.checked);
                }
                for (row, version) in versions.iter().filter(|_| table != keys::PROBES) {
                    self.account_for(row, version, &buckets, &faults)?;
                }
            }
        }
        Ok(())
    }

    async fn bucket_names(&mut self) -> Result<HashMap<BucketId, String>> {
        let (mut names, mut pages) = (HashMap::new(), Pages::of(self.engine, keys::BUCKETS));
        while let Some(rows) = pages.next().await? {
            for (row, bucket) in rows.iter().filter_map(|row| self.decoded::<BucketRecord>(row)) {
                names.insert(bucket.id, keys::bucket_name(&row.key)?.to_string());
            }
        }
        Ok(names)
    }

    /// Returns the version's body if no other version has had it.
    fn hold<'v>(&mut self, version: &'v Version) -> Option<(BodyId, &'v Version)> {
        let (Body::Inline(id) | Body::Manifest(id)) = version.body else { return None };
        let holders = self.holders.entry(id).or_default();
        *holders += 1;
        (*holders == 1).then_some((id, version))
    }

    fn account_for(
        &mut self,
        row: &Row,
        Version { summary, body, .. }: &Version,
        buckets: &HashMap<BucketId, String>,
        faults: &HashMap<BodyId, Fault>,
    ) -> Result<()> {
        let (bucket, size) = (keys::bucket_in(&row.key)?, summary.size.cast_signed());
        self.checked.versions += 1;
        if !summary.is_marker() {
            self.count(keys::object_count(bucket), 1);
            self.count(keys::byte_count(bucket), size);
            if summary.class != StorageClass::Standard {
                self.count(keys::class_object_count(summary.class), 1);
                self.count(keys::class_byte_count(summary.class), size);
            }
        }
        let fault = match body {
            _ if !buckets.contains_key(&bucket) => Some((Kind::Damaged, "its bucket's row is lost".into(), false)),
            Body::Inline(id) | Body::Manifest(id) => faults.get(id).cloned(),
            Body::Empty => None,
        };
        if let Some((kind, detail, is_mended)) = fault {
            let (bucket, key) = (buckets.get(&bucket).map_or("?", String::as_str), keys::object_key(&row.key)?);
            self.report(kind, format_args!("{bucket}/{key} (version {})", summary.id), detail, is_mended);
        }
        Ok(())
    }

    pub(super) async fn parts(&mut self) -> Result<()> {
        let mut pages = Pages::of(self.engine, keys::PARTS);
        while let Some(rows) = pages.next().await? {
            for row in &rows {
                let Some((_, Part { blob, digest, .. })) = self.decoded(row) else { continue };
                self.owned.insert(blob.name);
                if let Some((kind, detail, is_mended)) = self.engine.examine_blob(blob, self.options).await {
                    let upload = self.engine.meta.get([&[keys::UPLOAD_AGES], &row.key[1..17]].concat()).await?;
                    let key = upload.and_then(|it| keys::object_key(&it.link?).ok()).unwrap_or_default();
                    let subject = format!("part {} of an unfinished upload to {key}", digest.number);
                    self.report(kind, subject, detail, is_mended);
                }
            }
        }
        Ok(())
    }
}
