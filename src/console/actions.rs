//! What a form does. The answer is JSON for the script, with the status 200 even for a refusal, which is no fault of
//! the page: `html` is to be shown, `failed` says which way it went, and `again` has the fields of a further call.

use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::Result;
use super::kit::Html;
use super::pages::{config, identity, object, policies, rewind, rules, settings, storage};
use super::view::View;
use crate::s3::{Response, ResponseBody};

pub async fn perform(view: &View<'_>, route: &str) -> Response {
    respond(view, outcome(view, route).await).await
}

async fn outcome(view: &View<'_>, route: &str) -> Result<Value> {
    let (deputy, [bucket, key, upload]) = (&view.deputy, ["bucket", "key", "uploadId"].map(|name| view.get(name)));
    let plain = || view.call(route, view.fields.all());
    let html = match route {
        "upload/begin" => {
            return Ok(json!({"uploadId": deputy.begin_upload(bucket, key, view.fields.given("type")).await?}));
        }
        "upload/complete" => {
            let etags: Vec<&str> = view.get("etags").split(' ').collect();
            nothing(deputy.complete_upload(bucket, key, upload, &etags).await?)
        }
        "upload/abort" => nothing(deputy.abort_upload(bucket, key, upload).await?),
        "folder/add" => nothing(object::add_folder(view).await?),
        "marker/remove" => nothing(object::remove_marker(view).await?),
        "policy/add" => nothing(policies::add(view).await?),
        "rule/add" => nothing(rules::add(view).await?),
        "rule/remove" => nothing(rules::remove(view).await?),
        "setting/choose" => nothing(settings::choose(view).await?),
        "quota/set" => nothing(settings::set_quota(view).await?),
        "user/add" => identity::add_user(view).await?,
        "rewind/plan" => rewind::plan(view).await?,
        "key/add" | "account/add" => identity::new_key(&plain().await?),
        "object/share" => object::shared(&plain().await?),
        "policy/simulate" => policies::verdict(&plain().await?),
        "lifecycle/preview" => rules::preview(&plain().await?),
        "config/reload" => config::reloaded(&plain().await?, view.fields.given("check").is_some()),
        "server/speedtest" => storage::speeds(&plain().await?),
        _ => return Ok(json!({"again": plain().await?["next"].as_str().map(|next| json!({"after": next}))})),
    };
    Ok(json!({"html": html.to_string()}))
}

fn nothing<T>(_: T) -> Html {
    Html::default()
}

pub async fn respond(view: &View<'_>, outcome: Result<Value>) -> Response {
    let answer = match outcome {
        Ok(answer) => answer,
        Err(failure) => {
            let html = view.failure(&failure).await.to_string();
            json!({"failed": true, "mayPass": failure.status.is_server_error(), "html": html})
        }
    };
    let mut response = Response::new(ResponseBody::Whole(answer.to_string().into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
