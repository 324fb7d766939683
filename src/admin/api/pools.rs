//! The admin routes for draining a pool into another.

use serde_json::{Value, json};

use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::blobs::storage::DATA_FOLDER;
use crate::engine::PassKind;
use crate::iam::{Error, Result};

/// `null` for the data folder.
fn named(pool: &str) -> Value {
    Some(pool).filter(|&pool| pool != DATA_FOLDER).into()
}

/// The data folder is not counted.
async fn stored_bytes(parts: &Parts, pool: &str) -> Result<Option<u64>> {
    let stored = parts.engine.stored_by_shelf().await.map_err(engine_error)?;
    let bytes = stored.iter().filter(|(shelf, _)| shelf.pool == pool).map(|(_, bytes)| bytes).sum();
    Ok((pool != DATA_FOLDER).then_some(bytes))
}

pub fn drain<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let from = match (call.params.get("pool"), call.params.flag("dataFolder")?) {
            (Some(pool), false) if pool != DATA_FOLDER => pool,
            (None, true) => DATA_FOLDER,
            _ => return Err(Error::invalid("Give either pool or dataFolder.")),
        };
        let (to, apply) = (call.params.text("to")?, call.params.flag("apply")?);
        let bytes = stored_bytes(parts, from).await?;
        let started = if apply { parts.engine.start_drain(from, to).await } else { parts.engine.check_drain(from, to) };
        started.map_err(engine_error)?;
        Ok(json!({"pool": named(from), "to": to, "storedBytes": bytes, "applied": apply}))
    })
}

pub fn stop<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        parts.engine.stop_pass(PassKind::Drain).await.map_err(engine_error)?;
        status(call, parts).await
    })
}

pub fn status<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let pass = parts.engine.pass(PassKind::Drain).await.map_err(engine_error)?;
        let (from, to) = pass.drain.as_ref().map_or((DATA_FOLDER, None), |drain| (&drain.from, Some(&drain.to)));
        Ok(json!({
            "state": pass.state(), "pool": named(from), "to": to, "started": pass.started.map(date),
            "ended": pass.ended.map(date), "moved": pass.repaired, "bytes": pass.bytes, "failed": pass.failed,
            "storedBytes": stored_bytes(parts, from).await?,
        }))
    })
}
