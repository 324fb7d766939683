//! Where a server is and how to reach it. No connection is ever opened to a link-local address, where clouds keep
//! their metadata services, even when a name resolves to one.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderValue, Uri};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub struct Endpoint {
    url: String,
    host_header: HeaderValue,
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Endpoint {
    /// Errors do not repeat `url`, which may hold a password.
    pub fn new(url: &str, ca_bundle: Option<&Path>) -> Result<Self> {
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
            "https" => Some((tls_connector(ca_bundle)?, ServerName::try_from(host.clone()).context(EXPECTED)?)),
            _ => None,
        };
        Ok(Self { url: format!("{scheme}://{authority}"), host_header: authority.as_str().parse()?, host, port, tls })
    }

    pub(super) fn host_header(&self) -> HeaderValue {
        self.host_header.clone()
    }

    pub(super) async fn connect(&self) -> io::Result<Stream> {
        let addresses: Vec<_> =
            lookup_host((self.host.as_str(), self.port)).await?.filter(|found| !is_link_local(found.ip())).collect();
        if addresses.is_empty() {
            return Err(io::Error::other("link-local addresses are refused"));
        }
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

fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn tls_connector(ca_bundle: Option<&Path>) -> Result<TlsConnector> {
    let certificates = match ca_bundle {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read the CA bundle {}", path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    ensure!(!roots.is_empty(), "found no certificate to trust: name a PEM file with AWS_CA_BUNDLE or --ca-bundle");
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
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

    #[test]
    fn link_local_addresses_are_recognised_in_every_form() {
        for address in ["169.254.0.1", "::ffff:169.254.0.1", "fe80::1"] {
            assert!(is_link_local(address.parse().unwrap()), "{address}");
        }
        for address in ["127.0.0.1", "10.0.0.1", "::1"] {
            assert!(!is_link_local(address.parse().unwrap()), "{address}");
        }
    }
}
