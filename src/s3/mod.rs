//! The S3 wire format. A request is parsed, authenticated, routed and authorized here, once, before any handler.

mod address;
mod allowance;
mod body;
mod call;
mod chunked;
mod declared;
mod dispatch;
pub mod documents;
mod elsewhere;
mod error;
mod facts;
mod features;
mod handlers;
mod integrity;
mod minio;
mod operations;
mod range;
mod request;
mod response;
mod sse;
mod tunables;
mod upload_ids;
mod xml;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::header::{CONNECTION, ORIGIN, SERVER};
use http::{HeaderValue, Method, Uri};

pub use self::address::Hosts;
pub use self::allowance::Allowance;
use self::body::RequestBody;
pub use self::body::{Incoming, read_whole};
pub use self::declared::DeclaredBucket;
pub use self::error::{Code, S3Error};
pub use self::handlers::adoption;
use self::handlers::cors;
pub use self::handlers::lifecycle::parse_lifecycle;
pub use self::operations::{OPERATIONS, operations_page};
use self::request::Request;
pub use self::response::{Response, ResponseBody};
pub use self::tunables::Tunables;
use crate::access::{Authorizer, Circumstances};
use crate::ambient::Entropy;
use crate::auth::Authenticator;
use crate::engine::{Bucket, Engine};
use crate::events::Events;
use crate::iam::Iam;
use crate::kms::Kms;
use crate::replication::Replicator;
use crate::sites::Sites;
use crate::telemetry::{self, without_credentials};

type Result<T, E = S3Error> = std::result::Result<T, E>;

/// What AWS takes a bucket's region to be when none is named.
pub const DEFAULT_REGION: &str = "us-east-1";

pub struct Service {
    pub engine: Arc<Engine>,
    pub authenticator: Arc<Authenticator>,
    pub authorizer: Arc<Authorizer>,
    pub iam: Arc<Iam>,
    pub kms: Arc<Kms>,
    pub events: Arc<Events>,
    pub replicator: Arc<Replicator>,
    pub sites: Arc<Sites>,
    pub entropy: Arc<dyn Entropy>,
    pub tunables: Arc<Tunables>,
    pub hosts: Hosts,
    /// `None` accepts every region.
    pub region: Option<String>,
    pub allowance: Arc<Allowance>,
    /// Starts at a random number.
    pub next_request_id: AtomicU64,
}

/// Names a request in its response and in the log.
#[derive(Clone, Copy)]
pub struct RequestId(u64);

impl std::fmt::Display for RequestId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016X}", self.0)
    }
}

impl From<RequestId> for u64 {
    fn from(id: RequestId) -> Self {
        id.0
    }
}

impl Service {
    pub fn new_request_id(&self) -> RequestId {
        RequestId(self.next_request_id.fetch_add(1, Ordering::Relaxed))
    }

    /// The response says `Connection: close` if the client may still be sending.
    pub async fn handle(
        &self,
        request: http::Request<Incoming>,
        id: RequestId,
        circumstances: Circumstances,
    ) -> Response {
        if let Some(group) = self.sites.group() {
            return Box::pin(self.handle_in_group(group, request, id, circumstances)).await;
        }
        let (head, incoming) = request.into_parts();
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let body = RequestBody::new(incoming, &head.headers, &self.allowance);
        self.serve(Request::parse(head, &self.hosts, circumstances), method, uri, body, id).await
    }

    async fn serve(
        &self,
        parsed: Result<Request>,
        method: Method,
        uri: Uri,
        mut body: RequestBody,
        id: RequestId,
    ) -> Response {
        let mut operation = None;
        let is_probe = parsed.as_ref().is_ok_and(|request| adoption::is_probe(&method, &request.headers));
        let (result, request) = match parsed {
            Ok(mut request) => {
                request.bucket.iter().for_each(|bucket| telemetry::note(|it| it.name_subject("bucket", bucket)));
                let origin = request.headers.get(ORIGIN).cloned().filter(|_| method != Method::OPTIONS);
                let result = match self.engine.is_shared() {
                    true => Box::pin(self.dispatch_with_foresight(&mut request, &mut body, id, &mut operation)).await,
                    false => self.dispatch(&mut request, &mut body, id, &mut operation).await,
                };
                let result = result.map_err(|error| error.about(&request));
                // A form's fields take the place of its request's headers.
                let from_browser = origin.map(|origin| drop(request.headers.insert(ORIGIN, origin)));
                (result, from_browser.map(|()| request))
            }
            Err(error) => (Err(error), None),
        };

        let (operation, path) = (operation.map(|operation| operation.name), without_credentials(uri.path()));
        let mut response = match result {
            Ok(response) => {
                tracing::debug!(request_id = %id, operation, %method, path, status = response.status().as_u16(), "served");
                response
            }
            Err(error) => {
                let (status, code) = (error.code().status().as_u16(), error.code().name());
                if let Some(cause) = error.cause() {
                    tracing::error!(request_id = %id, operation, %method, path, status, code, cause, "failed");
                } else {
                    tracing::debug!(request_id = %id, operation, %method, path, status, code, reason = error.reason(), "refused");
                }
                error.into_response(&method, path, id)
            }
        };
        if let Some(request) = request {
            response = Box::pin(cors::decorate(self, &request, response)).await;
        }
        if is_probe {
            adoption::answer_probe(response.headers_mut());
        }
        if !body.leaves_connection_usable() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// That of the site which the client called.
    fn called_region<'a>(&'a self, request: &'a Request) -> Option<&'a str> {
        request.visit.as_ref().map_or(&self.region, |visit| &visit.region).as_deref()
    }

    fn region_of<'a>(&'a self, bucket: Option<&'a Bucket>) -> &'a str {
        bucket.and_then(|bucket| bucket.region.as_deref()).or(self.region.as_deref()).unwrap_or(DEFAULT_REGION)
    }
}

/// Adds the headers that every response has. One from another site keeps the id that it has in that site's log.
pub fn stamp(response: &mut Response, id: RequestId) {
    let headers = response.headers_mut();
    headers.insert(SERVER, HeaderValue::from_static("stowd"));
    if let Ok(id) = HeaderValue::try_from(id.to_string()) {
        headers.entry(response::HOST_ID).or_insert(id.clone());
        headers.entry(response::REQUEST_ID).or_insert(id);
    }
}

/// An error for a request that never reached the service, or never came back from it.
pub fn refuse(error: S3Error, method: &Method, id: RequestId) -> Response {
    let mut response = error.into_response(method, "", id);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
