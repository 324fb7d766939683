//! AWS's query protocol, which IAM and STS speak: a form that names an `Action`, answered in XML.

mod account;
mod entities;
mod keys;
mod operations;
mod paging;
mod policies;
mod sts;
mod targets;
mod xml;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::json;

use super::call::{Call, Handler};
use super::elsewhere::pass_on;
use super::params::Params;
use super::received::Received;
use super::{Misdirected, Parts};
use crate::access::Resource;
use crate::iam::{Code, Result};

const XML: &str = "text/xml";
const IAM_NAMESPACE: &str = "https://iam.amazonaws.com/doc/2010-05-08/";
const STS_NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";
/// Every action takes these.
const ENVELOPE: [&str; 2] = ["Action", "Version"];

pub async fn serve(State(parts): State<Arc<Parts>>, received: Received) -> Response {
    let params = received.query().and_then(|query| Params::from_form(&query, &received.body));
    let action = params.as_ref().ok().and_then(|params| params.get("Action")).unwrap_or_default().to_owned();
    let of_sts = sts::find(&action);
    let namespace = if of_sts.is_some() { STS_NAMESPACE } else { IAM_NAMESPACE };
    let result = match (params, of_sts) {
        (Ok(params), Some(operation)) => sts::serve(&parts, &received, operation, params).await,
        (Ok(params), None) => match admit_iam(&parts, &received, &action, params).await {
            Ok((call, handler)) => match pass_on(&parts, &received, &call, handler).await {
                Ok(Some(response)) => return response,
                Ok(None) => call.run(&parts, handler).await,
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        },
        (Err(error), _) => Err(error),
    };
    let id = received.id.to_string();
    match result {
        Ok(result) => {
            let content = json!({format!("{action}Result"): result, "ResponseMetadata": {"RequestId": id}});
            ([(CONTENT_TYPE, XML)], xml::document(&format!("{action}Response"), namespace, &content)).into_response()
        }
        Err(error) => {
            let side = if error.code.status().is_client_error() { "Sender" } else { "Receiver" };
            received.refuse(error, XML, |code, message| {
                let content = json!({"Error": {"Type": side, "Code": code, "Message": message}, "RequestId": id});
                xml::document("ErrorResponse", namespace, &content)
            })
        }
    }
}

async fn admit_iam(parts: &Parts, received: &Received, action: &str, params: Params) -> Result<(Call, Handler)> {
    if received.head.extensions.get::<Misdirected>().is_some() {
        return Err(Code::AccessDenied.saying(Misdirected::MESSAGE));
    }
    let (operation, kind) = operations::find(action).ok_or_else(|| match action {
        "" => Code::InvalidAction.saying("The request names no Action."),
        _ => Code::InvalidAction.saying(format_args!("The action {action} is not implemented.")),
    })?;
    let call = Call::new(received, received.authenticate(parts, "iam").await?, params, kind)?;
    let directory = parts.iam.directory().await?;
    // Tags can give rights, so making something with them needs the right to tag it.
    let tagging = action.strip_prefix("Create").filter(|_| call.params.get("Tags.member.1.Key").is_some());
    let actions = [Some(format!("iam:{action}")), tagging.map(|kind| format!("iam:Tag{kind}"))];
    for (arn, tags) in operation.target.resources(&call, &directory)? {
        for action in actions.iter().flatten() {
            call.authorize(parts, action, Resource::Own(&arn), &|key: &str| targets::fact(&call, tags, key)).await?;
        }
    }
    let own = operation.target.parameter(kind);
    call.params.allow_only(|name| ENVELOPE.contains(&name) || name == own || operation.params.contains(&name))?;
    Ok((call, operation.handler))
}
