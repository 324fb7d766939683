//! The admin routes for bucket replication. A link is named by its bucket and its `TARGET:BUCKET`.

use serde_json::{Value, json};

use super::objects::bucket;
use super::{ANY, Answer, Async, AtHome, Route, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::engine::replica::Link;
use crate::engine::settings::{Replication, ReplicationRule};
use crate::engine::{Bucket, BucketName, Time};
use crate::iam::{Code, Error, Result};
use crate::limits::{KEY_BYTES, REPLICATION_RULES};
use crate::remotes::arn;
use crate::replication::{Difference, LinkStatus, Side};

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    Route("replication/add", "SetBucketTarget", ANY, &["bucket", "target", "prefix", "deletes"], AtHome(add)),
    Route("replication/remove", "SetBucketTarget", ANY, &["bucket", "target", "apply"], AtHome(remove)),
    Route("replication/status", "ReplicationInfo", ANY, &["bucket", "hurry"], Async(status)),
    Route("replication/failed", "ReplicationDiff", ANY, &["bucket", "target", "after"], Async(failed)),
    Route("replication/verify", "ReplicationDiff", ANY, &["bucket", "target", "there", "after"], Async(verify::<false>)),
    Route("replication/repair", "SetBucketTarget", ANY, &["bucket", "target", "after"], Async(verify::<true>)),
];

fn milliseconds(time: Time) -> String {
    format!("{:.3}", time.timestamp())
}

/// With no bucket after the target's name, it is the one of the same name.
fn destination(call: &Call, source: &Bucket) -> Result<(String, BucketName)> {
    let given = call.params.text("target")?;
    let given = given.strip_prefix(arn::START).unwrap_or(given);
    let (target, bucket) = given.split_once(':').unwrap_or((given, source.name.as_str()));
    Ok((target.into(), BucketName::new(bucket).map_err(engine_error)?))
}

async fn link(call: &Call, parts: &Parts) -> Result<(Bucket, Link)> {
    let source = bucket(call, parts).await?;
    let (target, name) = destination(call, &source)?;
    let links = parts.replicator.links_in_use(&source).await.map_err(engine_error)?;
    let link = links.into_iter().find(|link| link.target == target && link.bucket == name);
    Ok((source, link.ok_or_else(|| Error::missing("replication to", &format!("{target}:{name}")))?))
}

fn add<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let source = bucket(call, parts).await?;
        parts.sites.check_decides(&source).map_err(engine_error)?;
        let ((target, name), prefix) = (destination(call, &source)?, call.params.get("prefix").unwrap_or_default());
        let Replication { role, mut rules, .. } = source.replication.clone().unwrap_or(Replication {
            role: String::new(),
            rules: Vec::new(),
            saved: Time(0),
        });
        let id = hex::encode(parts.iam.entropy().bytes::<16>());
        let mut rule = ReplicationRule::whole(id, target, name, Some(prefix.into()));
        rules.retain(|old| old.arn() != rule.arn() || old.filter != rule.filter);
        if rules.len() >= REPLICATION_RULES || prefix.len() > KEY_BYTES {
            let why = format!("A bucket can have {REPLICATION_RULES} rules, and a prefix {KEY_BYTES} bytes.");
            return Err(Error::invalid(why));
        }
        rule.priority = Some(rules.iter().filter_map(|rule| rule.priority).max().unwrap_or(0).saturating_add(1));
        rule.deletes = Some(call.params.flag("deletes")?);
        let answer = json!({"id": rule.id, "destination": rule.arn()});
        rules.push(rule);
        let replication = Replication { role, rules, saved: parts.engine.now() };
        let saved = parts.replicator.set_rules(&parts.sites, source, Some(replication), call.received_at());
        saved.await.map(|()| answer).map_err(engine_error)
    })
}

fn remove<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let source = bucket(call, parts).await?;
        parts.sites.check_decides(&source).map_err(engine_error)?;
        let (target, name) = destination(call, &source)?;
        let missing = || Error::missing("replication to", &format!("{target}:{name}"));
        let mut replication = source.replication.clone().ok_or_else(missing)?;
        let removed = replication.rules.extract_if(.., |rule| rule.target == target && rule.bucket == name).count();
        if removed == 0 {
            return Err(missing());
        }
        let backlog = match link(call, parts).await {
            Ok((_, link)) => parts.engine.backlog(link.id).await.map_err(engine_error)?.0,
            Err(_) => 0,
        };
        let apply = call.params.flag("apply")?;
        if apply {
            let rest = Some(replication).filter(|replication| !replication.rules.is_empty());
            parts.replicator.set_rules(&parts.sites, source, rest, None).await.map_err(engine_error)?;
        }
        Ok(json!({"rules": removed, "backlog": backlog, "applied": apply}))
    })
}

fn status<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let named = if call.params.get("bucket").is_some() { Some(bucket(call, parts).await?) } else { None };
        let (now, links) = (parts.engine.now(), parts.replicator.status(named).await.map_err(engine_error)?);
        if call.params.flag("hurry")? {
            parts.replicator.hurry(links.iter().map(|status| status.link.id).collect()).await.map_err(engine_error)?;
            // So that a holder counts as filled by the time that `replication wait` returns.
            for LinkStatus { bucket, link, watermark, .. } in links.iter().filter(|status| status.link.is_inner) {
                if let Some((group, time)) = parts.sites.group().zip(*watermark) {
                    // The worker that does the same reports a failure.
                    let _ = group.note_filled(&bucket.name, Some((&link.target, time))).await;
                }
            }
        }
        let describe = |LinkStatus { bucket, link, state, watermark, backlog, set_aside, lag, last_error }| {
            let (error_time, error) = last_error.unzip();
            json!({
                "bucket": bucket.name.as_str(), "target": format!("{}:{}", link.target, link.bucket), "state": state,
                "watermark": watermark.map(milliseconds), "backlog": backlog, "setAside": set_aside,
                "lagSeconds": lag.map(|lag| lag as f64 / 1000.0), "lastErrorAt": error_time.map(date), "lastError": error,
            })
        };
        Ok(json!({"now": milliseconds(now), "items": links.into_iter().map(describe).collect::<Value>()}))
    })
}

fn failed<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let ((_, link), after) = (link(call, parts).await?, call.params.get("after").unwrap_or_default());
        let (debts, next) = parts.replicator.set_aside(&link, after).await.map_err(engine_error)?;
        let items = debts.into_iter().map(|(key, debt)| {
            json!({"key": key.as_str(), "versionId": debt.id.to_string(), "since": date(debt.since), "reason": debt.failure})
        });
        Ok(json!({"items": items.collect::<Value>(), "next": next}))
    })
}

fn verify<'c, const REPAIRS: bool>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let ((source, link), after) = (link(call, parts).await?, call.params.get("after").unwrap_or_default());
        let side = if call.params.flag("there")? { Side::There } else { Side::Here { repairs: REPAIRS } };
        let page = parts.replicator.verify(source, link, side, after).await;
        let page = page.map_err(|reason| Code::ServiceUnavailable.saying(format_args!("Cannot compare: {reason}")))?;
        let describe =
            |Difference { key, version, what }| json!({"key": key, "versionId": version, "difference": what});
        let items: Value = page.differences.into_iter().map(describe).collect();
        Ok(json!({"compared": page.compared, "pending": page.pending, "items": items, "next": page.next}))
    })
}
