//! One pipeline for each wave, to a hash or a list. Redis's reply to an event's own command acknowledges it.
//!
//! Redis holds any bytes, so nothing is escaped and no event is rejected.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisConnectionInfo, RedisError, Value};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::tables::dial;
use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::{Format, Redis};

pub struct Pipe {
    connection: MultiplexedConnection,
    format: Format,
    key: String,
    _driver: AbortOnDropHandle<()>,
}

pub async fn connect(block: &Redis, settings: &TargetSettings) -> Result<Pipe> {
    let (host, port) = block.address.rsplit_once(':').context("it has no address")?;
    let host = host.trim_matches(['[', ']']);
    let stream = dial(host, port.parse()?).await?;
    if !block.secure {
        return log_in(block, stream).await;
    }
    let connector = TlsConnector::from(std::sync::Arc::new(super::tls(settings)?));
    log_in(block, connector.connect(host.to_owned().try_into()?, stream).await?).await
}

async fn log_in(block: &Redis, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Pipe> {
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if !block.user.is_empty() {
        login = login.set_username(&block.user);
    }
    if !block.password.expose().is_empty() {
        login = login.set_password(block.password.expose());
    }
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let (connection, driver) = MultiplexedConnection::new_with_config(&login, stream, config).await.map_err(shown)?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
    Ok(Pipe { connection, format: block.format, key: block.key.clone(), _driver })
}

/// The server's own words can repeat a command's arguments, and so the password.
fn shown(error: RedisError) -> anyhow::Error {
    match error.code() {
        Some(code) => anyhow!("it answered {code}"),
        None if error.is_io_error() => anyhow!("the connection failed: {error}"),
        None => anyhow!("{}", error.category()),
    }
}

#[async_trait]
impl Connection for Pipe {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let mut pipeline = redis::pipe();
        for message @ Message { path, record, .. } in messages {
            match self.format {
                Format::Access => {
                    let entry = json!([{"Event": [record], "EventTime": record["eventTime"]}]);
                    pipeline.cmd("RPUSH").arg(&self.key).arg(entry.to_string())
                }
                Format::Namespace if message.removes => pipeline.cmd("HDEL").arg(&self.key).arg(path),
                Format::Namespace => pipeline.cmd("HSET").arg(&self.key).arg(path).arg(message.document().to_string()),
            };
        }
        let replies = self.connection.send_packed_commands(&pipeline, 0, messages.len()).await.map_err(shown)?;
        let verdicts = replies.into_iter().map(|reply| match reply {
            Value::Int(_) => Verdict::Acknowledged,
            Value::ServerError(error) => Verdict::Failed(format!("it answered {}", error.code())),
            _ => Verdict::Failed("its answer is not of the expected form".into()),
        });
        Ok(verdicts.collect())
    }
}
