//! The admin routes that walk through buckets. Each call does one page, and `next` is the following call's `after`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::engine::{Bucket, BucketName, Doomed, Planned, Rewind, Rewrap, Undo, VersionId};
use crate::iam::limits::PAGE_ITEMS;
use crate::iam::{Code, Error, Result};
use crate::kms::KmsError;
use crate::s3::parse_lifecycle;

pub fn preview<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let bucket = bucket(call, parts).await?;
        let given = call.params.get("rules").map(|text| parse_lifecycle(text.as_bytes(), parts.iam.entropy()));
        let given = given.transpose().map_err(|error| Error::invalid(error.message()))?;
        let rules = given.as_ref().or(bucket.lifecycle.as_ref());
        let rules = rules
            .ok_or_else(|| Code::NoSuchEntity.saying("The bucket has no lifecycle rules, and none were given."))?;
        let at = call.params.parsed::<Timestamp>("at")?.unwrap_or(call.circumstances.time);
        let after = call.params.get("after").unwrap_or_default();
        let (planned, next) =
            parts.engine.preview_lifecycle(&bucket, rules, at.into(), after).await.map_err(engine_error)?;
        Ok(json!({"items": planned.iter().map(describe).collect::<Value>(), "next": next}))
    })
}

/// Of every account.
pub fn buckets<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let after = call.params.get("after").unwrap_or_default();
        let (buckets, has_more) =
            parts.engine.list_buckets("", after, PAGE_ITEMS, |_| true).await.map_err(engine_error)?;
        let names: Vec<&str> = buckets.iter().map(|bucket| bucket.name.as_str()).collect();
        Ok(json!({"items": names, "next": names.last().filter(|_| has_more)}))
    })
}

pub fn rewrap<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let Call { params, .. } = call;
        let order = Rewrap { from: params.get("from"), to: params.get("to"), apply: params.flag("apply")? };
        if let Some(unknown) = order.to.filter(|key| !parts.kms.has_key(key)) {
            return Err(Error::invalid(KmsError::UnknownKey(unknown.into())));
        }
        let after = params.get("after").map(|text| {
            let (version, key) = text.split_once('/').unwrap_or_default();
            VersionId::parse(version).map(|version| (key.to_owned(), version)).map_err(engine_error)
        });
        let (bucket, after) = (bucket(call, parts).await?, after.transpose()?);
        let page = parts.engine.rewrap(&parts.kms, &bucket, &order, after.as_ref()).await.map_err(engine_error)?;
        let next = page.next.map(|(key, version)| format!("{version}/{key}"));
        Ok(json!({"seen": page.seen, "matched": page.matched, "next": next}))
    })
}

pub fn rewind<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let Call { params, .. } = call;
        let to = params.parsed::<Timestamp>("to")?.ok_or_else(|| Error::invalid("The parameter to is required."))?;
        let [prefix, after] = ["prefix", "after"].map(|name| params.get(name).unwrap_or_default());
        let bucket = bucket(call, parts).await?;
        let order = Rewind { prefix, to: to.into(), apply: params.flag("apply")? };
        let page = parts.engine.rewind(&bucket, &order, after).await.map_err(engine_error)?;
        let describe = |Undo { key, restored }: &Undo| {
            let (action, old) = (if restored.is_some() { "restore" } else { "add-marker" }, restored.as_ref());
            json!({
                "key": key, "action": action, "id": old.map(|old| old.id.to_string()),
                "modified": old.map(|old| date(old.modified)), "bytes": old.map(|old| old.size),
            })
        };
        Ok(json!({"items": page.undos.iter().map(describe).collect::<Value>(), "seen": page.keys, "next": page.next}))
    })
}

pub async fn bucket(call: &Call, parts: &Parts) -> Result<Bucket> {
    let name = BucketName::new(call.params.text("bucket")?).map_err(engine_error)?;
    parts.engine.bucket(&name).await.map_err(engine_error)
}

fn describe(planned: &Planned) -> Value {
    let (action, id) = match planned.what {
        Doomed::Hidden(version) => ("add-marker", version.to_string()),
        Doomed::Object(version) => ("delete", version.to_string()),
        Doomed::Marker(version) => ("delete-marker", version.to_string()),
        Doomed::Upload(upload) => ("abort-upload", upload.to_string()),
        Doomed::Moved(version, _) => ("transition", version.to_string()),
    };
    let class = if let Doomed::Moved(_, class) = planned.what { Some(class.name()) } else { None };
    json!({
        "key": planned.key,
        "action": action,
        "class": class,
        "id": id,
        "size": planned.size,
        "rule": planned.rule,
        "due": date(planned.due),
        "protected": planned.is_protected,
    })
}
