//! The syntax of listening addresses, remote addresses and domains. Nothing here resolves a name.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

use super::rules::{HTTP, is_url};

pub const LISTEN_ADDRESS: &str = "HOST:PORT, such as 127.0.0.1:9000, [::1]:9000, or :9000 for every interface";
pub const DOMAIN: &str = "a domain name such as example.net, with no scheme, port or wildcard";

/// Checks an address to listen on, and fills in an empty host.
pub fn parse_address(text: &str) -> Result<String, String> {
    let address = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    if is_remote_address(&address) { Ok(address) } else { Err(format!("expected {LISTEN_ADDRESS}")) }
}

pub fn is_remote_address(text: &str) -> bool {
    let Some((host, port)) = text.rsplit_once(':') else { return false };
    let host_is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(ip) => ip.parse::<Ipv6Addr>().is_ok(),
        None => is_domain(host),
    };
    host_is_valid && is_port(port)
}

pub fn is_port(text: &str) -> bool {
    !text.starts_with('+') && text.parse::<u16>().is_ok()
}

/// Underscores pass, because container networks hand out such names.
pub fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}

/// An IP address, or a range of them in CIDR form.
pub fn is_network(text: &str) -> bool {
    parse_network(text).is_some()
}

/// An address alone is a range of one.
pub fn parse_network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

pub const ORIGIN: &str = "a URL with no path, such as https://example.net";

/// The scheme is in lower case, which is how its users tell whether it has TLS.
pub fn is_origin(text: &str) -> bool {
    let authority = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://")).unwrap_or("/");
    is_url(text, HTTP) && !authority.strip_suffix('/').unwrap_or(authority).contains(['/', '@', '?', '#'])
}
