//! The figures that MinIO reports and stowd has too. One that stowd does not measure is left out.

use super::page::{Names, Page};
use crate::admin::Parts;
use crate::blobs::drive::Room;
use crate::engine::{Engine, Result};
use crate::minio::health::Quorum;
use crate::telemetry::{BOUNDS, OTHER_APIS, Tally, label};

const CLUSTER: &[&str] = &["cluster"];
const NODE: &[&str] = &["cluster", "node"];
const DRIVE: &[&str] = &["cluster", "node", "resource"];
const BUCKET: &[&str] = &["bucket"];

pub async fn write(parts: &Parts, page: &mut Page) -> Result<()> {
    let engine = &*parts.engine;
    page.server.clone_from(&parts.inquiries.name);
    let started = engine.started().0;
    let seconds = |milliseconds: i64| milliseconds.max(0).cast_unsigned() / 1000;
    let process = |old, new| Names(NODE, old, "/system/process", new);
    page.gauge(process("node_process_starttime_seconds", "start_time_seconds"), "When it started.", seconds(started));
    page.gauge(process("node_process_uptime_seconds", "uptime_seconds"), "Since.", seconds(engine.now().0 - started));
    requests(parts, page);
    health(engine, page).await?;
    usage(engine, page).await
}

fn requests(parts: &Parts, page: &mut Page) {
    let mut tallies = parts.journal.tallies();
    tallies.retain(|api, _| !OTHER_APIS.contains(api));
    let is_v3 = page.is_v3;
    let labels = |api: &str| match is_v3 {
        true => label("name", api) + r#",type="s3""#,
        false => label("api", &api.to_ascii_lowercase()),
    };
    let names = |old, new| Names(NODE, old, "/api/requests", new);
    for (old, new, help, statuses) in [
        ("s3_requests_total", "total", "S3 requests that have ended.", 0..600),
        ("s3_requests_errors_total", "errors_total", "Those with 4xx or 5xx.", 400..600),
        ("s3_requests_4xx_errors_total", "4xx_errors_total", "Those with 4xx.", 400..500),
        ("s3_requests_5xx_errors_total", "5xx_errors_total", "Those with 5xx.", 500..600),
    ] {
        let count = |tally: &Tally| tally.by_status.range(statuses.clone()).map(|(_, count)| count).sum();
        page.add(names(old, new), "counter", help, tallies.iter().map(|(api, tally)| (labels(api), count(tally))));
    }
    let (received, sent) = tallies.values().fold((0, 0), |sums, it| (sums.0 + it.received, sums.1 + it.sent));
    for (old, new, bytes) in [
        ("s3_traffic_received_bytes", "traffic_received_bytes", received),
        ("s3_traffic_sent_bytes", "traffic_sent_bytes", sent),
    ] {
        page.add(names(old, new), "counter", "The bodies of requests that succeeded.", [(String::new(), bytes)]);
    }
    let mut samples = Vec::new();
    for (api, tally) in &tallies {
        let mut count = 0;
        for (bound, within) in BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(tally.by_duration) {
            count += within;
            samples.push((format!("{},{}", labels(api), label("le", &bound)), count));
        }
    }
    let names = names("s3_requests_ttfb_seconds_distribution", "ttfb_seconds_distribution");
    page.add(names, "counter", "Requests by the time until their response's head.", samples);
}

