//! A bucket's settings, as the JSON that `aws s3api` takes.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Answer, Deputy, Failure, Params, Result, header, of_bucket, with_header};
use crate::s3::documents::{SETTINGS, to_json, to_xml};

/// A part of the lifecycle rules that S3 keeps in a header, and aws-cli prints beside them.
const MINIMUM: (&str, &str) = ("TransitionDefaultMinimumObjectSize", "x-amz-transition-default-minimum-object-size");

pub fn setting_names() -> [&'static str; SETTINGS.len()] {
    SETTINGS.map(|setting| setting.name)
}

fn find(name: &str) -> Result<(&'static str, Option<&'static str>)> {
    let unknown = || Failure::invalid(format_args!("A setting is one of {}.", setting_names().join(", ")));
    SETTINGS.into_iter().find(|it| it.name == name).map(|it| (it.subresource, it.root)).ok_or_else(unknown)
}

/// The document is `null` if the setting is not set.
pub fn show<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(
        async move { Ok(json!({"document": load(deputy, params.text("bucket")?, params.text("setting")?).await?})) },
    )
}

pub async fn load(deputy: &Deputy, bucket: &str, setting: &str) -> Result<Value> {
    let (subresource, root) = find(setting)?;
    let (headers, body) = match deputy.fetch(of_bucket(Method::GET, bucket)?.query(subresource, "")).await {
        Err(failure) if failure.status == StatusCode::NOT_FOUND && failure.code != "NoSuchBucket" => {
            return Ok(Value::Null);
        }
        fetched => fetched?,
    };
    let mut document = match root {
        Some(root) => to_json(root, &body).map_err(Failure::internal)?,
        None => serde_json::from_slice(&body).map_err(Failure::internal)?,
    };
    if let Some(minimum) = header(&headers, MINIMUM.1) {
        document[MINIMUM.0] = minimum.into();
    }
    Ok(Some(document).filter(|it| *it != json!({})).into())
}

pub fn set<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(
        async move { store(deputy, params.text("bucket")?, params.text("setting")?, params.text("document")?).await },
    )
}

pub async fn store(deputy: &Deputy, bucket: &str, setting: &str, text: &str) -> Result<Value> {
    let ((subresource, root), text) = (find(setting)?, text.trim_start_matches('\u{feff}'));
    let mut request = of_bucket(Method::PUT, bucket)?.query(subresource, "");
    let Some(root) = root else { return deputy.send(request.checked_payload(text.into())).await };
    let mut document: Value = serde_json::from_str(text)
        .map_err(|error| Failure::invalid(format_args!("The document is not JSON: {error}.")))?;
    if let Some(fields) = document.as_object_mut().filter(|_| setting == "lifecycle")
        && let Some(minimum) = fields.shift_remove(MINIMUM.0)
    {
        request = with_header(request, MINIMUM.1, minimum.as_str().unwrap_or_default())?;
    }
    deputy.send(request.checked_payload(to_xml(root, &document).map_err(Failure::invalid)?)).await
}

pub fn remove<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let bucket = params.text("bucket")?;
        match params.text("setting")? {
            "versioning" => Err(Failure::invalid("Versioning can be suspended, but not removed.")),
            "objectLock" => Err(Failure::invalid("Object Lock cannot be removed. Set it without a Rule instead.")),
            name @ "notifications" => store(deputy, bucket, name, "{}").await,
            name => deputy.send(of_bucket(Method::DELETE, bucket)?.query(find(name)?.0, "")).await,
        }
    })
}
