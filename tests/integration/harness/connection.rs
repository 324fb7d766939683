//! HTTP/1.1 on a blocking socket, with or without TLS.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{PATIENCE, Request, Response};

trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

pub struct Connection {
    socket: TcpStream,
    stream: BufReader<Box<dyn Stream>>,
}

impl Connection {
    pub fn plain(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream: BufReader::new(Box::new(socket.try_clone().unwrap())), socket }
    }

    /// Fails unless the server shows `trusted` for `localhost`.
    pub fn tls(address: SocketAddr, trusted: &CertificateDer<'static>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.clone()).unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let mut session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let mut socket = Self::plain(address).socket;
        session.complete_io(&mut socket)?;
        Ok(Self { stream: BufReader::new(Box::new(StreamOwned::new(session, socket.try_clone()?))), socket })
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).unwrap();
    }

    pub fn end_writing(&mut self) {
        self.socket.shutdown(Shutdown::Write).unwrap();
    }

    /// Like most clients, reads nothing until it has written everything.
    pub fn exchange(&mut self, request: &Request) -> Response {
        self.write(&request.bytes());
        if request.method == "HEAD" { self.read_head() } else { self.read() }
    }

    /// Sends the head of a request with `Expect: 100-continue`, and returns once the server waits for the body.
    #[track_caller]
    pub fn begin(&mut self, request: &Request) {
        self.write(&request.clone().header("expect", "100-continue").head());
        self.read().assert_status(100);
    }

    pub fn read_head(&mut self) -> Response {
        let mut lines = self.stream.by_ref().lines().map(Result::unwrap);
        let status = lines.next().expect("the connection closed with no response");
        let status = status.strip_prefix("HTTP/1.1 ").unwrap()[..3].parse().unwrap();
        let headers = lines.take_while(|line| !line.is_empty()).map(|line| {
            let (name, value) = line.split_once(':').unwrap();
            (name.to_ascii_lowercase(), value.trim_matches(' ').into())
        });
        Response { status, headers: headers.collect(), body: Vec::new() }
    }

    pub fn read(&mut self) -> Response {
        let mut response = self.read_head();
        response.body = vec![0; response.header("content-length").map_or(0, |length| length.parse().unwrap())];
        self.stream.read_exact(&mut response.body).unwrap();
        response
    }

    /// All that arrives before the server closes the connection. Fails if the server never does.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.stream.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stayed open");
        }
        rest
    }
}
