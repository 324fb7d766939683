//! What the database targets share.

use anyhow::Result;
use async_trait::async_trait;
use tokio::net::TcpStream;

use super::{Connection, Message, Verdict};
use crate::outbound;

pub enum Written {
    All,
    /// Nothing was written, for a reason that lies in one of the events.
    Refused(String),
}

/// A target that takes a batch whole or not at all.
#[async_trait]
pub trait Table: Send {
    async fn write(&mut self, messages: &[Message]) -> Result<Written>;
}

/// Finds the events that spoil a batch by trying each alone.
pub struct Batches<T>(pub T);

#[async_trait]
impl<T: Table> Connection for Batches<T> {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        if let Written::All = self.0.write(messages).await? {
            return Ok(vec![Verdict::Acknowledged; messages.len()]);
        }
        let mut verdicts = Vec::new();
        for alone in messages.chunks(1) {
            match self.0.write(alone).await {
                Ok(Written::All) => verdicts.push(Verdict::Acknowledged),
                Ok(Written::Refused(reason)) => verdicts.push(Verdict::Rejected(reason)),
                Err(error) => {
                    verdicts.resize(messages.len(), Verdict::Failed(format!("{error:#}")));
                    break;
                }
            }
        }
        Ok(verdicts)
    }
}

pub async fn dial(host: &str, port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect(&*outbound::resolve(host, port).await?).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
