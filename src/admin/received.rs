//! A request to one of these APIs, before it is known who sent it.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};

use super::Parts;
use super::api::engine_error;
use crate::access::Circumstances;
use crate::auth::{AuthError, Identity, Keyholder, Message, Query};
use crate::iam::{Code, Error, Result};
use crate::limits::CALL_BYTES;
use crate::s3::RequestId;
use crate::sites::{PEER_ROUTE, Visit};
use crate::telemetry::{self, Refusal};

pub struct Received {
    pub head: http::request::Parts,
    pub body: Bytes,
    pub circumstances: Circumstances,
    pub id: RequestId,
    /// If another site has passed it on.
    pub visit: Option<Arc<Visit>>,
}

impl<S: Sync> FromRequest<S> for Received {
    type Rejection = StatusCode;

    async fn from_request(request: Request, _: &S) -> Result<Self, StatusCode> {
        let (mut head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, CALL_BYTES).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let (circumstances, id) =
            head.extensions.remove().zip(head.extensions.remove()).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(Self { visit: head.extensions.remove(), head, body, circumstances, id })
    }
}

impl Received {
    pub fn query(&self) -> Result<Query> {
        Query::parse(self.head.uri.query().unwrap_or_default()).ok_or_else(|| Error::invalid("The query is not UTF-8."))
    }

    pub async fn authenticate(&self, parts: &Parts, service: &str) -> Result<Identity> {
        Ok(self.keyholder(parts, service).await?.identity)
    }

    pub async fn keyholder(&self, parts: &Parts, service: &str) -> Result<Keyholder> {
        let http::request::Parts { method, uri, headers, .. } = &self.head;
        let message = Message { method, path: uri.path(), query: &self.query()?, headers, host_bucket: None };
        // Sites ask each other while they catch up, so that route cannot wait for it.
        if let Some(group) = parts.sites.group().filter(|_| uri.path() != PEER_ROUTE) {
            group.settled().await;
        }
        if let Some((group, visit)) = parts.sites.group().zip(self.visit.as_deref())
            && let Some(why) = group.spend_voucher(visit).await.map_err(engine_error)?
        {
            return Err(Code::AccessDenied.saying(why));
        }
        let of_visit = parts.authenticator.for_visit(self.visit.as_deref());
        let authenticator = of_visit.as_deref().unwrap_or(&parts.authenticator);
        let holder = authenticator.authenticate_call(&message, service, &self.body).await.map_err(refusal)?;
        holder.ok_or_else(|| Code::MissingAuthenticationToken.saying("The request has no Authorization header."))
    }

    /// Takes HTTP's Basic scheme as well as a signature.
    pub async fn authenticate_scraper(&self, parts: &Parts) -> Result<Identity> {
        let header = self.head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, encoded)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Basic")) else {
            return self.authenticate(parts, "s3").await;
        };
        if let Some(group) = parts.sites.group() {
            group.settled().await;
        }
        let identity = parts.authenticator.authenticate_basic(encoded).await.map_err(refusal)?;
        identity.ok_or_else(|| Code::AccessDenied.saying("The access key or its secret is wrong."))
    }

    /// The cause of an internal failure goes to the log, and not to the caller.
    pub fn refuse(&self, error: Error, content_type: &'static str, render: impl Fn(&str, &str) -> String) -> Response {
        let code = format!("{:?}", error.code);
        telemetry::note(|request| request.refusal = Some(Refusal::new(&code, &error.message, None)));
        let message = if error.code == Code::ServiceFailure {
            tracing::error!(request_id = %self.id, cause = error.message, "a call failed");
            "The server failed. Its log has the cause."
        } else {
            tracing::debug!(request_id = %self.id, code, "refused");
            &error.message
        };
        (error.code.status(), [(CONTENT_TYPE, content_type)], render(&code, message)).into_response()
    }
}

fn refusal(error: AuthError) -> Error {
    let code = match error {
        AuthError::UnknownAccessKey(_) | AuthError::InvalidToken => Code::InvalidClientTokenId,
        AuthError::ExpiredToken => Code::ExpiredToken,
        AuthError::Mismatch { .. } | AuthError::Skewed { .. } => Code::SignatureDoesNotMatch,
        AuthError::UnsignedHeader(_) => Code::AccessDenied,
        AuthError::Unavailable(_) => Code::ServiceUnavailable,
        _ => Code::IncompleteSignature,
    };
    code.saying(error)
}
