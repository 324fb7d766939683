//! What no SDK sends: the server as seen from a raw socket.

mod addressing;
mod coverage;
mod credentials;
mod deadlines;
mod documents;
mod exchanges;
mod limits;
mod output;
mod payloads;
mod running;
mod tampering;
mod tls;
