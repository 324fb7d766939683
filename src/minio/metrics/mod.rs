//! MinIO's Prometheus routes, behind the token that `mc admin prometheus generate` makes.

mod figures;
mod page;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode, Uri};

use self::page::Page;
use crate::access::{Circumstances, NoFacts, Question, Resource};
use crate::admin::Parts;
use crate::engine::AccountId;
use crate::telemetry::{self, Refusal};

pub const V2: &str = "/minio/v2/metrics";
pub const V3: &str = "/minio/metrics";
const ACTION: &str = "admin:Prometheus";

/// A status, a code and a message.
type Failure = (StatusCode, &'static str, String);

pub fn routes(parts: Arc<Parts>, is_public: bool) -> Router {
    let paths = [V2, V3].into_iter().flat_map(|start| [start.to_owned(), format!("{start}/{{*page}}")]);
    paths.fold(Router::new(), |router, path| router.route(&path, get(serve))).with_state((parts, is_public))
}

async fn serve(
    State((parts, is_public)): State<(Arc<Parts>, bool)>,
    Extension(circumstances): Extension<Circumstances>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let text = async {
        if !is_public {
            admit(&parts, &headers, &circumstances).await?;
        }
        let missing = || {
            let message = format!("{} is not supported; use {V2}/cluster or /_stowd/metrics.", uri.path());
            (StatusCode::NOT_IMPLEMENTED, "NotImplemented", message)
        };
        let mut page = Page::at(uri.path()).ok_or_else(missing)?;
        figures::write(&parts, &mut page).await.map_err(unavailable)?;
        page.finish().ok_or_else(missing)
    };
    match text.await {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err((status, code, message)) => {
            telemetry::note(|request| request.refusal = Some(Refusal::new(code, &message, None)));
            (status, message + "\n").into_response()
        }
    }
}

async fn admit(parts: &Parts, headers: &HeaderMap, circumstances: &Circumstances) -> Result<(), Failure> {
    let denied = |message: String| (StatusCode::FORBIDDEN, "AccessDenied", message);
    if let Some(group) = parts.sites.group() {
        group.settled().await;
    }
    let identity = match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => {
            parts.authenticator.authenticate_scrape_token(token).await.map_err(unavailable)?
        }
        _ => None,
    };
    let identity =
        identity.ok_or_else(|| denied("Send a bearer token from `mc admin prometheus generate`, in date.".into()))?;
    let (principal, resource) = (identity.principal(), Resource::OfAccount("*", AccountId::FIRST));
    principal.note_as_caller();
    let question = Question { principal, action: ACTION, resource, circumstances, facts: &NoFacts };
    match parts.authorizer.authorize(&question).await.is_allowed {
        true => Ok(()),
        false => Err(denied(format!("User: {} is not authorized to perform: {ACTION}", principal.arn()))),
    }
}

fn unavailable(cause: impl std::fmt::Display) -> Failure {
    tracing::error!(%cause, "cannot answer a scrape");
    (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", "The store cannot be read. The log has the cause.".into())
}
