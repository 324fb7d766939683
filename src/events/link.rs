//! A connection to one target, made when it is needed and dropped after any failure.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::FutureExt;
use tokio::time::timeout;

use super::Events;
use super::rows::Letter;
use super::targets::{self, Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::limits::{EVENT_CONNECT, EVENT_SEND};

pub(super) struct Link {
    /// `None` for a target that has left the config.
    settings: Option<TargetSettings>,
    connection: Option<Box<dyn Connection>>,
}

/// The places of up to `most` letters that can be sent at once: of each object only the first.
pub(super) fn wave<'l>(letters: impl Iterator<Item = (usize, &'l Letter)>, most: usize) -> Vec<usize> {
    let mut seen = HashSet::new();
    let firsts = letters.filter(|(_, letter)| seen.insert(letter.object()));
    firsts.take(most).map(|(place, _)| place).collect()
}

impl Link {
    pub fn new(settings: Option<TargetSettings>) -> Self {
        Self { settings, connection: None }
    }

    /// One verdict for each letter.
    pub async fn send(&mut self, events: &Events, letters: &[&Letter]) -> Vec<Verdict> {
        let dialect = self.settings.as_ref().map(|settings| settings.dialect).unwrap_or_default();
        let messages: Vec<Message> = letters.iter().map(|letter| events.message(letter, dialect)).collect();
        if self.settings.is_none() && events.meta.is_shared() {
            return vec![Verdict::Failed("it is not in the config of the gateway that sends".into()); messages.len()];
        }
        let sent = AssertUnwindSafe(self.try_send(&messages)).catch_unwind().await;
        let sent = sent.unwrap_or_else(|_| Err(anyhow!("its client has panicked")));
        sent.unwrap_or_else(|error| vec![Verdict::Failed(format!("{error:#}")); messages.len()])
    }

    async fn try_send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let settings = self.settings.as_ref().context("it is not in the config")?;
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => timeout(EVENT_CONNECT, targets::connect(settings))
                .await
                .ok()
                .context("it did not accept a connection in time")??,
        };
        let verdicts =
            timeout(EVENT_SEND, connection.send(messages)).await.ok().context("it did not answer in time")??;
        ensure!(verdicts.len() == messages.len(), "it answered for {} of {} events", verdicts.len(), messages.len());
        if !verdicts.iter().any(|verdict| matches!(verdict, Verdict::Failed(_))) {
            self.connection = Some(connection);
        }
        Ok(verdicts)
    }
}
