//! The admin routes for drives, pools, gateways, the heal and the scrub.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::events::after;
use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::blobs::BlobError;
use crate::blobs::pool::{DriveSet, DriveStatus};
use crate::blobs::storage::{Pool, Shelf};
use crate::config::DEFAULT_POOL;
use crate::engine::PassKind;
use crate::iam::limits::PAGE_ITEMS;
use crate::iam::{Code, Error, Result};
use crate::meta::Gateway;

/// Queued repairs are counted up to this many.
const COUNTED_REPAIRS: usize = 10_000;
/// Enough for the census of a small store, so that a call just after its start has numbers.
const CENSUS_PATIENCE: Duration = Duration::from_secs(3);
const CENSUS_CHECK: Duration = Duration::from_millis(50);

fn refusal(error: anyhow::Error) -> Error {
    let code = if error.is::<BlobError>() { Code::ServiceUnavailable } else { Code::InvalidInput };
    code.saying(format_args!("{error:#}"))
}

/// In a task of its own, so that a disconnect cannot stop it between two labels.
async fn relabel<T: Send + 'static>(change: impl Future<Output = anyhow::Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(change).await.unwrap_or_else(|panic| Err(panic.into())).map_err(refusal)
}

/// The pool that the call names, or else the only one that knows the drive, or the only one that there is.
fn pool_of<'p>(call: &Call, parts: &'p Parts, drive: &str) -> Result<&'p Arc<DriveSet>> {
    let name = call.params.get("pool");
    let sets: Vec<_> =
        parts.engine.storage().drive_sets().filter(|set| name.is_none_or(|name| set.name == name)).collect();
    let knows = |set: &&&Arc<DriveSet>| set.lists(Path::new(drive)) || set.state().find(drive).is_some();
    match (&sets[..], &sets.iter().filter(knows).collect::<Vec<_>>()[..], name) {
        (&[set], ..) | (_, &[&set], _) => Ok(set),
        ([], _, Some(name)) => {
            Err(Code::NoSuchEntity.saying(format_args!("The config has no pool of drives named {name}.")))
        }
        ([], ..) => Err(Code::NoSuchEntity.saying("The config has no pool of drives.")),
        _ => Err(Error::invalid("There are several pools of drives. Name the one that you mean.")),
    }
}

pub fn drives<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let stored = parts.engine.stored_by_shelf().await.map_err(engine_error)?;
        let describe = |set: &DriveSet, DriveStatus { number, path, state, is_mirror, space, problem }| {
            let stuck = parts.engine.why_stuck(set).filter(|_| matches!(state, "draining" | "replaced"));
            let (pool, state, problem) = (&set.name, if stuck.is_some() { "stuck" } else { state }, stuck.or(problem));
            let bytes = number.map(|drive| stored.get(&Shelf { pool: pool.into(), drive }).copied().unwrap_or(0));
            json!({
                "pool": pool, "drive": number, "path": path.to_string_lossy(), "state": state, "index": is_mirror,
                "storedBytes": bytes, "freeBytes": space.map(|room| room.free),
                "totalBytes": space.map(|room| room.total), "problem": problem,
            })
        };
        let sets = parts.engine.storage().drive_sets();
        Ok(sets.flat_map(|set| set.status().into_iter().map(|drive| describe(set, drive))).collect())
    })
}

pub fn add_drive<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let path = call.params.text("path")?;
        let (set, path) =
            (pool_of(call, parts, path)?.clone(), Path::new(path).components().collect::<std::path::PathBuf>());
        relabel(async move {
            let number = set.add(path.clone()).await?;
            Ok(json!({"pool": set.name, "drive": number, "isInConfig": set.lists(&path)}))
        })
        .await
    })
}

pub fn replace_drive<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (path, old) = (call.params.text("path")?, call.params.get("old").map(String::from));
        let set = pool_of(call, parts, old.as_deref().unwrap_or(path))?.clone();
        let path: std::path::PathBuf = Path::new(path).components().collect();
        relabel(async move {
            let (old, new) = set.replace(path.clone(), old.as_deref()).await?;
            Ok(json!({"pool": set.name, "drive": new, "replaces": old, "isInConfig": set.lists(&path)}))
        })
        .await
    })
}

pub fn drain<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (name, apply, cancel) =
            (call.params.text("drive")?, call.params.flag("apply")?, call.params.flag("cancel")?);
        let set = pool_of(call, parts, name)?.clone();
        let number = set.state().find(name).map(|member| member.number);
        let number = number
            .ok_or_else(|| Code::NoSuchEntity.saying(format_args!("The pool {} has no drive {name}.", set.name)))?;
        let stored = parts.engine.stored_by_shelf().await.map_err(engine_error)?;
        let bytes = stored.get(&Shelf { pool: set.name.clone(), drive: number }).copied().unwrap_or(0);
        let (room, rest) =
            (set.room_without(number), set.state().roster.active().filter(|member| member.number != number).count());
        let answer = json!({"pool": set.name, "drive": number, "storedBytes": bytes, "roomBytes": room, "parityAfter": set.parities.of(rest, false), "applied": apply || cancel});
        if !cancel {
            set.check_drain(number).map_err(refusal)?;
            if bytes > room {
                let why =
                    format!("The drive holds {bytes} bytes, and the others have room for {room}. Add a drive first.");
                return Err(Error::invalid(why));
            }
        }
        if apply || cancel {
            relabel(async move { set.set_draining(number, !cancel).await }).await?;
        }
        Ok(answer)
    })
}

