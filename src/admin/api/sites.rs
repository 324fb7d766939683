//! The admin routes of a site group.

use serde_json::{Value, json};

use super::{ANY, Answer, Async, AtPrimary, Route, engine_error};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::engine::BucketName;
use crate::iam::{Code, Error, Result};
use crate::sites::Group;

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    Route("site/status", "SiteReplicationInfo", ANY, &[], Async(status)),
    Route("site/join", "SiteReplicationAdd", ANY, &["site", "apply"], AtPrimary(join)),
    Route("site/leave", "SiteReplicationRemove", ANY, &["site", "apply"], AtPrimary(leave)),
    Route("site/promote", "PromoteSite", ANY, &["apply"], Async(promote)),
    Route("site/rehome", "PromoteSite", ANY, &["bucket", "from", "apply"], Async(rehome)),
    Route("site/ask", "SiteReplicationOperation", ANY, &["question"], Async(ask)),
];

fn group(parts: &Parts) -> Result<&Group> {
    parts.sites.group().ok_or_else(|| Error::invalid("This server is in no group: its config has no site block."))
}

/// From another site. The answer is sealed under the caller's secret key, since it can hold every other.
fn ask<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let key = parts.iam.look_up(&call.caller().name, None).await.ok().filter(|_| !call.caller().is_temporary);
        let key = key.ok_or_else(|| Code::AccessDenied.saying("Temporary credentials cannot act for a site."))?;
        let answer = group(parts)?.answer(call.params.text("question")?, &key.secret).await.map_err(engine_error)?;
        Ok(json!({"answer": answer}))
    })
}

fn status<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let group = group(parts)?;
        let status = group.status().await.map_err(engine_error)?;
        let sites = status.sites.iter().map(|site| {
            json!({
                "site": site.name, "locality": site.locality, "primary": site.is_primary, "state": site.state,
                "homes": site.homes, "copies": site.copies,
            })
        });
        Ok(json!({
            "primary": group.primary(), "epoch": status.epoch, "sites": sites.collect::<Value>(),
            "problems": status.problems, "notes": status.notes,
        }))
    })
}

fn promote<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (group, applies) = (group(parts)?, call.params.flag("apply")?);
        let before = group.promote(applies).await.map_err(engine_error)?;
        Ok(json!({"primary": group.name(), "before": before, "reachable": group.is_up(&before), "applied": applies}))
    })
}

fn rehome<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (group, applies) = (group(parts)?, call.params.flag("apply")?);
        let name = call.params.get("bucket").map(BucketName::new).transpose().map_err(engine_error)?;
        let moved = group.rehome(name.as_ref(), call.params.get("from"), applies).await.map_err(engine_error)?;
        let rows = moved.iter().filter_map(|bucket| {
            let (home, name) = (bucket.home.as_ref()?, group.name());
            let before = &home.site;
            let warning = (!home.is_filled(name))
                .then(|| format!("Objects from before {name} was a holder may be missing until {before} is back."));
            Some(json!({
                "bucket": bucket.name.as_str(), "home": group.name(), "before": before,
                "reachable": group.is_up(before), "applied": applies, "warning": warning,
            }))
        });
        Ok(rows.collect())
    })
}

fn join<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (site, applies) = (call.params.text("site")?, call.params.flag("apply")?);
        call.check_lasting()?;
        let imported = group(parts)?.admit(site, applies).await.map_err(engine_error)?;
        Ok(json!({"site": site, "adopted": imported.adopted, "overruled": imported.clashes, "applied": applies}))
    })
}

fn leave<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (site, applies) = (call.params.text("site")?, call.params.flag("apply")?);
        let buckets = group(parts)?.dismiss(site, applies).await.map_err(engine_error)?;
        let buckets: Vec<&str> = buckets.iter().map(BucketName::as_str).collect();
        Ok(json!({"site": site, "takesBuckets": buckets, "applied": applies}))
    })
}
