//! Passes a call on to the site of the group that decides it: the primary, or a bucket's home.

use axum::response::Response;
use http_body_util::{BodyExt, Full, Limited};

use super::Parts;
use super::api::engine_error;
use super::call::{Call, Handler};
use super::received::Received;
use crate::access::Circumstances;
use crate::engine::BucketName;
use crate::iam::{Code, Result};
use crate::sites::limits::ANSWER_BYTES;
use crate::sites::{Role, Visit};

pub enum Decider<'d> {
    Primary,
    /// The home of the bucket with this name.
    Home(&'d str),
}

/// The other site's answer, or `None` if the call is this site's. That site authorizes it again.
pub async fn pass_on(parts: &Parts, received: &Received, call: &Call, handler: Handler) -> Result<Option<Response>> {
    match handler {
        Handler::Read(_) | Handler::Async(_) | Handler::Download(_) => Ok(None),
        Handler::Write(_) | Handler::AtPrimary(_) => pass_to(parts, received, Decider::Primary).await,
        Handler::AtHome(_) => pass_to(parts, received, Decider::Home(call.params.text("bucket")?)).await,
    }
}

pub async fn pass_to(parts: &Parts, received: &Received, decider: Decider<'_>) -> Result<Option<Response>> {
    let Some(group) = parts.sites.group() else { return Ok(None) };
    let (role, site, bucket) = match decider {
        Decider::Primary => {
            group.refresh().await.map_err(engine_error)?;
            (Role::Primary, group.primary(), None)
        }
        Decider::Home(name) => {
            let name = BucketName::new(name).map_err(engine_error)?;
            let home = group.find(&name).await.map_err(engine_error)?.and_then(|bucket| bucket.home.clone());
            (Role::Home, home.map_or(group.name().into(), |home| home.site), Some(name))
        }
    };
    if site == group.name() {
        return Ok(None);
    }
    let Circumstances { source, is_secure, tls_version, .. } = received.circumstances;
    let first = || group.start_visit(&received.head, source, is_secure, tls_version);
    let visit = received.visit.as_deref().map_or_else(first, Visit::clone);
    let body = Full::new(received.body.clone()).map_err(|never| match never {}).boxed_unsync();
    let answer = group.pass(&site, &received.head, visit, body).await;
    let (head, body) =
        answer.map_err(|cause| Code::ServiceUnavailable.saying(role.absence(&site, &cause)))?.into_parts();
    let cut =
        |cause| Code::ServiceUnavailable.saying(format_args!("The answer of the site {site} was cut short: {cause}."));
    let body = Limited::new(body, ANSWER_BYTES).collect().await.map_err(cut)?.to_bytes();
    if head.status.is_success() {
        group.learn_from(&site, bucket.as_ref()).await;
    }
    Ok(Some(Response::from_parts(head, body.into())))
}
