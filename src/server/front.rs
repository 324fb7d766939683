//! The first stop of every request: it gets an id, and goes to S3 or to the server's own routes.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::header::{REFERER, RETRY_AFTER, USER_AGENT};
use http::{Method, Request};
use http_body::Body;
use http_body_util::BodyExt;
use ipnet::IpNet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::{health, proxies, visits};
use crate::access::Circumstances;
use crate::admin;
use crate::ambient::Clock;
use crate::config::{Limits, Settings};
use crate::limits::{CALL_BYTES, MATCHED_HEADER_BYTES};
use crate::meta::Meta;
use crate::s3::{self, Code, Incoming, RequestId, Response, ResponseBody, S3Error};
use crate::sites::VOUCHER;
use crate::telemetry::{self, Journal};

/// No bucket can have this name.
const OWN_ROUTES: &str = "/_stowd/";
/// Probes, and those who watch the journal, would fill it.
const ROUTINE: [&str; 4] =
    ["/_stowd/health/live", "/_stowd/health/ready", "/_stowd/metrics", "/_stowd/admin/v1/request/list"];

pub struct Front {
    pub tls: Option<TlsAcceptor>,
    pub limits: Limits,
    pub stopping: CancellationToken,
    s3: s3::Service,
    own_routes: axum::Router,
    trusted_proxies: Vec<IpNet>,
    clock: Arc<dyn Clock>,
    journal: Arc<Journal>,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// Whether the connection is past the cap, and was accepted only to be told so.
    pub is_surplus: bool,
    pub tls_version: Option<&'static str>,
    /// Whether it came to the listener that has the console, the admin API and IAM.
    pub serves_admin: bool,
}

impl Front {
    pub fn new(
        s3: s3::Service,
        admin: admin::Parts,
        meta: Arc<dyn Meta>,
        tls: Option<TlsAcceptor>,
        settings: &Settings,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let stopping = CancellationToken::new();
        Self {
            journal: admin.journal.clone(),
            own_routes: health::routes(stopping.clone(), meta).merge(admin::routes(admin)),
            tls,
            limits: settings.limits,
            stopping,
            s3,
            trusted_proxies: settings.trusted_proxies.clone(),
            clock,
        }
    }

    pub async fn handle(&self, request: Request<Incoming>, peer: Peer) -> Response {
        let (id, circumstances) = (self.s3.new_request_id(), self.circumstances(&request, peer));
        let (path, method) = (request.uri().path(), request.method().clone());
        let record = telemetry::Request {
            is_routine: ROUTINE.contains(&path) && !self.s3.hosts.names_bucket(&request),
            received: request.body().size_hint().lower(),
            trace: self.journal.trace(id.into(), request.headers()),
            ..telemetry::Request::new(id.into(), circumstances.time, circumstances.source, method, path)
        };
        self.journal.observe(record, pin!(self.answer(request, peer, id, circumstances))).await
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        peer: Peer,
        id: RequestId,
        circumstances: Circumstances,
    ) -> Response {
        let method = request.method().clone();
        // A panic ends this request and nothing else.
        let result = AssertUnwindSafe(self.route(request, peer, id, circumstances)).catch_unwind().await;
        let result = result.unwrap_or_else(|_| {
            tracing::error!(request_id = %id, "a request panicked");
            Err(S3Error::internal("panic"))
        });
        let mut response = result.unwrap_or_else(|error| s3::refuse(error, &method, id));
        s3::stamp(&mut response, id);
        telemetry::note(|it| (it.status, it.sent) = (response.status().as_u16(), response.body().size_hint().lower()));
        response
    }

    async fn route(
        &self,
        mut request: Request<Incoming>,
        peer: Peer,
        id: RequestId,
        mut circumstances: Circumstances,
    ) -> Result<Response, S3Error> {
        if !peer.is_surplus && request.headers().contains_key(VOUCHER) {
            let (mut head, body) = request.into_parts();
            circumstances = Box::pin(visits::receive(&self.s3, &mut head, circumstances)).await?;
            request = Request::from_parts(head, body);
        }
        let is_own = is_own_route(&request) && !self.s3.hosts.names_bucket(&request);
        // A probe is answered past the cap too, so that a busy server is not taken for a dead one.
        if peer.is_surplus && !(is_own && request.uri().path().starts_with("/_stowd/health/")) {
            tracing::debug!(request_id = %id, peer = %peer.address, status = 503, code = "SlowDown", "refused");
            let message = format!("The server has reached its limit of {} connections.", self.limits.max_connections);
            return Err(Code::SlowDown.saying(message).header(RETRY_AFTER, 1));
        }
        if circumstances.user_agent.iter().chain(&circumstances.referer).any(|value| value.len() > MATCHED_HEADER_BYTES)
        {
            let message = format!("User-Agent and Referer can each have {MATCHED_HEADER_BYTES} bytes.");
            return Err(Code::RequestHeaderSectionTooLarge.saying(message));
        }
        if !is_own {
            return Ok(self.s3.handle(request, id, circumstances).await);
        }

        let (mut head, body) = request.into_parts();
        telemetry::note(|it| it.api = if head.uri.path() == "/" { "IAM" } else { "Admin" });
        let body = s3::read_whole(body, &head.headers, self.limits.stall_timeout, CALL_BYTES).await?;
        head.extensions.insert(circumstances);
        head.extensions.insert(id);
        let Ok(response) = self.own_routes.clone().call(Request::from_parts(head, axum::body::Body::from(body))).await;
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(S3Error::internal)?.to_bytes();
        Ok(Response::from_parts(head, ResponseBody::Whole(body)))
    }

    fn circumstances(&self, request: &Request<Incoming>, peer: Peer) -> Circumstances {
        let headers = request.headers();
        let (source, is_secure) =
            proxies::origin(&self.trusted_proxies, peer.address.ip(), peer.tls_version.is_some(), headers);
        let [user_agent, referer] = [USER_AGENT, REFERER].map(|name| headers.get(name).cloned());
        Circumstances { source, is_secure, tls_version: peer.tls_version, time: self.clock.now(), user_agent, referer }
    }
}

/// The IAM and STS APIs share `/` with ListBuckets.
fn is_own_route(request: &Request<Incoming>) -> bool {
    let names_action =
        || request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("Action=")));
    match request.uri().path() {
        "/" => request.method() == Method::POST || (request.method() == Method::GET && names_action()),
        path => path.starts_with(OWN_ROUTES),
    }
}
