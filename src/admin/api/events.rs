//! The admin routes for notification targets and the change feed.

use std::time::Duration;

use serde_json::{Value, json};

use super::objects::bucket;
use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::engine::BucketName;
use crate::events::{FeedError, Since, show_position};
use crate::iam::limits::PAGE_ITEMS;
use crate::iam::{Code, Error, Result};

/// Below the time after which proxies and clients give up on a silent answer.
const LONGEST_WAIT_SECONDS: u64 = 25;

pub fn after(call: &Call) -> Result<Vec<u8>> {
    hex::decode(call.params.get("after").unwrap_or_default())
        .map_err(|_| Error::invalid("after must be the next of an earlier page."))
}

pub fn list<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let targets = parts.events.status().await.map_err(engine_error)?.into_iter().map(|target| {
            let (error_time, error) = target.last_error.unzip();
            json!({
                "arn": parts.events.arn_of(&target.name), "state": target.state, "backlog": target.backlog,
                "oldestSeconds": target.oldest_seconds, "deadLetters": target.dead_letters, "lost": target.lost,
                "lastErrorAt": error_time.map(date), "lastError": error,
            })
        });
        Ok(targets.collect())
    })
}

pub fn test<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        parts.events.send_test(call.params.text("target")?).await.map_err(engine_error)?;
        Ok(json!({"acknowledged": true}))
    })
}

pub fn dead<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let page = parts
            .events
            .dead_letters(call.params.text("target")?, &after(call)?, PAGE_ITEMS)
            .await
            .map_err(engine_error)?;
        let items = page.iter().map(|(_, letter)| {
            let change = &letter.change;
            json!({
                "time": date(change.time), "event": letter.name, "bucket": change.bucket_name.as_str(),
                "key": change.key.as_str(), "versionId": change.version.id.to_string(), "reason": letter.reason,
            })
        });
        let next = page.last().filter(|_| page.len() == PAGE_ITEMS).map(|(position, _)| hex::encode(position));
        Ok(json!({"items": items.collect::<Value>(), "next": next}))
    })
}

pub fn retry<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let page =
            parts.events.retry_dead_letters(call.params.text("target")?, &after(call)?).await.map_err(engine_error)?;
        Ok(json!({"delivered": page.delivered, "rejected": page.rejected, "next": page.next.map(hex::encode)}))
    })
}

pub fn discard<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let target = call.params.text("target")?;
        if call.params.flag("backlog")? {
            return parts.events.discard_backlog(target).await.map(|()| Value::Null).map_err(engine_error);
        }
        let (count, next) =
            parts.events.discard_dead_letters(target, &after(call)?, PAGE_ITEMS).await.map_err(engine_error)?;
        Ok(json!({"discarded": count, "next": next.map(hex::encode)}))
    })
}

pub fn changes<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let since = call.params.text("since")?.parse::<Since>();
        let since = since.map_err(|()| Error::invalid("since must be a cursor, an RFC 3339 time, oldest or now."))?;
        let patience =
            Duration::from_secs(call.params.parsed::<u64>("waitSeconds")?.unwrap_or(0).min(LONGEST_WAIT_SECONDS));
        // A follower still gets the last changes of a bucket that has been deleted.
        let name = match since {
            Since::Cursor(_) => BucketName::new(call.params.text("bucket")?).map_err(engine_error)?,
            _ => bucket(call, parts).await?.name,
        };
        match parts.events.changes(&name, since, patience).await {
            Ok((items, position, has_more)) => {
                Ok(json!({"items": items, "cursor": show_position(position), "more": has_more}))
            }
            Err(FeedError::Engine(error)) => Err(engine_error(error)),
            Err(error) => Err(Code::ChangesGone.saying(error)),
        }
    })
}
