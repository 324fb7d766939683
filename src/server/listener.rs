//! Binds the port and accepts connections, up to the cap.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::connection;
use super::front::{Front, Peer};
use crate::limits::REFUSED_CONNECTIONS;

/// The kernel cuts this down to its own limit. The usual 128 drops connections in a burst.
const BACKLOG: u32 = 4096;
/// After a failed accept, which most often means that no file can be opened.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// `setting` is what chose the address.
pub async fn bind(address: &str, setting: &str) -> anyhow::Result<TcpListener> {
    raise_open_file_limit();
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener = async {
        // Of a name with both kinds of address, such as localhost, clients are surest to try the IPv4 one.
        let address = tokio::net::lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
        listen(address.ok_or(io::ErrorKind::AddrNotAvailable)?)
    };
    listener.await.with_context(|| format!("cannot listen on {address}; choose another with {setting}"))
}

/// Every connection takes a descriptor, and its blob another.
fn raise_open_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, and refuses more than its own.
    let wanted = maximum.or(Some(24_576)).max(current);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum }) {
        tracing::warn!(%error, limit = current, "cannot raise the limit on open files");
    }
}

pub struct Listeners {
    pub main: TcpListener,
    pub admin: Option<TcpListener>,
}

impl Listeners {
    /// Each has a cap of its own, so a flood of S3 clients does not lock the operator out.
    pub async fn accept(self, front: &Arc<Front>, connections: &TaskTracker) -> Infallible {
        let Some(admin) = self.admin else { return accept(self.main, true, front, connections).await };
        tokio::join!(accept(self.main, false, front, connections), accept(admin, true, front, connections)).0
    }
}

async fn accept(
    listener: TcpListener,
    serves_admin: bool,
    front: &Arc<Front>,
    connections: &TaskTracker,
) -> Infallible {
    let within_cap = Arc::new(Semaphore::new(front.limits.max_connections.min(Semaphore::MAX_PERMITS)));
    let surplus = Arc::new(Semaphore::new(REFUSED_CONNECTIONS));
    loop {
        let (socket, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let place = within_cap.clone().try_acquire_owned();
        let peer = Peer { address, is_surplus: place.is_err(), tls_version: None, serves_admin };
        if let Ok(place) = place.or_else(|_| surplus.clone().try_acquire_owned()) {
            let _ = socket.set_nodelay(true);
            let front = front.clone();
            connections.spawn(async move {
                connection::serve(socket, front, peer).await;
                drop(place);
            });
        }
    }
}
