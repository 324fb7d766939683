//! The first stop of every request: it gets an id, and goes to S3 or to the server's own routes.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderValue, Request};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::health;
use crate::config::Limits;
use crate::s3::{self, Code, RequestId, Response, ResponseBody, S3Error};

/// No bucket can have this name.
const OWN_ROUTES: &str = "/_stowd/";

pub struct Front {
    pub tls: Option<TlsAcceptor>,
    pub limits: Limits,
    pub stopping: CancellationToken,
    s3: s3::Service,
    own_routes: axum::Router,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// Whether the connection is past the cap, and was accepted only to be told so.
    pub is_surplus: bool,
}

impl Front {
    pub fn new(s3: s3::Service, tls: Option<TlsAcceptor>, limits: Limits) -> Self {
        let stopping = CancellationToken::new();
        Self { own_routes: health::routes(stopping.clone()), tls, limits, stopping, s3 }
    }

    pub async fn handle(&self, request: Request<Incoming>, peer: Peer) -> Response {
        let (id, method) = (self.s3.new_request_id(), request.method().clone());
        // A panic ends this request and nothing else.
        let result = AssertUnwindSafe(self.route(request, peer, id)).catch_unwind().await;
        let result = result.unwrap_or_else(|_| {
            tracing::error!(request_id = %id, "a request panicked");
            Err(S3Error::internal("panic"))
        });
        let mut response = result.unwrap_or_else(|error| s3::refuse(error, &method, id));
        s3::stamp(&mut response, id);
        response
    }

    async fn route(&self, request: Request<Incoming>, peer: Peer, id: RequestId) -> Result<Response, S3Error> {
        let is_own = request.uri().path().starts_with(OWN_ROUTES) && !self.s3.hosts.names_bucket(&request);
        if is_own {
            let has_body = !request.body().is_end_stream();
            // A probe is answered past the cap too, so that a busy server is not taken for a dead one.
            let Ok(response) = self.own_routes.clone().call(request).await;
            let (mut head, body) = response.into_parts();
            if has_body {
                // No route here reads a body, so the client may still be sending it.
                head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
            }
            let body = body.collect().await.map_err(S3Error::internal)?.to_bytes();
            Ok(Response::from_parts(head, ResponseBody::Whole(body)))
        } else if peer.is_surplus {
            tracing::debug!(request_id = %id, peer = %peer.address, status = 503, code = "SlowDown", "refused");
            let message = format!("The server has reached its limit of {} connections.", self.limits.max_connections);
            Err(Code::SlowDown.saying(message).header(RETRY_AFTER, 1))
        } else {
            Ok(self.s3.handle(request, id, self.tls.is_some()).await)
        }
    }
}
