//! The heal, the scrub and the drain as passes that an operator starts and stops, and that go on after a restart.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::rows::{self, DAMAGE, Damage, Drain, Pass};
use super::scrub::Scrubber;
use crate::engine::{Engine, Error, Result, Time, Worker};
use crate::limits::{BACKGROUND_STEP, COMMIT_ATTEMPTS};
use crate::meta::{Batch, Key, Revision, Scan};

/// How often the schedule is looked at.
const SCHEDULE_CHECK: Duration = Duration::from_secs(60);
/// How soon an order that another gateway took is noticed.
const ORDER_CHECK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    /// Finds and repairs shards that are missing or have the wrong size, and reads no other.
    Heal,
    /// Reads all that is stored.
    Scrub,
    /// Empties a pool into another.
    Drain,
}

impl PassKind {
    fn name(self) -> &'static str {
        match self {
            Self::Heal => "heal",
            Self::Scrub => "scrub",
            Self::Drain => "drain",
        }
    }

    fn key(self) -> Key {
        rows::pass(self.name())
    }
}

impl Pass {
    pub fn is_running(&self) -> bool {
        self.started.is_some() && self.ended.is_none()
    }

    pub fn state(&self) -> &'static str {
        match (self.started, self.ended) {
            (None, _) => "never run",
            (_, None) => "running",
            _ if self.was_stopped => "stopped",
            _ => "done",
        }
    }
}

impl Engine {
    pub async fn pass(&self, kind: PassKind) -> Result<Pass> {
        Ok(self.stored_pass(kind).await?.0)
    }

    async fn stored_pass(&self, kind: PassKind) -> Result<(Pass, Option<Revision>)> {
        let row = self.meta.get(kind.key()).await?;
        Ok((row.as_ref().map(|row| row.record()).transpose()?.unwrap_or_default(), row.map(|row| row.revision)))
    }

    /// A pass that is running goes on, unless the new one is to do more.
    pub async fn start_pass(&self, kind: PassKind, is_extended: bool) -> Result<()> {
        self.order(kind, |pass| {
            if !pass.is_running() || (is_extended && !pass.is_extended) {
                *pass = Pass { started: Some(self.now()), is_extended, ..Pass::default() };
            }
        })
        .await
    }

    /// It takes the place of another drain, which loses nothing by that.
    pub async fn start_drain(&self, from: &str, to: &str) -> Result<()> {
        self.check_drain(from, to)?;
        self.order(PassKind::Drain, |pass| {
            if !(pass.is_running() && pass.drain.as_ref().is_some_and(|drain| drain.from == from && drain.to == to)) {
                let drain = Some(Drain { from: from.into(), to: to.into(), was_busy: false });
                *pass = Pass { started: Some(self.now()), drain, ..Pass::default() };
            }
        })
        .await
    }

    pub async fn stop_pass(&self, kind: PassKind) -> Result<()> {
        self.order(kind, |pass| {
            if pass.is_running() {
                (pass.ended, pass.was_stopped) = (Some(self.now()), true);
            }
        })
        .await
    }

    async fn order(&self, kind: PassKind, change: impl Fn(&mut Pass)) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            let (before, revision) = self.stored_pass(kind).await?;
            let mut pass = before.clone();
            change(&mut pass);
            if pass == before {
                return Ok(());
            } else if self.save_pass(kind, &pass, revision, Batch::freeing_space()).await? {
                self.signals.on_order[kind as usize].send_replace(());
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    async fn save_pass(&self, kind: PassKind, pass: &Pass, read: Option<Revision>, mut batch: Batch) -> Result<bool> {
        batch.check(kind.key(), read);
        batch.put(kind.key(), pass);
        self.commit(batch).await
    }

    /// A page of what the last scrub could not repair, each with the position to go on from.
    pub async fn damage(&self, after: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Damage)>> {
        let rows = self.meta.scan(Scan::prefix(vec![DAMAGE], limit).after(after)).await?;
        rows.iter().map(|row| Ok((row.key.to_vec(), row.record()?))).collect()
    }
}

pub struct PassWorker {
    engine: Arc<Engine>,
    kind: PassKind,
    on_order: watch::Receiver<()>,
    scrubber: Scrubber,
}

impl PassWorker {
    pub fn new(engine: Arc<Engine>, kind: PassKind) -> Self {
        let on_order = engine.signals.on_order[kind as usize].subscribe();
        Self { scrubber: Scrubber::new(engine.clone()), engine, kind, on_order }
    }

    /// A scheduled scrub leaves remote pools alone, since reading them can cost money.
    async fn keep_schedule(&self, pass: Pass, revision: Option<Revision>) -> Result<bool> {
        let (engine, now) = (&self.engine, self.engine.now());
        let Some(every) = engine.storage.settings.scrub.every.filter(|_| self.kind == PassKind::Scrub) else {
            return Ok(false);
        };
        let next = match pass.ended {
            None => Pass { ended: Some(now), ..pass },
            Some(Time(ended)) if i128::from(now.0 - ended) >= every.as_millis().cast_signed() => {
                Pass { started: Some(now), ..Pass::default() }
            }
            Some(_) => return Ok(false),
        };
        engine.save_pass(self.kind, &next, revision, Batch::freeing_space()).await.map(|_| true)
    }
}

#[async_trait]
impl Worker for PassWorker {
    fn name(&self) -> &'static str {
        self.kind.name()
    }

    async fn step(&mut self) -> Result<bool> {
        self.on_order.mark_unchanged();
        let (mut pass, revision) = self.engine.stored_pass(self.kind).await?;
        if !pass.is_running() {
            return self.keep_schedule(pass, revision).await;
        }
        let (engine, mut batch) = (&self.engine, Batch::freeing_space());
        let work = async {
            if self.kind == PassKind::Heal {
                return engine.heal_next(&mut pass).await;
            } else if self.kind == PassKind::Drain {
                return engine.drain_next(&mut pass).await;
            } else if pass.cursor.is_empty() {
                let old = engine.meta.scan(Scan::prefix(vec![DAMAGE], BACKGROUND_STEP)).await?;
                old.iter().for_each(|row| batch.delete(row.key.to_vec()));
                if !old.is_empty() {
                    return Ok(true);
                }
                engine.meta.scrub().await;
            }
            self.scrubber.scrub_next(&mut pass, &mut batch).await
        };
        let has_more = tokio::select! {
            has_more = work => has_more?,
            _ = self.on_order.changed() => return Ok(true),
        };
        if !has_more {
            (pass.ended, pass.cursor) = (Some(engine.now()), Vec::new());
            let Pass { checked, repaired, failed, .. } = pass;
            tracing::info!(checked, repaired, failed, "the {} is done", self.kind.name());
        }
        engine.save_pass(self.kind, &pass, revision, batch).await.map(|_| true)
    }

    async fn wait(&mut self) {
        let every = self.engine.storage.settings.scrub.every.unwrap_or(SCHEDULE_CHECK);
        let pause = if self.engine.is_shared() { ORDER_CHECK } else { SCHEDULE_CHECK };
        let _ = tokio::time::timeout(every.min(pause), self.on_order.changed()).await;
    }
}
