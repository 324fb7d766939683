//! The same guarded client for bodies of any size. Only connecting is bounded here; the caller bounds the rest.

use std::error::Error;
use std::path::Path;

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;

use super::{OutboundError, Url, address, guarded, tls_config, trusted_roots};
use crate::limits::TRANSFER_CONNECT;

#[derive(Clone, Debug)]
pub struct Transfers(reqwest::Client);

impl Transfers {
    pub fn new(ca_bundle: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self(guarded(tls_config(trusted_roots(ca_bundle)?)?).connect_timeout(TRANSFER_CONNECT).build()?))
    }

    /// For a service that is near, so with the short time to connect.
    pub fn with_tls(tls: rustls::ClientConfig) -> anyhow::Result<Self> {
        Ok(Self(guarded(tls).build()?))
    }

    /// Returns the response whatever its status.
    pub async fn send(
        &self,
        request: http::Request<impl Body<Data = Bytes, Error: Error + Send + Sync> + Send + Sync + 'static>,
    ) -> Result<http::Response<BoxBody<Bytes, OutboundError>>, OutboundError> {
        let (head, body) = request.into_parts();
        let request = self.0.request(head.method, permitted(&head.uri)?).headers(head.headers);
        let response = http::Response::from(request.body(reqwest::Body::wrap(body)).send().await?);
        Ok(response.map(|body| body.map_err(OutboundError::from).boxed()))
    }
}

fn permitted(uri: &http::Uri) -> Result<Url, OutboundError> {
    let url = uri.to_string().parse::<Url>().map_err(|error| OutboundError::Connection(error.to_string()))?;
    address::check_literal(&url).map(|()| url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_address_of_a_transfer_is_refused() {
        let check = |text| permitted(&http::Uri::from_static(text)).map(String::from);
        assert_eq!(check("http://169.254.0.1/bucket/key"), Err(OutboundError::LinkLocal));
        assert_eq!(check("http://127.0.0.1/bucket?a=b%2F").unwrap(), "http://127.0.0.1/bucket?a=b%2F");
    }
}
