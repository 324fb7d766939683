//! Has another site of the group answer a request that this one cannot, streaming both ways.

mod loan;
mod passage;
mod route;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, EXPECT, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};

use self::loan::Loan;
use self::passage::Passage;
use self::route::{Route, route};
pub use self::route::{has_copy, sources_if_missing};
use super::body::{RequestBody, read_whole};
use super::handlers::cors;
use super::request::{Premise, Request};
use super::response::{BUCKET_REGION, DELETE_MARKER, VERSION_ID};
use super::{Code, RequestId, Response, ResponseBody, Result, S3Error, Service};
use crate::access::Circumstances;
use crate::engine::{Bucket, ByteStream, Error, ObjectKey, VersionId};
use crate::limits::EARLY_XML_BYTES;
use crate::remotes::{RemoteBody, RemoteError};
use crate::s3::Incoming;
use crate::sites::{Errand, Group, Role};
use crate::telemetry::without_credentials;

impl Service {
    pub(super) async fn handle_in_group(
        &self,
        group: &Group,
        request: http::Request<Incoming>,
        id: RequestId,
        circumstances: Circumstances,
    ) -> Response {
        group.settled().await;
        let (head, incoming) = request.into_parts();
        let (mut parsed, mut deciding) = (Request::parse_keeping_head(&head, &self.hosts, circumstances), None);
        if let Ok(request) = &mut parsed {
            let mut answer = None;
            match route(self, group, &request.as_routed()).await {
                Ok(Route::Here) => {}
                Ok(Route::Serving) => request.premise = Premise::ServedHere,
                Ok(Route::Unknown) => request.premise = Premise::NoBucket,
                Ok(Route::Deciding(name)) => deciding = Some(name),
                Ok(Route::Missing(bucket, key, sites)) => {
                    answer = self.look_for(group, request, &bucket, &key, &sites, id).await.transpose();
                }
                Ok(Route::Rather(sites)) => {
                    answer = first_answer(group, request, &sites).await.map(|response| Ok(relayed(response, id)));
                }
                Ok(Route::Amending(sites)) => {
                    let answer = self.amend_at(group, request, &sites, incoming).await;
                    let has_ended = answer.is_ok();
                    return self.conclude(request, answer.map(|response| relayed(response, id)), id, has_ended).await;
                }
                Ok(Route::Through(passage)) => {
                    let loan = Loan::new(incoming);
                    let answer = self.pass_through(group, request, &passage, &loan).await;
                    let answer = answer.map(|response| relayed(response, id));
                    return self.conclude(request, answer, id, loan.is_end_stream()).await;
                }
                Ok(Route::There { role, sites, changes }) => {
                    let loan = Loan::new(incoming);
                    let answer = forward(group, request, role, &sites, &loan).await;
                    if let (Ok((site, response)), Some(name)) = (&answer, &changes)
                        && response.status().is_success()
                    {
                        group.learn_from(site, Some(name)).await;
                    }
                    let answer = answer.map(|(_, response)| relayed(response, id));
                    return self.conclude(request, answer, id, loan.is_end_stream()).await;
                }
                Ok(Route::Moved(bucket, site)) => answer = Some(Err(self.redirect(group, &bucket, &site))),
                Err(error) => answer = Some(Err(error)),
            }
            if let Some(answer) = answer {
                return self.conclude(request, answer, id, incoming.is_end_stream()).await;
            }
        }
        let body = RequestBody::new(incoming, &head.headers, &self.allowance);
        let response = self.serve(parsed, head.method, head.uri, body, id).await;
        if let Some(name) = deciding.filter(|_| response.status().is_success()) {
            group.spread(Some(&name)).await;
        }
        response
    }

