//! Deletes one page of what lies under a prefix, or counts it.

use http::{Method, StatusCode};
use quick_xml::escape::escape;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Deputy, Failure, Params, Result, header, listing, of_bucket, of_object};
use crate::outbound::s3::{Item, Page};

#[derive(Deserialize)]
struct Outcome {
    #[serde(default, rename = "Error")]
    errors: Vec<Refused>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refused {
    key: String,
    code: String,
    message: String,
}

pub fn empty<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let (order, apply) = (listing::order(params)?, params.flag("apply")?);
        let Page { items, mut next } = listing::page(deputy, &order).await?;
        if apply {
            // XML cannot hold every key.
            let (odd, plain): (Vec<&Item>, _) = items.iter().partition(|item| item.key.contains(is_beyond_xml));
            delete_together(deputy, order.bucket, &plain).await?;
            for item in odd {
                deputy.send(of_object(Method::DELETE, order.bucket, &item.key, item.version_id.as_deref())?).await?;
            }
            // The version that it names is gone, and so is all before it.
            next.iter_mut().filter(|_| order.has_versions).for_each(String::clear);
        }
        Ok(json!({"count": items.len(), "bytes": items.iter().filter_map(|it| it.bytes).sum::<u64>(), "next": next}))
    })
}

fn is_beyond_xml(character: char) -> bool {
    character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
}

async fn delete_together(deputy: &Deputy, bucket: &str, items: &[&Item]) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let object = |item: &&Item| {
        let version = item.version_id.as_ref().map(|id| format!("<VersionId>{id}</VersionId>")).unwrap_or_default();
        format!("<Object><Key>{}</Key>{version}</Object>", escape(&item.key))
    };
    let document = format!("<Delete><Quiet>true</Quiet>{}</Delete>", items.iter().map(object).collect::<String>());
    let request = of_bucket(Method::POST, bucket)?.query("delete", "").checked_payload(document);
    let (headers, body) = deputy.fetch(request).await?;
    let Outcome { errors } = quick_xml::de::from_reader(&*body).map_err(Failure::internal)?;
    let (kept, done) = (errors.len(), items.len().saturating_sub(errors.len()));
    let Some(Refused { key, code, message }) = errors.into_iter().next() else { return Ok(()) };
    Err(Failure {
        status: if code == "AccessDenied" { StatusCode::FORBIDDEN } else { StatusCode::CONFLICT },
        code,
        message: format!("{done} of these were deleted, and {kept} not, such as {key}: {message}"),
        request_id: header(&headers, "x-amz-request-id").map(Into::into),
    })
}
