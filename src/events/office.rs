//! On a shared index, keeps a courier running for each target that any gateway has ever had in its config.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Events;
use super::courier::Courier;
use crate::engine::{Result, Worker, supervise};

/// How soon the leader acts on what was done at another gateway.
pub(super) const POLL: Duration = Duration::from_secs(1);

pub struct Office {
    events: Arc<Events>,
    served: HashSet<String>,
    /// They end with the office.
    couriers: JoinSet<()>,
}

impl Office {
    pub(super) fn new(events: Arc<Events>) -> Self {
        Self { events, served: HashSet::new(), couriers: JoinSet::new() }
    }
}

#[async_trait]
impl Worker for Office {
    fn name(&self) -> &'static str {
        "events"
    }

    async fn step(&mut self) -> Result<bool> {
        for target in self.events.all_targets().await? {
            if self.served.insert(target.name.clone()) {
                let courier = Box::new(Courier::new(self.events.clone(), target));
                self.couriers.spawn(supervise(courier, CancellationToken::new()));
            }
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(POLL).await;
    }
}
