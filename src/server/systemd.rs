//! Tells a unit of `Type=notify`, as MinIO's is, that the server is ready. Without that, systemd would stop it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub fn announce_ready() {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()) else { return };
    if let Err(error) = address(&name).and_then(|to| UnixDatagram::unbound()?.send_to_addr(b"READY=1", &to)) {
        tracing::warn!(%error, "cannot reach NOTIFY_SOCKET");
    }
}

fn address(name: &OsStr) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = name.as_encoded_bytes().strip_prefix(b"@") {
        return <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name);
    }
    SocketAddr::from_pathname(name)
}