async fn health(engine: &Engine, page: &mut Page) -> Result<()> {
    let (storage, names) = (engine.storage(), |old, new| Names(CLUSTER, old, "/cluster/health", new));
    let (raw, usable) = (storage.default_capacity(), storage.usable_capacity());
    for (old, new, value) in [
        ("cluster_capacity_raw_total_bytes", "capacity_raw_total_bytes", raw.map(|it| it.total)),
        ("cluster_capacity_raw_free_bytes", "capacity_raw_free_bytes", raw.map(|it| it.free)),
        ("cluster_capacity_usable_total_bytes", "capacity_usable_total_bytes", usable.map(|it| it.total)),
        ("cluster_capacity_usable_free_bytes", "capacity_usable_free_bytes", usable.map(|it| it.free)),
    ] {
        page.gauge(names(old, new), "Of the default pool. What is usable leaves out parity.", value);
    }
    let gateways = if engine.is_shared() { engine.gateways().await?.len() } else { 1 };
    page.gauge(names("cluster_nodes_online_total", "nodes_online_count"), "Gateways that serve.", gateways as u64);

    let drives = storage.drive_rooms();
    let (all, online) = (drives.len() as u64, drives.iter().filter(|(_, room)| room.is_some()).count() as u64);
    page.gauge(names("cluster_drive_total", "drives_count"), "Drives.", all);
    page.gauge(names("cluster_drive_online_total", "drives_online_count"), "Drives that are in.", online);
    page.gauge(names("cluster_drive_offline_total", "drives_offline_count"), "Drives that are out.", all - online);
    let mut each_drive = |old, new, value: fn(Room) -> u64| {
        let samples = drives.iter().filter_map(|(path, room)| Some((label("drive", path), value((*room)?))));
        page.add(Names(DRIVE, old, "/system/drive", new), "gauge", "Of the drive's file system.", samples);
    };
    each_drive("node_drive_total_bytes", "total_bytes", |room| room.total);
    each_drive("node_drive_free_bytes", "free_bytes", |room| room.free);
    each_drive("node_drive_used_bytes", "used_bytes", |room| room.total.saturating_sub(room.free));

    let Quorum { online, to_read, to_write } = Quorum::of(engine);
    let is_well = online >= to_write;
    page.gauge(names("cluster_health_status", ""), "1 if enough drives are in to write.", u64::from(is_well));
    let set = if page.is_v3 { r#"pool_id="0",set_id="0""# } else { r#"pool="0",set="0""# };
    for (old, new, value) in [
        ("cluster_health_erasure_set_online_drives", "online_drives_count", online),
        ("cluster_health_erasure_set_read_quorum", "read_quorum", to_read),
        ("cluster_health_erasure_set_write_quorum", "write_quorum", to_write),
        ("cluster_health_erasure_set_status", "health", is_well.into()),
    ] {
        let names = Names(CLUSTER, old, "/cluster/erasure-set", new);
        page.add(names, "gauge", "Of the default pool.", [(set.into(), value as u64)]);
    }
    Ok(())
}

async fn usage(engine: &Engine, page: &mut Page) -> Result<()> {
    let names = |old, new| Names(CLUSTER, old, "/cluster/usage/objects", new);
    let of_bucket = |old, new| Names(BUCKET, old, "/cluster/usage/buckets", new);
    let (count, size) =
        (names("cluster_bucket_total", "buckets_count"), of_bucket("bucket_usage_total_bytes", "total_bytes"));
    if !page.has(&count) && !page.has(&size) {
        return Ok(());
    }
    let (buckets, _) = engine.list_buckets("", "", usize::MAX, |_| true).await?;
    page.gauge(count, "Buckets.", buckets.len() as u64);
    let [objects, older, markers, ..] = engine.held().await?;
    let sum = |current: Option<u64>, older: Option<u64>| Some(current? + older?);
    page.gauge(names("cluster_usage_total_bytes", "total_bytes"), "Of all versions.", sum(objects.bytes, older.bytes));
    page.gauge(names("cluster_usage_object_total", "count"), "Current objects.", objects.count);
    page.gauge(names("cluster_usage_version_total", "versions_count"), "Versions.", sum(objects.count, older.count));
    page.gauge(names("cluster_usage_deletemarker_total", "delete_markers_count"), "Delete markers.", markers.count);
    if !page.has(&size) {
        return Ok(());
    }
    let mut rows = Vec::with_capacity(buckets.len());
    for bucket in &buckets {
        let usage = engine.usage(bucket).await?;
        let [bytes, versions] = [usage.bytes, usage.objects].map(|number| Some(number.max(0).cast_unsigned()));
        rows.push((label("bucket", bucket.name.as_str()), [bytes, versions, bucket.quota.and_then(|it| it.bytes)]));
    }
    for (column, names, help) in [
        (0, size, "Of all its versions."),
        (1, of_bucket("bucket_usage_object_total", "objects_count"), "Its objects, with their older versions."),
        (1, of_bucket("bucket_usage_version_total", "versions_count"), "Its versions."),
        (2, of_bucket("bucket_quota_total_bytes", "quota_total_bytes"), "Its quota."),
    ] {
        page.add(names, "gauge", help, rows.iter().filter_map(|(labels, row)| Some((labels.clone(), row[column]?))));
    }
    Ok(())
}
