//! Works out where a request came from. Forwarded headers count only when a listed proxy sent them.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use ipnet::IpNet;

/// The client's address, and whether its own connection was secure.
pub fn origin(trusted: &[IpNet], peer: IpAddr, is_tls: bool, headers: &HeaderMap) -> (IpAddr, bool) {
    let is_trusted = |address: &IpAddr| trusted.iter().any(|network| network.contains(&address.to_canonical()));
    if !is_trusted(&peer) {
        return (peer, is_tls);
    }
    let last_first = |name| {
        let lines = headers.get_all(name).iter().rev().map(|line| line.to_str().unwrap_or_default());
        lines.flat_map(|line| line.rsplit(',')).map(str::trim)
    };
    // Each proxy appends the address that it saw, so what stands before the last stranger is the client's own claim.
    let mut source = peer;
    for hop in last_first("x-forwarded-for") {
        let address = hop.parse().or_else(|_| hop.parse().map(|address: SocketAddr| address.ip()));
        // An entry that cannot be read must not pass for the proxy's own address.
        source = address.unwrap_or(IpAddr::from([0, 0, 0, 0]));
        if !is_trusted(&source) {
            break;
        }
    }
    let mut schemes = last_first("x-forwarded-proto").peekable();
    (source, if schemes.peek().is_some() { schemes.all(|scheme| scheme.eq_ignore_ascii_case("https")) } else { is_tls })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_proxy_is_believed_and_only_about_its_own_client() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", "192.0.2.1, 198.51.100.7, 10.0.0.3".parse().unwrap());
        headers.insert("x-forwarded-proto", "https".parse().unwrap());
        let seen = |peer: &str| origin(&trusted, peer.parse().unwrap(), false, &headers);
        assert_eq!(seen("10.0.0.2"), ("198.51.100.7".parse().unwrap(), true));
        assert_eq!(seen("203.0.113.9"), ("203.0.113.9".parse().unwrap(), false));
    }
}
