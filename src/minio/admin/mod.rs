//! MinIO's admin API under `/minio/admin/v3`, which `mc admin` speaks.
//!
//! A call is authenticated and authorized from its row in `routes` before its body is decrypted or a handler sees it.

mod buckets;
mod envelope;
mod groups;
mod import;
mod info;
mod keys;
mod policies;
mod refusal;
mod request;
mod routes;
mod trace;
mod users;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use tokio_util::sync::CancellationToken;

use self::envelope::Envelopes;
use self::request::{Request, Rights};
use self::routes::{Handler, Route};
use self::trace::Tracers;
use crate::access::NoFacts;
use crate::admin::{Call, Decider, Misdirected, Params, Parts, Received, pass_to};
use crate::auth::Message;
use crate::iam::records::Kind;
use crate::iam::{Code, Error, Result};
use crate::limits::CALL_BYTES;
use crate::s3::{self, Incoming, Response, ResponseBody};

const PREFIX: &str = "/minio/admin/";
/// None of its calls is served, but each is told what to use instead.
const KMS_PREFIX: &str = "/minio/kms/";

pub fn has_path(path: &str) -> bool {
    path.starts_with(PREFIX) || path.starts_with(KMS_PREFIX)
}

pub struct Api {
    parts: Arc<Parts>,
    envelopes: Envelopes,
    tracers: Tracers,
    allowance: Arc<s3::Allowance>,
}

impl Api {
    pub fn new(parts: Arc<Parts>, stopping: CancellationToken, allowance: Arc<s3::Allowance>) -> Self {
        Self { parts, envelopes: Envelopes::default(), tracers: Tracers::new(stopping), allowance }
    }

    /// `received` does not have its body yet.
    pub async fn serve(&self, mut received: Received, body: Incoming, is_misdirected: bool) -> Response {
        let uri = received.head.uri.clone();
        let path = match uri.path().strip_prefix(PREFIX) {
            Some(path) => path.strip_prefix("v3/"),
            None => Some(uri.path()),
        };
        let route = path.and_then(|path| routes::find(&received.head.method, path));
        let answer = async {
            if is_misdirected {
                return Err(Code::AccessDenied.saying(Misdirected::MESSAGE));
            }
            received.body = self.read(&received, route, body).await?;
            match (path, route) {
                (None, _) => Ok(refusal::wrong_version(&received)),
                (_, Some(route)) => self.answer(&received, route).await,
                (Some(path), None) => {
                    received.authenticate(&self.parts, "s3").await.and(Err(refusal::unsupported(path)))
                }
            }
        };
        let answer = answer.await;
        answer.unwrap_or_else(|error| refusal::render(&received, path.unwrap_or_default(), error))
    }

    /// A large body is read only once the head's signature, over the hash that it declares, has shown the right to it.
    async fn read(&self, received: &Received, route: Option<&Route>, body: Incoming) -> Result<Bytes> {
        let (head, mut limit) = (&received.head, CALL_BYTES);
        let may_be_large = body.size_hint().upper().is_none_or(|size| size > CALL_BYTES as u64);
        if let Some(route) = route.filter(|route| may_be_large && route.body_bytes > CALL_BYTES) {
            let (path, query) = (head.uri.path(), &received.query()?);
            let message = Message { method: &head.method, path, query, headers: &head.headers, host_bucket: None };
            let of_visit = self.parts.authenticator.for_visit(received.visit.as_deref());
            let sender = of_visit.as_deref().unwrap_or(&self.parts.authenticator).authenticate(&message).await;
            let sender = sender.map_err(|error| Code::AccessDenied.saying(error))?;
            let call = Call::new(received, sender.identity, Params::default(), Kind::User)?;
            Rights::of(&self.parts, &call, route, &NoFacts).await?;
            limit = route.body_bytes;
        }
        let body = s3::read_whole(body, &head.headers, &self.allowance, limit).await;
        body.map(Into::into).map_err(|error| match error.code() {
            s3::Code::SlowDown => Code::ServiceUnavailable.saying(error.message()),
            _ => Error::invalid(format_args!("The body is cut short, or longer than {limit} bytes.")),
        })
    }

    async fn answer(&self, received: &Received, route: &Route) -> Result<Response> {
        let parts = &*self.parts;
        let holder = received.keyholder(parts, "s3").await?;
        let call = Call::new(received, holder.identity, Params::default(), Kind::User)?;
        let rights = Rights::of(parts, &call, route, &NoFacts).await?;
        let (query, root_key) = (received.query()?, parts.iam.root_key().to_owned());
        let mut request = Request { call, query, body: received.body.clone(), rights, root_key };
        request.allow_only(route.parameters)?;

        let decider = match route.handler {
            Handler::Write(_) | Handler::AtPrimary(_) => {
                request.call.check_lasting().map(|()| Some(Decider::Primary))?
            }
            Handler::AtHome(_) => Some(Decider::Home(request.text("bucket")?)),
            Handler::Read(_) | Handler::Async(_) | Handler::Trace => None,
        };
        if let Some(decider) = decider
            && let Some(response) = pass_to(parts, received, decider).await?
        {
            let (head, body) = response.into_parts();
            let body = body.collect().await.map_err(|error| Code::ServiceFailure.saying(error))?;
            return Ok(Response::from_parts(head, ResponseBody::Whole(body.to_bytes())));
        }

        if route.is_sealed {
            request.body = self.envelopes.open(holder.secret.clone(), request.body.clone()).await?;
            if let Some(seconds) = keys::asked_lifetime(&request) {
                let facts = |key: &str| (key == "svc:durationseconds").then(|| vec![seconds.to_string()]);
                request.rights = Rights::of(parts, &request.call, route, &facts).await?;
            }
        }
        let value = match route.handler {
            Handler::Read(read) => read(&request, &*parts.iam.directory().await?)?,
            Handler::Write(write) => request.call.change(parts, |edit| write(&request, edit)).await?,
            Handler::Async(run) | Handler::AtPrimary(run) | Handler::AtHome(run) => run(&request, parts).await?,
            Handler::Trace => {
                return Ok(respond(StatusCode::OK, ResponseBody::Endless(self.tracers.start(&request, parts)?)));
            }
        };
        let mut body = Bytes::from(if value.is_null() { String::new() } else { value.to_string() });
        if route.seals_answer {
            body = envelope::seal(holder.secret, body, &*parts.entropy).await?;
        }
        Ok(respond(route.status, ResponseBody::Whole(body)))
    }
}

fn respond(status: StatusCode, body: ResponseBody) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