    async fn conclude(&self, request: &Request, answer: Result<Response>, id: RequestId, has_ended: bool) -> Response {
        let (method, path) = (&request.method, without_credentials(request.uri.path()));
        let mut response = match answer {
            Ok(response) => response,
            Err(error) => {
                if let Some(cause) = error.cause() {
                    tracing::error!(request_id = %id, %method, path, cause, "failed");
                }
                cors::decorate(self, request, error.into_response(method, path, id)).await
            }
        };
        tracing::debug!(request_id = %id, %method, path, status = response.status().as_u16(), "not for this site");
        // As for a request that is served here: see `RequestBody::leaves_connection_usable`.
        let is_empty = request.headers.get("content-length").is_some_and(|length| length == "0");
        if !has_ended || (is_empty && request.headers.contains_key(EXPECT)) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn pass_through(
        &self,
        group: &Group,
        request: &Request,
        passage: &Passage,
        loan: &Loan,
    ) -> Result<http::Response<RemoteBody>> {
        passage.clear_way(&self.engine, group).await?;
        let (_, response) = forward(group, request, passage.role, std::slice::from_ref(&passage.site), loan).await?;
        if response.status().is_success() {
            passage.await_result(&self.engine, group, request, response.headers()).await;
        }
        Ok(response)
    }

    /// Offers the change to each holder until one has the version, so the body is kept.
    async fn amend_at(
        &self,
        group: &Group,
        request: &Request,
        sites: &[String],
        incoming: Incoming,
    ) -> Result<http::Response<RemoteBody>> {
        let body = Bytes::from(read_whole(incoming, &request.headers, &self.allowance, EARLY_XML_BYTES).await?);
        let (mut refusal, mut failure) = (None, None);
        for site in sites {
            let body = Full::new(body.clone()).map_err(|never| match never {}).boxed_unsync();
            match request.pass(group, site, Errand::Look, body).await {
                // A caller who may not list the bucket gets 403 for what is missing.
                Ok(response) if matches!(response.status().as_u16(), 403 | 404) => refusal = refusal.or(Some(response)),
                Ok(response) => return Ok(response),
                Err(cause @ RemoteError::Unreachable(_)) => failure = Some(absence(Role::Holder, site, &cause)),
                Err(cause) => return Err(absence(Role::Holder, site, &cause)),
            }
        }
        failure.map_or_else(|| refusal.ok_or_else(|| S3Error::internal("a bucket has no site")), Err)
    }

    /// The answer of the first holder that has the version. With none, this site's own answer stands.
    async fn look_for(
        &self,
        group: &Group,
        request: &Request,
        bucket: &Bucket,
        key: &ObjectKey,
        sites: &[String],
        id: RequestId,
    ) -> Result<Option<Response>> {
        for site in sites {
            let Ok(response) = request.pass(group, site, Errand::Look, RemoteBody::default()).await else { continue };
            let headers = response.headers();
            let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
            if header(DELETE_MARKER) == Some("true") {
                break;
            } else if !tells_of_object(response.status()) {
                continue;
            }
            let is_deleted = match header(VERSION_ID).map(VersionId::parse) {
                Some(Ok(version)) => self.engine.was_destroyed(bucket, key, version).await?,
                _ => false,
            };
            return Ok((!is_deleted).then(|| relayed(response, id)));
        }
        Ok(None)
    }

    fn redirect(&self, group: &Group, bucket: &Bucket, site: &str) -> S3Error {
        let endpoint = group.endpoint_of(site).unwrap_or_default();
        let message = "The bucket you are attempting to access must be addressed using the specified endpoint. Please \
                       send all future requests to this endpoint.";
        Code::PermanentRedirect
            .saying(message)
            .detail("Endpoint", endpoint.split_once("://").map_or(endpoint, |(_, host)| host))
            .detail("Bucket", &bucket.name)
            .header(BUCKET_REGION, self.region_of(Some(bucket)))
    }
}

/// Whether a site that gives this status has the object.
pub fn tells_of_object(status: StatusCode) -> bool {
    status.is_success() || matches!(status.as_u16(), 304 | 412 | 416)
}

/// To a read, from the first of the sites that does not fail.
async fn first_answer(group: &Group, request: &Request, sites: &[String]) -> Option<http::Response<RemoteBody>> {
    for site in sites {
        let answer = request.pass(group, site, Errand::Serve, RemoteBody::default()).await;
        if let Some(response) = answer.ok().filter(|response| !response.status().is_server_error()) {
            return Some(response);
        }
    }
    None
}

/// A read goes on to the next site after any failure. Anything else does only if nothing of it was sent.
async fn forward<'s>(
    group: &Group,
    request: &Request,
    role: Role,
    sites: &'s [String],
    loan: &Loan,
) -> Result<(&'s str, http::Response<RemoteBody>)> {
    let mut first_failure = None;
    for (index, site) in sites.iter().enumerate() {
        let answer = request.pass(group, site, Errand::Serve, loan.clone().boxed_unsync()).await;
        let is_whole = !loan.is_touched();
        let may_repeat = is_whole && request.method.is_safe();
        match answer {
            Ok(response) if response.status().is_server_error() && may_repeat && index + 1 < sites.len() => {}
            Ok(response) => return Ok((site, response)),
            Err(RemoteError::Source(_)) => return Err(Code::IncompleteBody.saying("The request's body was cut short.")),
            Err(cause) if may_repeat || (is_whole && matches!(cause, RemoteError::Unreachable(_))) => {
                first_failure.get_or_insert(absence(role, site, &cause));
            }
            Err(cause) => return Err(absence(role, site, &cause)),
        }
    }
    Err(first_failure.unwrap_or_else(|| S3Error::internal("a bucket has no site")))
}

pub fn absence(role: Role, site: &str, cause: &RemoteError) -> S3Error {
    Code::ServiceUnavailable.saying(role.absence(site, cause)).header(RETRY_AFTER, 1)
}

pub fn bytes_of(body: RemoteBody) -> ByteStream {
    body.into_data_stream()
        .map_err(|error| Error::StoreUnavailable(format!("Another site broke off: {error}.")))
        .boxed()
}

pub fn relayed(response: http::Response<RemoteBody>, id: RequestId) -> Response {
    response.map(|body| match body.size_hint().exact() {
        Some(remaining) => ResponseBody::Stream { bytes: bytes_of(body), remaining, id },
        None => ResponseBody::Endless(bytes_of(body)),
    })
}
