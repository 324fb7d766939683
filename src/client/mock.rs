//! A loopback server for tests, which gives scripted answers in order and records what it was asked.

use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::Credentials;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Client, DEFAULT_REGION, Endpoint};
use crate::ambient::System;

pub struct Mock {
    pub client: Arc<Client>,
    script: Arc<Mutex<Script>>,
}

struct Script {
    answers: Vec<String>,
    requests: Vec<String>,
    sockets: usize,
}

/// `status` may be followed by header lines.
pub fn answer(status: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

impl Mock {
    pub async fn start(answers: impl Into<Vec<String>>) -> Self {
        Self::with_timeout(answers, Duration::from_secs(30)).await
    }

    pub async fn with_timeout(answers: impl Into<Vec<String>>, timeout: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap()), None).unwrap();
        let credentials = Credentials::new("id", "secret", None, None, "test");
        let client = Client::new(endpoint, Some(credentials), DEFAULT_REGION, timeout, Arc::new(System));
        let script = Arc::new(Mutex::new(Script { answers: answers.into(), requests: Vec::new(), sockets: 0 }));
        let mock = Self { client, script: script.clone() };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                script.lock().sockets += 1;
                tokio::spawn(serve(BufReader::new(socket), script.clone()));
            }
        });
        mock
    }

    /// Each request's head and body.
    pub fn requests(&self) -> Vec<String> {
        self.script.lock().requests.clone()
    }

    pub fn sockets(&self) -> usize {
        self.script.lock().sockets
    }
}

/// Hangs up when the script has no answer left.
async fn serve(mut socket: BufReader<TcpStream>, script: Arc<Mutex<Script>>) -> Option<()> {
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            socket.read_line(&mut request).await.ok().filter(|read| *read > 0)?;
        }
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body).await.ok()?;
        let answer = {
            let mut script = script.lock();
            script.requests.push(request + &String::from_utf8_lossy(&body));
            script.answers.get(script.requests.len() - 1)?.clone()
        };
        socket.write_all(answer.as_bytes()).await.ok()?;
    }
}
