//! A producer for nsqd's TCP protocol, version 2. An event is acknowledged by the `OK` that answers its `PUB`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use rustls::pki_types::ServerName;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Nsq;

const RESPONSE_FRAME: u32 = 0;
const ERROR_FRAME: u32 = 1;
/// A producer is sent only short answers.
const LARGEST_FRAME: u32 = 16 * 1024;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Producer {
    stream: Box<dyn Stream>,
    publish: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Features {
    tls_v1: bool,
    auth_required: bool,
}

/// The text of an error frame. nsqd hangs up after any that a producer can cause.
#[derive(Debug, thiserror::Error)]
#[error("it answered {0}")]
struct Refusal(String);

pub async fn connect(block: &Nsq, settings: &TargetSettings) -> Result<Producer> {
    let (host, addresses) = super::look_up(&block.nsqd_address).await?;
    let mut socket = TcpStream::connect(addresses.as_slice()).await?;
    socket.set_nodelay(true)?;
    socket.write_all(b"  V2").await?;
    // No heartbeats, since nothing would answer them between waves.
    let wishes = json!({
        "client_id": "stowd",
        "user_agent": concat!("stowd/", env!("CARGO_PKG_VERSION")),
        "feature_negotiation": true,
        "heartbeat_interval": -1,
        "tls_v1": block.tls.enable,
    });
    write(&mut socket, &command("IDENTIFY", wishes.to_string().as_bytes())?).await?;
    let features: Features = serde_json::from_slice(&answer(&mut socket).await?).context("it is not nsqd")?;
    let mut stream: Box<dyn Stream> = Box::new(socket);
    if block.tls.enable {
        ensure!(features.tls_v1, "it does not offer TLS");
        let connector = TlsConnector::from(Arc::new(super::tls(settings)?));
        stream = Box::new(connector.connect(ServerName::try_from(host.to_owned())?, stream).await?);
        expect_ok(&mut stream).await?;
    }
    if features.auth_required {
        let secret = block.auth_secret.expose();
        ensure!(!secret.is_empty(), "it asks for a login, and there is no authSecret");
        write(&mut stream, &command("AUTH", secret.as_bytes())?).await?;
        // The refusal may quote the auth server's URL, which has the secret in it.
        answer(&mut stream).await.ok().context("it did not accept the authSecret")?;
    }
    Ok(Producer { stream, publish: format!("PUB {}", block.topic) })
}

fn command(line: &str, body: &[u8]) -> Result<Vec<u8>> {
    Ok([line.as_bytes(), b"\n", &u32::try_from(body.len())?.to_be_bytes(), body].concat())
}

async fn write(stream: &mut impl Stream, bytes: &[u8]) -> Result<()> {
    stream.write_all(bytes).await?;
    Ok(stream.flush().await?)
}

async fn answer(stream: &mut impl Stream) -> Result<Vec<u8>> {
    let size = stream.read_u32().await.context("the connection was lost")?;
    ensure!((4..=LARGEST_FRAME).contains(&size), "it is not nsqd");
    let kind = stream.read_u32().await?;
    let mut data = vec![0; size as usize - 4];
    stream.read_exact(&mut data).await?;
    match kind {
        RESPONSE_FRAME => Ok(data),
        ERROR_FRAME if data.starts_with(b"E_AUTH_FAILED") => bail!("it did not accept the authSecret"),
        ERROR_FRAME => bail!(Refusal(String::from_utf8_lossy(&data).into_owned())),
        _ => bail!("it sent a frame that is not meant for a producer"),
    }
}

async fn expect_ok(stream: &mut impl Stream) -> Result<()> {
    ensure!(answer(stream).await? == b"OK", "it answered something other than OK");
    Ok(())
}

#[async_trait]
impl Connection for Producer {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        // Not MPUB, whose error does not say which message was at fault.
        let mut commands = Vec::new();
        for message in messages {
            commands.extend(command(&self.publish, &message.payload)?);
        }
        // If it hangs up half way, its answers tell how far it got and why.
        let _ = write(&mut self.stream, &commands).await;
        let mut verdicts = Vec::new();
        while verdicts.len() < messages.len() {
            let Err(error) = expect_ok(&mut self.stream).await else {
                verdicts.push(Verdict::Acknowledged);
                continue;
            };
            let is_about_size = |Refusal(text): &Refusal| text.starts_with("E_BAD_MESSAGE") && text.contains("too big");
            if error.downcast_ref().is_some_and(is_about_size) {
                verdicts.push(Verdict::Rejected(error.to_string()));
            }
            verdicts.resize(messages.len(), Verdict::Failed(format!("{error:#}")));
        }
        Ok(verdicts)
    }
}
