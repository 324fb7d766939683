//! The S3 wire format. A request is parsed, authenticated, routed and authorized here, once, before any handler.

mod address;
mod body;
mod call;
mod chunked;
mod error;
mod features;
mod handlers;
mod integrity;
mod operations;
mod range;
mod request;
mod response;
mod xml;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::{CONNECTION, SERVER};
use http::{HeaderValue, Method, Uri};
use hyper::body::Incoming;

pub use self::address::Hosts;
use self::body::RequestBody;
use self::call::Call;
pub use self::error::{Code, S3Error};
use self::operations::{Handler, Operation};
pub use self::operations::{OPERATIONS, operations_page};
use self::request::Request;
pub use self::response::{Response, ResponseBody};
use crate::auth::{Authenticated, Authenticator};
use crate::engine::{Bucket, BucketName, Engine, ObjectKey};

type Result<T, E = S3Error> = std::result::Result<T, E>;

/// What AWS takes a bucket's region to be when none is named.
const DEFAULT_REGION: &str = "us-east-1";

pub struct Service {
    pub engine: Arc<Engine>,
    pub authenticator: Authenticator,
    pub hosts: Hosts,
    /// `None` accepts every region.
    pub region: Option<String>,
    /// How long a request's body may make no progress.
    pub stall_timeout: Duration,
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

impl Service {
    pub fn new_request_id(&self) -> RequestId {
        RequestId(self.next_request_id.fetch_add(1, Ordering::Relaxed))
    }

    /// The response says `Connection: close` if the client may still be sending.
    pub async fn handle(&self, request: http::Request<Incoming>, id: RequestId, is_tls: bool) -> Response {
        let (head, incoming) = request.into_parts();
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let mut body = RequestBody::new(incoming, &head.headers, self.stall_timeout);
        let mut operation = None;
        let result = match Request::parse(head, &self.hosts, is_tls) {
            Ok(mut request) => {
                let result = self.dispatch(&mut request, &mut body, id, &mut operation).await;
                result.map_err(|error| error.about(&request))
            }
            Err(error) => Err(error),
        };

        let (operation, path) = (operation.map(|operation| operation.name), without_credentials(&uri));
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
                    tracing::debug!(request_id = %id, operation, %method, path, status, code, "refused");
                }
                error.into_response(&method, path, id)
            }
        };
        if !body.leaves_connection_usable() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn dispatch(
        &self,
        request: &mut Request,
        body: &mut RequestBody,
        id: RequestId,
        routed: &mut Option<&'static Operation>,
    ) -> Result<Response> {
        let Authenticated { identity, region, payload, is_presigned } =
            self.authenticator.authenticate(&request.message())?;
        if is_presigned {
            request.adopt_query_headers()?;
        }
        let operation = *routed.insert(operations::route(request)?);

        let name = request.bucket.as_deref().map(BucketName::new).transpose();
        let bucket = match (&operation.handler, &name) {
            (Handler::Bucket(_) | Handler::Object(_), Ok(Some(name))) => Some(self.engine.bucket(name).await),
            _ => None,
        };
        if operation.checks_region {
            self.check_region(region.as_deref(), bucket.as_ref().and_then(|bucket| bucket.as_ref().ok()))?;
        }
        let (name, bucket) = (name?, bucket.transpose()?);

        let call = Call::authorize(self, request, body, identity, operation, bucket.as_ref(), id)?;
        features::refuse_unsupported(request)?;
        call.body.frame_as(payload, request)?;
        match (&operation.handler, name, bucket, &request.key) {
            (Handler::Service(handler), ..) => handler(call).await,
            (Handler::NewBucket(handler), Some(name), ..) => handler(call, name).await,
            (Handler::Bucket(handler), _, Some(bucket), _) => handler(call, bucket).await,
            (Handler::Object(handler), _, Some(bucket), Some(key)) => {
                handler(call, bucket, ObjectKey::new(key.clone())?).await
            }
            _ => Err(S3Error::internal("an operation was routed without its target")),
        }
    }

    fn region_of<'a>(&'a self, bucket: Option<&'a Bucket>) -> &'a str {
        bucket.and_then(|bucket| bucket.region.as_deref()).or(self.region.as_deref()).unwrap_or(DEFAULT_REGION)
    }

    /// The refusal names the right region in the two places where SDKs look for it before they try again.
    fn check_region(&self, signed: Option<&str>, bucket: Option<&Bucket>) -> Result<()> {
        let expected = self.region_of(bucket);
        match (signed, &self.region) {
            (Some(signed), Some(site)) if signed != site && signed != expected => {
                let message = format!(
                    "The authorization header is malformed; the region '{signed}' is wrong; expecting '{expected}'"
                );
                let error = Code::AuthorizationHeaderMalformed.saying(message);
                Err(error.detail("Region", expected).header(response::BUCKET_REGION, expected))
            }
            _ => Ok(()),
        }
    }
}

/// What the log may show of a URL. A presigned query is a credential, also when a client has escaped it into the path.
fn without_credentials(uri: &Uri) -> &str {
    let path = uri.path();
    let escaped_query = || path.split_once("%3F").or_else(|| path.split_once("%3f"));
    path.contains("Signature").then(escaped_query).flatten().map_or(path, |(path, _)| path)
}

/// Adds the headers that every response has.
pub fn stamp(response: &mut Response, id: RequestId) {
    let headers = response.headers_mut();
    headers.insert(SERVER, HeaderValue::from_static("stowd"));
    if let Ok(id) = HeaderValue::try_from(id.to_string()) {
        headers.insert(response::HOST_ID, id.clone());
        headers.insert(response::REQUEST_ID, id);
    }
}

/// An error for a request that never reached the service, or never came back from it.
pub fn refuse(error: S3Error, method: &Method, id: RequestId) -> Response {
    let mut response = error.into_response(method, "", id);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
