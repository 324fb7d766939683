//! Lets the console and the admin API send requests through the front, in the circumstances of their own client.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Request};
use tokio_util::task::AbortOnDropHandle;

use super::front::{Front, Peer};
use crate::access::Circumstances;
use crate::admin::deputy::{Door, Entrance};
use crate::config::Settings;
use crate::outbound::s3::DEFAULT_REGION;
use crate::s3::{self, Incoming, Response, S3Error};

/// How S3 is reached from outside.
pub struct Outside {
    public_url: Option<String>,
    /// S3's own, if the console has another.
    port: Option<u16>,
    region: Arc<String>,
}

struct Inside(Arc<Front>, Peer, Circumstances);

impl Outside {
    pub fn new(settings: &Settings, port: u16) -> Self {
        Self {
            public_url: settings.public_url.clone(),
            port: settings.admin_address.as_ref().map(|_| port),
            region: Arc::new(settings.region.as_deref().unwrap_or(DEFAULT_REGION).into()),
        }
    }

    pub fn entrance(&self, front: &Arc<Front>, peer: Peer, headers: &HeaderMap, now: &Circumstances) -> Entrance {
        let host = headers.get(HOST).cloned().unwrap_or(HeaderValue::from_static("localhost"));
        let named = Authority::try_from(host.as_bytes()).unwrap_or(Authority::from_static("localhost"));
        let scheme = if now.is_secure { "https" } else { "http" };
        let s3_origin = self.public_url.clone().unwrap_or_else(|| match self.port {
            Some(port) => format!("{scheme}://{}:{port}", named.host()),
            None => format!("{scheme}://{named}"),
        });
        let door = Arc::new(Inside(front.clone(), peer, now.clone()));
        Entrance { door, circumstances: now.clone(), host, s3_origin, region: self.region.clone() }
    }
}

#[async_trait]
impl Door for Inside {
    /// In a task of its own, so that the stacks of the two requests do not add up.
    async fn enter(&self, request: Request<Incoming>) -> Response {
        let (front, peer, circumstances) = (self.0.clone(), self.1, self.2.clone());
        let method = request.method().clone();
        let task = tokio::spawn(async move { front.serve(request, peer, circumstances).await });
        let cut = |error| s3::refuse(S3Error::internal(error), &method, self.0.new_request_id());
        AbortOnDropHandle::new(task).await.unwrap_or_else(cut)
    }
}
