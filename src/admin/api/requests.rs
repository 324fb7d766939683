//! The admin routes for recent requests.

use serde_json::{Value, json};

use super::{Answer, engine_error};
use crate::admin::Parts;
use crate::admin::call::Call;
use crate::iam::{Code, Error};
use crate::limits::RECENT_REQUESTS;

pub fn explain<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let id = u64::from_str_radix(call.params.text("id")?.trim(), 16);
        let id = id.map_err(|_| Error::invalid("A request's id has 16 hex digits, as in x-amz-request-id."))?;
        parts.inquiries.explain(id).await.map_err(engine_error)?.ok_or_else(|| {
            Code::NoSuchEntity.saying(format_args!(
                "No server of this site knows that request. Each keeps its last {RECENT_REQUESTS}, and as many that \
                 failed or were slow, until it stops."
            ))
        })
    })
}

/// Of this gateway alone. `last` is the next call's `since`.
pub fn list<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let since = call.params.parsed("since")?.unwrap_or(0);
        let requests = parts.journal.since(since, call.params.flag("notable")?);
        let items: Value = requests.iter().map(|(_, request)| request.summary()).collect();
        Ok(json!({"items": items, "last": requests.last().map_or(since, |&(number, _)| number)}))
    })
}
