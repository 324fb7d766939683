//! The first stop of every request: it gets an id, and goes to S3, the console or the server's own routes.

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::header::{AUTHORIZATION, LOCATION, REFERER, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use ipnet::IpNet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::inside::Outside;
use super::{health, proxies, visits};
use crate::access::Circumstances;
use crate::admin::{self, Misdirected};
use crate::ambient::Clock;
use crate::config::{Limits, Settings};
use crate::console::{self, Console};
use crate::limits::{CALL_BYTES, MATCHED_HEADER_BYTES};
use crate::meta::Meta;
use crate::s3::{self, Code, Incoming, RequestId, Response, ResponseBody, S3Error};
use crate::sites::{PEER_ROUTE, VOUCHER, Visit};
use crate::telemetry::{self, Journal};
use crate::{engine, minio};

/// No bucket can have this name.
const OWN_ROUTES: &str = "/_stowd/";
const PROBES: &str = "/_stowd/health/";
/// Probes, and those who watch the journal, would fill it. What the console does is in the requests that it makes.
const ROUTINE: [&str; 9] = [
    PROBES,
    minio::health::PREFIX,
    minio::metrics::V2,
    minio::metrics::V3,
    "/_stowd/metrics",
    "/_stowd/admin/v1/request/list",
    "/_stowd/admin/v1/server/status",
    "/_stowd/admin/v1/server/traffic",
    console::ROOT,
];

pub struct Front {
    pub tls: Option<TlsAcceptor>,
    pub limits: Limits,
    pub stopping: CancellationToken,
    s3: s3::Service,
    own_routes: axum::Router,
    minio_admin: minio::admin::Api,
    console: Option<Console>,
    has_console_port: bool,
    moves_only_console: bool,
    outside: Outside,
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
        let (stopping, admin) = (CancellationToken::new(), Arc::new(admin));
        let probes = health::routes(stopping.clone(), meta.clone())
            .merge(minio::health::routes(stopping.clone(), meta.clone(), admin.engine.clone()))
            .merge(minio::metrics::routes(admin.clone(), settings.has_public_metrics));
        Self {
            has_console_port: settings.has_console && settings.admin_address.is_some(),
            moves_only_console: settings.moves_only_console,
            console: settings
                .has_console
                .then(|| Console::new(admin.clone(), meta.clone(), s3.allowance.clone(), settings)),
            outside: Outside::new(settings, admin.address.port()),
            journal: admin.journal.clone(),
            minio_admin: minio::admin::Api::new(admin.clone(), stopping.clone(), s3.allowance.clone()),
            own_routes: probes.merge(admin::routes(admin)),
            tls,
            limits: settings.limits,
            stopping,
            s3,
            trusted_proxies: settings.trusted_proxies.clone(),
            clock,
        }
    }

    pub fn new_request_id(&self) -> RequestId {
        self.s3.new_request_id()
    }

    pub fn handle(self: &Arc<Self>, request: Request<Incoming>, peer: Peer) -> impl Future<Output = Response> {
        let circumstances = self.circumstances(&request, peer);
        self.serve(request, peer, circumstances)
    }

    pub async fn serve(
        self: &Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
        circumstances: Circumstances,
    ) -> Response {
        let (id, path, method) = (self.new_request_id(), request.uri().path(), request.method().clone());
        let record = telemetry::Request {
            is_routine: ROUTINE.iter().any(|start| path.starts_with(start)) && !self.s3.hosts.names_bucket(&request),
            received: request.body().size_hint().lower(),
            trace: self.journal.trace(id.into(), request.headers()),
            ..telemetry::Request::new(id.into(), circumstances.time, circumstances.source, method, path)
        };
        self.journal.observe(record, pin!(self.answer(request, peer, id, circumstances))).await
    }

    async fn answer(
        self: &Arc<Self>,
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
        self: &Arc<Self>,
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
        if peer.is_surplus && !(is_own && is_probe(request.uri().path())) {
            tracing::debug!(request_id = %id, peer = %peer.address, status = 503, code = "SlowDown", "refused");
            let message = format!("The server has reached its limit of {} connections.", self.limits.max_connections);
            return Err(Code::SlowDown.saying(message).header(RETRY_AFTER, 1));
        }
        if circumstances.user_agent.iter().chain(&circumstances.referer).any(|value| value.len() > MATCHED_HEADER_BYTES)
        {
            let message = format!("User-Agent and Referer can each have {MATCHED_HEADER_BYTES} bytes.");
            return Err(Code::RequestHeaderSectionTooLarge.saying(message));
        }
        if is_own {
            return Box::pin(self.route_own(request, peer, id, circumstances)).await;
        }
        let shares_origin = peer.serves_admin && self.console.is_some() && !self.s3.hosts.names_bucket(&request);
        if shares_origin && self.has_console_port && is_from_address_bar(&request) {
            return to_console();
        }
        let mut response = self.s3.handle(request, id, circumstances).await;
        if shares_origin {
            console::confine(response.headers_mut());
        }
        Ok(response)
    }

    async fn route_own(
        self: &Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
        id: RequestId,
        circumstances: Circumstances,
    ) -> Result<Response, S3Error> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path();
        telemetry::note(|it| it.api = if path == "/" { "IAM" } else { "Admin" });
        let is_served = peer.serves_admin || (self.moves_only_console && !console::has_path(path));
        // The other sites of a group know only S3's port.
        let is_misdirected = !is_served && path != PEER_ROUTE && head.extensions.get::<Arc<Visit>>().is_none();
        if minio::admin::has_path(path) {
            let visit = head.extensions.remove();
            let received = admin::Received { head, body: Default::default(), circumstances, id, visit };
            return Ok(self.minio_admin.serve(received, body, is_misdirected).await);
        } else if is_misdirected {
            if path != "/" && !is_probe(path) {
                return Err(Code::AccessDenied.saying(Misdirected::MESSAGE));
            }
            head.extensions.insert(Misdirected);
        }
        let entrance = self.outside.entrance(self, peer, &head.headers, &circumstances);
        if let Some(console) = self.console.as_ref().filter(|_| console::has_path(head.uri.path())) {
            return Ok(console.serve(head, body, entrance).await);
        }
        let body = s3::read_whole(body, &head.headers, &self.s3.allowance, CALL_BYTES).await?;
        head.extensions.insert(circumstances);
        head.extensions.insert(id);
        head.extensions.insert(entrance);
        let Ok(response) = self.own_routes.clone().call(Request::from_parts(head, axum::body::Body::from(body))).await;
        let (head, body) = response.into_parts();
        let body = match body.size_hint().exact() {
            Some(_) => ResponseBody::Whole(body.collect().await.map_err(S3Error::internal)?.to_bytes()),
            None => {
                let body = body.map_err(|error| engine::Error::Internal(error.to_string()));
                ResponseBody::Endless(Box::pin(body.into_data_stream()))
            }
        };
        Ok(Response::from_parts(head, body))
    }

    fn circumstances(&self, request: &Request<Incoming>, peer: Peer) -> Circumstances {
        let headers = request.headers();
        let (source, is_secure) =
            proxies::origin(&self.trusted_proxies, peer.address.ip(), peer.tls_version.is_some(), headers);
        let [user_agent, referer] = [USER_AGENT, REFERER].map(|name| headers.get(name).cloned());
        Circumstances { source, is_secure, tls_version: peer.tls_version, time: self.clock.now(), user_agent, referer }
    }
}

fn is_probe(path: &str) -> bool {
    path.starts_with(PROBES) || path.starts_with(minio::health::PREFIX)
}

/// As S3, it would be a ListBuckets without credentials, which is always refused.
fn is_from_address_bar(request: &Request<Incoming>) -> bool {
    request.method().is_safe() && request.uri() == "/" && !request.headers().contains_key(AUTHORIZATION)
}

fn to_console() -> Result<Response, S3Error> {
    telemetry::note(|it| it.api = "Console");
    let response = http::Response::builder().status(StatusCode::FOUND).header(LOCATION, console::ROOT);
    response.body(ResponseBody::Whole(Default::default())).map_err(S3Error::internal)
}

/// The IAM and STS APIs share `/` with ListBuckets.
fn is_own_route(request: &Request<Incoming>) -> bool {
    let names_action =
        || request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("Action=")));
    match request.uri().path() {
        "/" => request.method() == Method::POST || (request.method() == Method::GET && names_action()),
        path if is_probe(path) || path.starts_with(minio::metrics::V2) || path.starts_with(minio::metrics::V3) => true,
        path => path.starts_with(OWN_ROUTES) || minio::admin::has_path(path),
    }
}
