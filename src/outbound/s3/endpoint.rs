//! Where a server is and how to reach it. No connection is ever opened to a link-local address, where clouds keep
//! their metadata services, even when a name resolves to one.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderValue, Uri};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::outbound;

pub struct Endpoint {
    url: String,
    host_header: HeaderValue,
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Endpoint {
    /// Errors do not repeat `url`, which may hold a password.
    pub fn new(url: &str, ca_bundle: Option<&Path>) -> Result<Self> {
        Self::with_tls(url, || tls_config(ca_bundle))
    }

    /// `tls` is called only for an `https` URL.
    pub fn with_tls(url: &str, tls: impl FnOnce() -> Result<ClientConfig>) -> Result<Self> {
        const EXPECTED: &str = "the endpoint must be http://HOST[:PORT] or https://HOST[:PORT], with no user or path";
        let uri: Uri = url.parse().ok().context(EXPECTED)?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).context(EXPECTED)?;
        let default_port = match scheme {
            "http" => 80,
            "https" => 443,
            _ => bail!(EXPECTED),
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let bare = uri.path() == "/" && uri.query().is_none() && !authority.as_str().contains('@');
        ensure!(bare && !host.is_empty(), EXPECTED);
        let port = if authority == authority.host() { default_port } else { authority.port_u16().context(EXPECTED)? };
        let tls = match scheme {
            "https" => Some((Arc::new(tls()?).into(), ServerName::try_from(host.clone()).context(EXPECTED)?)),
            _ => None,
        };
        Ok(Self { url: format!("{scheme}://{authority}"), host_header: authority.as_str().parse()?, host, port, tls })
    }

    pub fn host_header(&self) -> HeaderValue {
        self.host_header.clone()
    }

    pub async fn connect(&self) -> io::Result<Stream> {
        let addresses = outbound::resolve(&self.host, self.port).await?;
        let stream = TcpStream::connect(addresses.as_slice()).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Stream::Tls(Box::new(connector.connect(name.clone(), stream).await?)),
            None => Stream::Plain(stream),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url)
    }
}

fn tls_config(ca_bundle: Option<&Path>) -> Result<ClientConfig> {
    let roots = outbound::trusted_roots(ca_bundle)?;
    ensure!(!roots.is_empty(), "found no certificate to trust: name a PEM file with AWS_CA_BUNDLE or --ca-bundle");
    outbound::tls_config(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_gives_host_and_port() {
        for (url, host, port) in [("http://localhost", "localhost", 80), ("http://[::1]:9000/", "::1", 9000)] {
            let endpoint = Endpoint::new(url, None).unwrap();
            assert_eq!((endpoint.host.as_str(), endpoint.port), (host, port));
        }
    }

    #[test]
    fn anything_but_a_bare_origin_is_refused_without_being_repeated() {
        for url in ["marker:9000", "ftp://marker", "http://a/marker", "http://me:marker@a", "http://marker:99999"] {
            let error = Endpoint::new(url, None).err().unwrap();
            assert!(!format!("{error:#}").contains("marker"), "{url}");
        }
    }
}
