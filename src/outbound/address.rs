//! Which addresses may be connected to: all but the link-local ones, where clouds keep their metadata services.

use std::io;
use std::net::{IpAddr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::lookup_host;

use super::OutboundError;

/// The addresses of a host name or a literal address. Connect to these, and do not look the name up again.
pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    permitted(lookup_host((host, port)).await?)
}

fn permitted(found: impl Iterator<Item = SocketAddr>) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = found.filter(|address| !is_link_local(address.ip())).collect();
    if addresses.is_empty() { Err(io::Error::other(OutboundError::LinkLocal)) } else { Ok(addresses) }
}

/// The HTTP client asks no resolver about a literal address.
pub(super) fn check_literal(url: &Url) -> Result<(), OutboundError> {
    let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
    if literal.is_some_and(is_link_local) { Err(OutboundError::LinkLocal) } else { Ok(()) }
}

fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_literal_is_refused_in_every_spelling() {
        let is_refused = |host: &str| check_literal(&format!("http://{host}:80/").parse().unwrap()).is_err();
        for host in
            ["169.254.0.1", "2851995649", "0xa9.0xfe.0.1", "me@169.254.0.1", "[::ffff:169.254.0.1]", "[fe80::1]"]
        {
            assert!(is_refused(host), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.1", "[::1]", "example.net"] {
            assert!(!is_refused(host), "{host}");
        }
    }

    #[test]
    fn link_local_answers_of_a_lookup_are_dropped() {
        let [v4, v6, private] = ["169.254.0.1:80", "[fe80::1]:80", "10.0.0.1:80"].map(|text| text.parse().unwrap());
        assert_eq!(permitted([v4, private, v6].into_iter()).unwrap(), [private]);
        assert_eq!(permitted([v4, v6].into_iter()).unwrap_err().to_string(), "link-local addresses are refused");
    }
}