pub fn gateways<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let describe = |Gateway { name, version, leads, joined, silence, .. }| {
            let (joined, silence) = (date(joined.into()), silence.as_secs());
            json!({"name": name, "version": version, "leads": leads, "joined": joined, "silentSeconds": silence})
        };
        Ok(parts.engine.gateways().await.map_err(engine_error)?.into_iter().map(describe).collect())
    })
}

async fn held(parts: &Parts) -> Result<Value> {
    let deadline = Instant::now() + CENSUS_PATIENCE;
    loop {
        let held = parts.engine.held().await.map_err(engine_error)?;
        if held[0].count.is_some() || Instant::now() >= deadline {
            return Ok(held.iter().map(|it| json!({"kind": it.kind, "count": it.count, "bytes": it.bytes})).collect());
        }
        sleep(CENSUS_CHECK).await;
    }
}

pub fn recount<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        parts.engine.recount().await.map_err(engine_error)?;
        usage(call, parts).await
    })
}

/// Classes count the objects' own bytes. Pools count what they store for them, apart from bodies in the index.
pub fn usage<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (engine, storage) = (&parts.engine, parts.engine.storage());
        let held = held(parts).await?;
        let classes = engine.class_usage().await.map_err(engine_error)?;
        let classes = classes.iter().map(|(class, usage)| {
            json!({"class": class, "pool": storage.settings.pool_of(class), "objects": usage.objects, "bytes": usage.bytes})
        });
        let stored = engine.stored_by_shelf().await.map_err(engine_error)?;
        let named = storage.pools().keys().chain(stored.keys().map(|shelf| &shelf.pool));
        let names: BTreeSet<&str> = named.map(String::as_str).chain([DEFAULT_POOL]).collect();
        let pools = join_all(names.into_iter().map(async |name| {
            let bytes: u64 = stored.iter().filter(|(shelf, _)| shelf.pool == name).map(|(_, bytes)| bytes).sum();
            let (kind, state, bytes, room) = match storage.pools().get(name) {
                Some(Pool::Drives(set)) => ("drives", set.condition().to_owned(), Some(bytes), Some(set.room_without(0))),
                Some(Pool::Remote { direct, .. }) => {
                    ("remote", direct.check().await.map_or_else(|error| error.to_string(), |()| "online".into()), Some(bytes), None)
                }
                None if bytes > 0 => ("unknown", "not in the config".into(), Some(bytes), None),
                None => ("data folder", "online".into(), None, None),
            };
            let repairs = engine.queued_repairs(name, COUNTED_REPAIRS).await.map_err(engine_error)?;
            Ok(json!({"pool": name, "kind": kind, "state": state, "storedBytes": bytes, "roomBytes": room, "queuedRepairs": repairs}))
        }));
        let pools = pools.await.into_iter().collect::<Result<Value>>()?;
        Ok(json!({"classes": classes.collect::<Value>(), "pools": pools, "held": held}))
    })
}

const fn kind(is_scrub: bool) -> PassKind {
    if is_scrub { PassKind::Scrub } else { PassKind::Heal }
}

pub fn start<'c, const IS_SCRUB: bool>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let is_extended = if IS_SCRUB { !call.params.flag("local")? } else { call.params.flag("restripe")? };
        parts.engine.start_pass(kind(IS_SCRUB), is_extended).await.map_err(engine_error)?;
        status::<IS_SCRUB>(call, parts).await
    })
}

pub fn stop<'c, const IS_SCRUB: bool>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        parts.engine.stop_pass(kind(IS_SCRUB)).await.map_err(engine_error)?;
        status::<IS_SCRUB>(call, parts).await
    })
}

pub fn status<'c, const IS_SCRUB: bool>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let pass = parts.engine.pass(kind(IS_SCRUB)).await.map_err(engine_error)?;
        Ok(json!({
            "state": pass.state(), "started": pass.started.map(date), "ended": pass.started.and(pass.ended).map(date),
            "checked": pass.checked, "bytes": pass.bytes, "repaired": pass.repaired, "failed": pass.failed,
        }))
    })
}

pub fn damaged<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let page = parts.engine.damage(&after(call)?, PAGE_ITEMS).await.map_err(engine_error)?;
        let items = page.iter().map(|(_, damage)| {
            json!({"bucket": damage.bucket, "key": damage.key, "version": damage.version.to_string(), "cause": damage.cause})
        });
        let next = page.last().filter(|_| page.len() == PAGE_ITEMS).map(|(position, _)| hex::encode(position));
        Ok(json!({"items": items.collect::<Value>(), "next": next}))
    })
}
