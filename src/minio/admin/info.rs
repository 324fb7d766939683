//! The server, its drives and what they hold, for `mc admin info`.

use serde_json::{Map, Value, json};

use super::request::Request;
use super::routes::Answer;
use crate::admin::{Parts, engine_error};
use crate::blobs::pool::DriveStatus;
use crate::engine::Usage;

/// Its drives, and its parity.
type Pool = (Vec<Value>, usize);

pub fn show<'c>(_: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (engine, pools) = (&parts.engine, pools(parts));
        let [objects, versions, markers, ..] = engine.held().await.map_err(engine_error)?;
        let buckets = engine.list_buckets("", "", usize::MAX, |_| true).await.map_err(engine_error)?.0.len();
        let drives: Vec<&Value> = pools.iter().flat_map(|(drives, _)| drives).collect();
        let online = drives.iter().filter(|drive| drive["state"] == "ok").count();

        let gateways = engine.gateways().await.map_err(engine_error)?.into_iter();
        let others =
            gateways.filter(|it| it.name != parts.inquiries.name).map(|it| (it.name, it.version, it.joined.into()));
        let own = (parts.address.to_string(), env!("CARGO_PKG_VERSION").to_owned(), engine.started());
        let servers: Vec<_> = [own].into_iter().chain(others).collect();
        let network: Value = servers.iter().map(|(name, ..)| (name.as_str(), "online")).collect();
        let servers = servers.iter().enumerate().map(|(index, (name, version, started))| {
            json!({
                "state": "online",
                "endpoint": name,
                "uptime": engine.now().seconds() - started.seconds(),
                "version": format!("stowd {version}"),
                "network": network,
                "poolNumber": 1,
                "poolNumbers": (1..=pools.len()).collect::<Value>(),
                "drives": if index == 0 { &drives[..] } else { &[] },
            })
        });
        // As in MinIO, they include the current ones.
        let all_versions = versions.count.filter(|&older| older > 0).zip(objects.count).map(|(older, now)| older + now);
        Ok(json!({
            "mode": "online",
            "buckets": {"count": buckets},
            "objects": {"count": objects.count},
            "versions": {"count": all_versions},
            "deletemarkers": {"count": markers.count},
            "usage": {"size": objects.bytes.zip(versions.bytes).map(|(current, older)| current + older)},
            "backend": {
                "backendType": "Erasure",
                "onlineDisks": online,
                "offlineDisks": drives.len() - online,
                "standardSCParity": pools.first().map(|&(_, parity)| parity),
                "totalSets": vec![1; pools.len()],
                "totalDrivesPerSet": pools.iter().map(|(drives, _)| drives.len()).collect::<Value>(),
            },
            "servers": servers.collect::<Value>(),
        }))
    })
}

/// For `mc stat`. A bucket counts each version as an object.
pub fn usage<'c>(request: &'c Request, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (engine, mut each, mut sum) = (&parts.engine, Map::new(), (0, 0));
        for bucket in engine.list_buckets("", "", usize::MAX, |_| true).await.map_err(engine_error)?.0 {
            let Usage { objects, bytes } = engine.usage(&bucket).await.map_err(engine_error)?;
            sum = (sum.0 + objects, sum.1 + bytes);
            each.insert(
                bucket.name.to_string(),
                json!({"size": bytes, "objectsCount": objects, "versionsCount": objects}),
            );
        }
        let room = engine.storage().default_capacity();
        Ok(json!({
            "lastUpdate": request.call.circumstances.time,
            "objectsCount": sum.0,
            "objectsTotalSize": sum.1,
            "bucketsCount": each.len(),
            "bucketsUsageInfo": each,
            "capacity": room.map(|room| room.total),
            "freeCapacity": room.map(|room| room.free),
            "usedCapacity": room.map(|room| room.total.saturating_sub(room.free)),
        }))
    })
}

/// Each pool of drives is one erasure set. Without any, the data folder is the only drive.
fn pools(parts: &Parts) -> Vec<Pool> {
    let storage = parts.engine.storage();
    let drive = |(pool, index): (usize, usize), path: &str, space: Option<(u64, u64)>| {
        let (total, free) = space.unwrap_or_default();
        json!({
            "endpoint": path,
            "path": path,
            "state": if space.is_some() { "ok" } else { "offline" },
            "totalspace": total,
            "usedspace": total.saturating_sub(free),
            "availspace": free,
            "pool_index": pool,
            "set_index": 0,
            "disk_index": index,
        })
    };
    let sets = storage.drive_sets().enumerate().map(|(pool, set)| {
        let members = set.status().into_iter().filter(|it| it.number.is_some() && it.state != "replaced");
        let drives = members.enumerate().map(|(index, DriveStatus { path, space, .. })| {
            drive((pool, index), &path.to_string_lossy(), space.map(|room| (room.total, room.free)))
        });
        (drives.collect(), set.drives_out().1)
    });
    let pools: Vec<Pool> = sets.collect();
    if !pools.is_empty() {
        return pools;
    }
    let folder = storage.capacities().into_iter();
    folder.map(|(name, room)| (vec![drive((0, 0), name, Some((room.total, room.free)))], 0)).collect()
}
